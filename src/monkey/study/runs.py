"""A study as a sweep: starting it, finding it again, and gathering what its runs measured."""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from monkey._errors import MonkeyError, UsageError
from monkey.client import environment, history
from monkey.client.connection import Client
from monkey.client.flags import provider_names
from monkey.client.options import Options
from monkey.client.outputs import fetch_output
from monkey.client.project import find_project
from monkey.client.sweeping import SweepOptions, submit_sweep
from monkey.client.voice import Voice
from monkey.spec.providers_file import load_providers
from monkey.spec.units import format_duration, plural
from monkey.study.design import BUILT_IN_MODELS, Design

RESULT = "study-result.json"


def start(client: Client, design: Design, options: Options, max_parallel: int, again: bool, voice: Voice) -> str:
    """The id of the study's sweep, which is under way unless it has finished."""
    is_here = not (options.provider or options.instance or options.job_file)
    needs_no_project = is_here and design.model in BUILT_IN_MODELS
    if needs_no_project:
        design = replace(design, data=design.data and os.path.abspath(design.data))
    with contextlib.chdir(_empty_project(client) if needs_no_project else "."):
        project = find_project(os.fspath(options.job_file) if options.job_file else None)
        name = design.name(project.root, project.workdir, provider_names(options.provider), options.instance)
        if not again and (known := next((each for each in client.get("sweeps") if each["name"] == name), None)):
            _pick_up(client, known, voice)
            return str(known["id"])
        settings = project.settings()
        chosen = environment.choose(project.root, settings.run)
        python = _this_python(design) if is_here and (chosen.type == "none" or chosen.remote_only) else "python3"
        if is_here:
            options = replace(options, provider=_local_provider(client))
        if options.cpus is None and not (settings.resources or settings.roles):
            options = replace(options, cpus=_whole_machine(client, options))
        if warning := design.warning():
            voice.note(warning)
        command = [python, "-m", "monkey.train", *design.arguments(), f"--output={RESULT}"]
        wishes = SweepOptions(points=design.points(), max_parallel=max_parallel)
        sweep = submit_sweep(command, wishes, replace(options, name=name, fresh=True, output_metrics=False), voice)
    least = format_duration(sweep["trials"] * design.duration / max_parallel)
    voice.note(f"{plural(sweep['trials'], 'run')}, which will take over {least}.")
    return str(sweep["id"])


def _empty_project(client: Client) -> Path:
    """A built-in model needs none of the user's files, wherever they stand."""
    client.home.create()
    folder = Path(client.home.join("study"))
    folder.mkdir(exist_ok=True)
    (folder / "job.yml").write_text("project_name: study\n")
    return folder


def _this_python(design: Design) -> str:
    needed = ["torch", "ray", "numpy", *["kazoo"] * any("CHAIN" in name for name in design.experiments)]
    if absent := [name for name in needed if not find_spec(name)]:
        raise UsageError(f"A study on this machine needs {' and '.join(absent)}: pip install 'monkey-runner[train]'")
    return sys.executable


def _local_provider(client: Client) -> str:
    for provider in load_providers(client.home.providers_file):
        if provider.type == "local":
            return provider.name
    raise UsageError("providers.yml has no provider for this machine. Say where the study runs with --provider.")


def _whole_machine(client: Client, options: Options) -> float | None:
    """The CPUs to reserve so that no other job skews a run. A scheduler or a cloud keeps jobs apart by itself."""
    sizes = [
        machine["cpus"]
        for provider in load_providers(client.home.providers_file)
        if provider.type in ("local", "ssh") and provider.name in provider_names(options.provider or provider.name)
        for machine in client.post("providers", name=provider.name)[0]["instances"]
        if machine["cpus"] and options.instance in (None, machine["name"])
    ]
    return min(sizes, default=None)


def _pick_up(client: Client, sweep: dict[str, Any], voice: Voice) -> None:
    if sweep["state"] == "succeeded":
        voice.note(f"{sweep['id']} has finished this study already. --again measures it anew.")
        return
    done = sweep["counts"].get("succeeded", 0)
    voice.note(f"Picking up {sweep['id']}, which has finished {done} of {plural(sweep['trials'], 'run')}.")
    if sweep["state"] in ("paused", "held") or sweep["counts"].keys() & {"failed", "cancelled", "paused"}:
        history.retry(client, [sweep["id"]], latest_code=False, voice=voice)


def gather(client: Client, references: Sequence[str]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The sweeps, and their trials. One that has finished has the JSON of `monkey train` as its `result`."""
    sweeps = {sweep["id"]: sweep for sweep in (client.get("thing", id=each) for each in references)}
    for sweep in sweeps.values():
        if "jobs" not in sweep or RESULT not in sweep["command"]:
            raise UsageError(f"{sweep['id']} is not a study. `monkey list sweeps` shows those by the name study-….")
    if len({sweep["command"] for sweep in sweeps.values()}) > 1:
        raise UsageError("Studies in one report may differ only in --experiment, --kills and --seeds.")
    trials: list[dict[str, Any]] = client.post("results", jobs=list(sweeps), whole=True)["jobs"]
    with tempfile.TemporaryDirectory() as folder:
        for trial in trials:
            if trial["state"] == "succeeded":
                fetched = fetch_output(client, trial["id"], f"{folder}/{trial['id']}", [RESULT], [], Voice())
                trial["result"] = _read(trial["id"], [Path(fetched["path"], name) for name in fetched["files"]])
    return list(sweeps.values()), trials


def _read(job: str, paths: list[Path]) -> Any:
    try:
        return json.loads(paths[0].read_bytes())
    except (IndexError, ValueError):
        raise MonkeyError(f"{job} succeeded, but left no whole {RESULT}. `monkey logs {job}` may say why.") from None
