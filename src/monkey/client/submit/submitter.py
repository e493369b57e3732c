"""From a command and options to an accepted job."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from monkey.agent import files
from monkey.agent.storage.store import Store
from monkey.client import batch
from monkey.client.batch.expanded import IsArray
from monkey.client.connection.client import Client
from monkey.client.connection.stores import at_the_core, kept
from monkey.client.project import leaving
from monkey.client.reporter import Reporter
from monkey.client.submit import default_gpu
from monkey.client.submit.inputs import Inputs, reading
from monkey.common.errors import UsageError
from monkey.spec.job.declaration import declared
from monkey.spec.job.options import RunOptions

if TYPE_CHECKING:
    from monkey.spec.views.dry_runs import DryRunView, PlacementView
    from monkey.spec.views.jobs import JobView

_OF_A_SHELL = ("provider", "instance", "cluster", "cpus", "memory", "gpus", "nodes", "partition", "time", "sbatch")


def as_command(command: str | Sequence[object]) -> list[str]:
    listed = [command] if isinstance(command, str) else [str(word) for word in command]
    if not listed or not listed[0].strip():
        raise UsageError("There is no command to run. Give one, as in: monkey run python train.py")
    if any("\0" in word for word in listed):
        raise UsageError("The command holds a NUL byte, which no program can be given.")
    return listed


def default_name(command: list[str]) -> str:
    """The script, if one can be told, or else the program."""
    tokens = command[0].split() if len(command) == 1 else command
    script = next((word for word in tokens if re.fullmatch(r"[\w./][\w./-]*\.(py|sh|R|jl|ipynb)", word)), None)
    return os.path.splitext(os.path.basename(script))[0] if script else os.path.basename(tokens[0])[:40] or "job"


class Submitter:
    """Takes one job or sweep from the user's project to the core, for both the commands and the Python API.

    Making one reads job.yml and lists the files, and stores nothing. A wrong request raises UsageError. A core that
    dies meanwhile is started again and gets the same request, so the job is not made twice.
    """

    def __init__(self, command: list[str], options: RunOptions, reporter: Reporter) -> None:
        self.reporter = reporter
        if options.get("in_job") and (
            own := next((name for name in _OF_A_SHELL if options.get(name) is not None), None)
        ):
            flag = max(declared(RunOptions)[own].flags, key=len)
            raise UsageError(f"With --in the job gets what the shell holds, so {flag} does not apply. Leave one out.")
        self.expanded = expanded = batch.expand(command, options)
        command, options = expanded.command, expanded.options
        self._command = command
        self.commands = [command]  # each that it will run
        self.client = Client()
        self.inputs = Inputs(options, self.client.home, command, far=bool(self.client.far), batch=expanded.batch)
        self.client.secrets = self.inputs.secrets
        name, tags = self.inputs.settings.name or default_name(command), self.inputs.settings.tags
        self._request = {"request": files.unique_name(), "name": name, "command": command, "tags": tags}

    def dry_run(self, *, sweep: bool = False) -> DryRunView:
        self._settle(Reporter())  # which asks nothing
        spec = default_gpu.decide(self.inputs, self.inputs.spec, self._command, self.client, self.reporter, sweep=sweep)
        answer: PlacementView = self.client.post("jobs", **self._request, spec=spec, dry_run=True)
        self._tell(answer["notes"])
        return {**answer, **self.inputs.summary()}

    def send(self, route: str, **more: object) -> Any:
        """Store the files and post the request. Returns the core's answer."""
        inputs, home = self.inputs, self.client.home
        self._settle(self.reporter)
        home.create()
        with contextlib.ExitStack() as held:
            with reading(home):
                held.enter_context(kept(Store(home.store)))
            confidential: dict[str, object] = {
                "secrets": inputs.secrets,
                "shell": inputs.shell,
                "notify": inputs.settings.notify,
            }
            confidential["files"] = inputs.contents.private.encoded(far=bool(self.client.far))
            spec = inputs.freeze(self.reporter)
            spec = default_gpu.decide(inputs, spec, self._command, self.client, self.reporter, sweep=route == "sweeps")
            held.enter_context(at_the_core(self.client, spec.snapshots(), self.reporter))
            answer = self.client.post(route, **self._request, spec=spec, **confidential, **more)
        self._tell(answer["notes"])
        return answer

    def send_job(self) -> JobView:
        forward = forwarder(self.client, self.inputs.spec.ports, self.reporter)
        accepted: JobView = self.send("jobs")["job"]
        forward(accepted["id"])
        return accepted

    def _settle(self, reporter: Reporter) -> None:
        """Ask what is open, and say what stays open."""
        inputs, spec = self.inputs, self.inputs.spec
        inputs.sort_ignored(self.commands, reporter)
        notes = [*self.expanded.notes, *inputs.notes(self._command)]
        staying, answers = inputs.contents.private.staying(), inputs.contents.answers
        linked = [path for path, kind in inputs.contents.left_out.items() if kind == "beside"]
        if linked or any(answers.get(topic) is None for topic in staying.values()):
            listed = [choice.name for choice in spec.providers]
            if spec.cluster or leaving.may_leave(self.client, spec.only_providers, listed, spec.instance):
                notes += [*leaving.ask(answers, staying, reporter), *map(leaving.too_large, linked[:1])]
        self._tell(notes)

    def _tell(self, notes: list[str]) -> None:
        for note in notes:
            self.reporter.note(note)


def forwarder(client: Client, ports: Sequence[int], reporter: Reporter) -> Callable[[str], None]:
    """Make it before a job with these ports is queued, and call it with the job's id afterwards."""
    if not ports:
        return lambda _: None
    from monkey.client.ports import background

    chosen = background.choose(client, ports)
    return lambda job: background.start_for(client, job, chosen, reporter)


def submit(command: str | Sequence[object], options: RunOptions, reporter: Reporter) -> JobView:
    return _of_one_job(command, options, reporter).send_job()


def preview(command: str | Sequence[object], options: RunOptions, reporter: Reporter) -> DryRunView:
    """What `submit` would do."""
    return _of_one_job(command, options, reporter).dry_run()


def _of_one_job(command: str | Sequence[object], options: RunOptions, reporter: Reporter) -> Submitter:
    submitter = Submitter(as_command(command), options, reporter)
    if submitter.expanded.array:
        raise IsArray("That batch script is a job array, which is a sweep here. Submit it with monkey.sweep.")
    return submitter
