"""Decides whether a job that names no `gpus` gets one, and tells or asks its user."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from monkey._answers import Answers
from monkey.client import frameworks
from monkey.client.connection import Client
from monkey.client.voice import Voice
from monkey.spec.gpu_rules import VISIBLE, GpuRules, visible_devices
from monkey.spec.submission import JobSpec
from monkey.spec.units import plural

if TYPE_CHECKING:
    from monkey.client.inputs import Inputs

_TOPIC = "gpu"
Offer = dict[str, Any]  # as the core's `default_gpu.offer` gives it


def decide(
    inputs: "Inputs", spec: JobSpec, command: list[str], client: Client, voice: Voice, *, sweep: bool
) -> JobSpec:
    """The spec with its `gpu_rules`. The core is asked only about a project that may want a GPU."""
    # Inside a job the variable is Monkey's own, and says nothing of where another job may run.
    bound = None if "MONKEY_JOB_ID" in os.environ else (inputs.shell or {}).get(VISIBLE)
    rules = GpuRules(shell_bound=bound, use_busy=inputs.options.use_busy_gpus)
    is_open = "gpus" in spec.unstated and not any("gpus" in role.resources for role in spec.roles)
    cause = is_open and _cause(inputs, spec, command)
    if not cause or (answers := Answers(inputs.home, inputs.root)).get(_TOPIC) is False:
        return replace(spec, gpu_rules=rules)
    undecided = replace(spec, gpu_rules=replace(rules, default="undecided"))
    offer = client.post("jobs", request="", name="", command=command, spec=undecided, dry_run=True)
    if offer["on_request"]:
        where = " or ".join(offer["on_request"])
        voice.note(f"{cause}, but gets no GPU on {where} unless you ask: add --gpus 1. --gpus 0 ends this note.")
    elif offer["passed_over"] and not offer["machines"] and bound not in ("", "-1"):
        voice.note(f"{cause}, but gets no GPU: {offer['passed_over'][0].splitlines()[0]}. --gpus 0 ends this note.")
    takes_one = offer["machines"] and (answers.get(_TOPIC) or _agreed(cause, offer["machines"], answers, voice, sweep))
    return replace(spec, gpu_rules=replace(rules, default="one" if takes_one else "none"))


def _cause(inputs: "Inputs", spec: JobSpec, command: list[str]) -> str | None:
    """Why the job seems to want a GPU, as the start of a sentence."""
    if (bound := spec.env.get(VISIBLE)) is not None:
        return f"The job sets {VISIBLE}" if "{" in bound or visible_devices(bound) else None
    chosen = spec.environment
    name = frameworks.find(inputs.root, spec.workdir, inputs.code.listing, command, chosen.file, chosen.image or "")
    return name and f"The project uses {name}"


def _agreed(cause: str, machines: list[Offer], answers: Answers, voice: Voice, sweep: bool) -> bool:
    if doubt := _doubt(machines, sweep):
        question = f"{cause}, and {doubt}. Give each of its jobs one GPU unless --gpus says otherwise? (No means none.)"
        if (answer := answers.ask(_TOPIC, question, voice)) is not None:
            return answer
    elif os.isatty(2) and not answers.untold([_TOPIC]):  # a person needs telling once, and a log each time
        return True
    each, caveat = "each trial" if sweep else "the job", f" ({doubt})" if doubt else ""
    if not any(machine["gpus"] for machine in machines):
        caveat = f" if {machines[0]['name']}, which has yet to answer, has any"
    voice.note(f"{cause}, so {each} gets one GPU{caveat}. --gpus N, or `gpus` in job.yml, sets the count.")
    return True


def _doubt(machines: list[Offer], sweep: bool) -> str | None:
    """Why one GPU may not be what is meant."""
    known = [each for each in machines if each["gpus"]]  # the others have yet to answer
    if known == machines and not any(each["free"] for each in known):
        return "none is free now, so it would wait"
    if sweep and known:
        count = sum(each["gpus"] for each in known)
        return f"with {plural(count, 'GPU')}, a sweep runs at most {plural(count, 'trial')} at a time"
    return next((f"{each['name']} has {each['gpus']} GPUs" for each in known if each["gpus"] > 1), None)
