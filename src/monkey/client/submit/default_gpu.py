"""Decides whether a job that names no `gpus` gets one, and tells or asks its user."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from monkey.client.connection.client import Client
from monkey.client.reporter import Reporter
from monkey.client.submit import frameworks
from monkey.common.answers import Answers
from monkey.common.units import plural
from monkey.spec.job.gpu_rules import ALL, VISIBLE, GpuRules, visible_devices
from monkey.spec.job.submission import JobSpec

if TYPE_CHECKING:
    from monkey.client.submit.inputs import Inputs
    from monkey.spec.views.dry_runs import GpuMachine, GpuOffer

_TOPIC = "gpu"
_QUESTION = "Give each of its jobs one GPU unless --gpus says otherwise? (No means none.)"
_WAYS = "--gpus 1 asks for one, and `monkey answers gpu no` ends this note."


def decide(
    inputs: Inputs, spec: JobSpec, command: list[str], client: Client, reporter: Reporter, *, sweep: bool
) -> JobSpec:
    """The spec with its `gpu_rules`. The core is asked only about a project that may want a GPU."""
    # Inside a job the variable is Monkey's own, and says nothing of where another job may run.
    bound = None if "MONKEY_JOB_ID" in os.environ else (inputs.shell or {}).get(VISIBLE)
    spec = replace(spec, gpu_rules=GpuRules(shell_bound=bound, use_busy=bool(inputs.options.get("use_busy_gpus"))))
    return _Decision(inputs, spec, command, client, reporter, sweep).made()


class _Decision:
    def __init__(
        self, inputs: Inputs, spec: JobSpec, command: list[str], client: Client, reporter: Reporter, sweep: bool
    ) -> None:
        self.inputs, self.spec, self.command = inputs, spec, command
        self.client, self.reporter, self.sweep = client, reporter, sweep

    @cached_property
    def answers(self) -> Answers:
        return Answers(self.inputs.home, self.inputs.root)

    @cached_property
    def offer(self) -> GpuOffer:
        undecided = replace(self.spec, gpu_rules=replace(self.spec.gpu_rules, default="undecided"))
        offer: GpuOffer = self.client.post(
            "jobs", request="", name="", command=self.command, spec=undecided, dry_run=True
        )
        return offer

    def made(self) -> JobSpec:
        typed = self._bound_in_command()
        if typed is not None:
            self.spec = replace(self.spec, env={**self.spec.env, VISIBLE: typed})
        spec = self.spec
        is_open = "gpus" in spec.unstated and not any("gpus" in role.resources for role in spec.roles)
        if not is_open or spec.in_job or (count := self._count(typed)) is None:
            return spec
        return replace(spec, gpu_rules=replace(spec.gpu_rules, default="one", count=count))

    def _bound_in_command(self) -> str | None:
        if not any(f"{VISIBLE}=" in word for word in self.command):
            return None
        from monkey.spec.job import gpu_command

        if (bound := gpu_command.bound_in(self.command)) is None:
            self._tell(
                "own bound",
                f"The command sets {VISIBLE} in a way that Monkey cannot follow, so its values stand for the job's own "
                "GPUs. --gpus N says how many it gets.",
            )
        return bound

    def _count(self, typed: str | None) -> int | None:
        """None if the job gets no GPU."""
        if (bound := self.spec.env.get(VISIBLE)) is not None:
            return self._given(f"The job sets {VISIBLE}", typed) if "{" in bound or visible_devices(bound) else None
        inputs, chosen, pinned = self.inputs, self.spec.environment, None
        for name in frameworks.find(
            inputs.root, self.spec.workdir, inputs.code.listing, self.command, chosen.file, chosen.image or ""
        ):
            if self.answers.get(_TOPIC) is False:
                return None
            if name != pinned and not self._has_cpu_build(name):
                return self._given(f"The project uses {name}", None)
            pinned = name
        if pinned:
            if self.offer["machines"]:
                self._tell("cpu build", f"{chosen.file} pins {pinned}'s CPU build, so the job gets no GPU. {_WAYS}")
            return None
        return 1 if visible_devices(self.spec.gpu_rules.shell_bound or "") and self._shell_means_it() else None

    def _has_cpu_build(self, framework: str) -> bool:
        """On this machine a job uses the shell's environment, and not a file that was merely found."""
        chosen = self.spec.environment
        return frameworks.is_for_cpus(framework, self.inputs.root, chosen.file) and not (
            chosen.remote_only and any(each["is_home"] for each in self.offer["machines"])
        )

    def _shell_means_it(self) -> bool:
        """The variable may be typed for this command, or be exported by every shell, where it asks for nothing."""
        if self.answers.get(_TOPIC) is False or not any(each["bound"] for each in self.offer["machines"]):
            return False
        cause = f"The shell sets {VISIBLE}, but Monkey sees no GPU framework in the project"
        answer = self.answers.ask(_TOPIC, f"{cause}. {_QUESTION}", self.reporter)
        if answer is None:
            self._tell("shell", f"{cause}, so the job gets no GPU. {_WAYS}")
        return bool(answer)

    def _given(self, cause: str, typed: str | None) -> int | None:
        from monkey.spec.job import gpu_command

        offer = self.offer
        launcher, count = gpu_command.launched(self.command) or ("", max(1, len(visible_devices(typed or ""))))
        if self.answers.get(_TOPIC) is not False:
            self._tell_where_it_gets_none(cause, count or 1)
        if not offer["machines"]:
            return None
        if count == 1:
            is_asked_for = VISIBLE in self.spec.env and (bool(typed) or self.answers.get(_TOPIC) is False)
            return 1 if self.answers.get(_TOPIC) or self._agreed(cause, may_ask=not is_asked_for) else None
        most = max(each["gpus"] or 0 for each in offer["machines"])
        if count is None:
            self._tell_count(f"Monkey cannot read how many processes {launcher} starts", "one GPU", always=True)
            return 1
        cause = f"{launcher} starts {count} processes" if launcher else f"The command names {count} GPUs"
        if count == ALL:
            self._tell_count(f"{launcher} starts a process for each GPU", plural(most, "GPU") if most else "them all")
        elif 0 < most < count:
            self._tell_count(f"{cause}, but no machine has as many for it", plural(most, "GPU"), always=True)
        else:
            self._tell_count(cause, plural(count, "GPU"))
        return count

    def _tell_where_it_gets_none(self, cause: str, count: int) -> None:
        offer, way_out = self.offer, "`monkey answers gpu no`, or --gpus 0, ends this note."
        if where := " or ".join(offer["on_request"]):
            self._tell(where, f"{cause}, but gets no GPU on {where} unless you ask: add --gpus {count}. {way_out}")
        elif offer["passed_over"] and not offer["machines"] and self.spec.gpu_rules.shell_bound not in ("", "-1"):
            why = offer["passed_over"][0].splitlines()[0].rstrip(". ")
            self._tell(why, f"{cause}, but gets no GPU: {why}. {way_out}")

    def _agreed(self, cause: str, *, may_ask: bool) -> bool:
        machines = self.offer["machines"]
        doubt = _doubt(machines, self.sweep)
        question = f"{cause}, and {doubt}. {_QUESTION}"
        if doubt and may_ask and (answer := self.answers.ask(_TOPIC, question, self.reporter)) is not None:
            return answer
        caveat = f" ({doubt})" if doubt else ""
        if not any(machine["gpus"] for machine in machines):
            caveat = f" if {machines[0]['name']}, which has yet to answer, has any"
        self._tell_count(cause, f"one GPU{caveat}")
        return True

    def _tell_count(self, cause: str, gets: str, *, always: bool = False) -> None:
        each = "each trial" if self.sweep else "the job"
        text = f"{cause}, so {each} gets {gets}. --gpus N, or `gpus` in job.yml, sets the count."
        if always:
            self.reporter.note(text)
        else:
            self._tell(gets, text)

    def _tell(self, fact: str, text: str) -> None:
        """A person needs telling once, and a log each time."""
        if not os.isatty(2) or self.answers.untold([f"{_TOPIC}: {fact}"]):
            self.reporter.note(text)


def _doubt(machines: list[GpuMachine], sweep: bool) -> str | None:
    """Why one GPU may not be what is meant."""
    known = [each for each in machines if each["gpus"]]  # the others have yet to answer
    if known == machines and not any(each["free"] for each in known):
        return "none is free now, so it would wait"
    if sweep and known:
        count = sum(each["gpus"] or 0 for each in known)
        return f"with {plural(count, 'GPU')}, a sweep runs at most {plural(count, 'trial')} at a time"
    if not (large := next((each for each in known if each["gpus"] != 1), None)):
        return None
    name, gpus, bound = large["name"], large["gpus"], large["bound"]
    return f"{bound} allows {gpus} of {name}'s GPUs" if bound else f"{name} has {gpus} GPUs"
