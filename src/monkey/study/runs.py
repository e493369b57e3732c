"""A study as a sweep: starting it, and finding it again."""

import contextlib
import json
import os
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from monkey.agent.storage.listing import list_paths, stamps
from monkey.agent.storage.manifest import digest_of
from monkey.agent.storage.snapshot import hash_file
from monkey.client.connection.client import Client
from monkey.client.project.root import find_project
from monkey.client.reporter import Reporter
from monkey.client.submit import environment, history
from monkey.client.submit.flags import provider_names
from monkey.client.submit.inputs import Inputs
from monkey.client.submit.sweeping import submit_sweep
from monkey.common.errors import UsageError
from monkey.common.units import format_duration, plural
from monkey.spec.job.options import RunOptions
from monkey.spec.providers.providers_file import load_providers
from monkey.spec.sweeps.options import SweepOptions
from monkey.spec.views.sweeps import SweepView
from monkey.study.design import BUILT_IN_MODELS, Design
from monkey.train import PRESETS
from monkey.train.servers.zookeeper import find_zookeeper

RESULT = "study-result.json"


def start(
    client: Client, design: Design, options: RunOptions, max_parallel: int, again: bool, reporter: Reporter
) -> str:
    """The id of the study's sweep, which is under way unless it has finished."""
    is_here = not (options.get("provider") or options.get("instance") or options.get("job_file"))
    needs_no_project = is_here and design.model in BUILT_IN_MODELS
    if needs_no_project:
        design = replace(design, data=design.data and os.path.abspath(design.data))
        if design.data and not os.path.isdir(design.data):
            raise UsageError(f"--data: {design.data} is not a folder.")
    with contextlib.chdir(_empty_project(client) if needs_no_project else "."):
        project = find_project(options.get("job_file"))
        settings = project.settings()
        place = provider_names(options.get("provider")), options.get("instance"), options.get("cpus")
        inputs = [] if design.model in BUILT_IN_MODELS else [_digest_of_inputs(client, options)]
        name = design.name(project, place, settings.engine, settings.resources, settings.roles, *inputs)
        if not again and (known := next((each for each in client.get("sweeps") if each["name"] == name), None)):
            _pick_up(client, known, max_parallel, reporter)
            return str(known["id"])
        chosen = environment.choose(project.root, settings.run)
        python = _this_python(design) if is_here and (chosen.type == "none" or chosen.remote_only) else "python3"
        if is_here:
            options = {**options, "provider": _local_provider(client)}
        if options.get("cpus") is None and not (settings.resources or settings.roles):
            options = {**options, "cpus": _whole_machine(client, options)}
        if warning := design.warning():
            reporter.note(warning)
        command = [python, "-m", "monkey.train", *design.arguments(), f"--output={RESULT}"]
        planned = SweepOptions(points=design.points(), max_parallel=max_parallel, fresh=True, output_metrics=False)
        sweep = submit_sweep(command, {**options, **planned, "name": name}, reporter)
    least = format_duration(sweep["trials"] * design.duration / max_parallel)
    reporter.note(
        f"{plural(sweep['trials'], 'run')}, which will take {least}, and the time that each needs to start Ray."
    )
    return str(sweep["id"])


def _digest_of_inputs(client: Client, options: RunOptions) -> str:
    """It changes with all that the user's model may read: with the content of code, and the size or time of data."""
    inputs = Inputs(options, client.home, far=bool(client.far))
    libraries = inputs.project_code.libraries
    code = {
        f"{folder}/{path}": hash_file(f"{folder}/{path}")
        for folder, listing in {**libraries.local, **libraries.sent, inputs.root: inputs.code.listing}.items()
        for path, _ in stamps(listing)
        if os.path.isfile(f"{folder}/{path}") and not _may_be_our_output(f"{folder}/{path}")
    }
    data = {path: stamp[1:3] for path, stamp in stamps(list_paths("/", [each[1:] for each in inputs.copies.values()]))}
    return digest_of(json.dumps([code, data], sort_keys=True).encode())


def _may_be_our_output(path: str) -> bool:
    """A report, or a file into which this command prints, must not make it another study."""
    printed_to = any(os.path.samestat(os.stat(path), os.fstat(descriptor)) for descriptor in (1, 2))
    return printed_to or path.endswith((".html", ".log", ".out"))


def _empty_project(client: Client) -> Path:
    """A built-in model needs none of the user's files, wherever they stand."""
    client.home.create()
    folder = Path(client.home.join("study"))
    folder.mkdir(exist_ok=True)
    (folder / "job.yml").write_text("project_name: study\n")
    return folder


def _this_python(design: Design) -> str:
    """If it has what the runs need."""
    has_chain = any(PRESETS[name].recovery == "chain" for name in design.experiments)
    if absent := [name for name in ["torch", "ray", "numpy", *["kazoo"] * has_chain] if not find_spec(name)]:
        raise UsageError(f"A study on this machine needs {', '.join(absent)}: pip install 'monkey-runner[train]'")
    if has_chain and not any(word.startswith("--zookeeper") for word in design.more):
        find_zookeeper()
    return sys.executable


def _local_provider(client: Client) -> str:
    for provider in load_providers(client.home.providers_file):
        if provider.type == "local":
            return provider.name
    raise UsageError("providers.yml has no provider for this machine. Say where the study runs with --provider.")


def _whole_machine(client: Client, options: RunOptions) -> float | None:
    """The CPUs to reserve so that no other job skews a run. A scheduler or a cloud keeps jobs apart by itself."""
    sizes = [
        machine["cpus"]
        for provider in load_providers(client.home.providers_file)
        if provider.type in ("local", "ssh")
        and provider.name in provider_names(options.get("provider") or provider.name)
        for machine in client.post("providers", name=provider.name)[0]["instances"]
        if machine["cpus"] and options.get("instance") in (None, machine["name"])
    ]
    return min(sizes, default=None)


def _pick_up(client: Client, sweep: SweepView, max_parallel: int, reporter: Reporter) -> None:
    if sweep["state"] == "succeeded":
        reporter.note(f"{sweep['id']} has finished this study already. --again measures it anew.")
        return
    done = sweep["counts"].get("succeeded", 0)
    reporter.note(f"Picking up {sweep['id']}, which has finished {done} of {plural(sweep['trials'], 'run')}.")
    if sweep["max_parallel"] != max_parallel:
        reporter.note(f"It keeps its --max-parallel of {sweep['max_parallel']}.")
    if sweep["state"] in ("paused", "held") or sweep["counts"].keys() & {"failed", "cancelled", "paused"}:
        history.retry(client, [sweep["id"]], {}, reporter)
