"""Asks before a project's private files go to another machine."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from monkey.client.connection.client import Client
from monkey.client.reporter import Reporter, some
from monkey.common.answers import Answers

if TYPE_CHECKING:
    from monkey.spec.views.sweeps import FullJobOrSweep


_WHY = {"env": "may hold keys", "settings": "is ignored by git"}


def ask(answers: Answers, staying: Mapping[str, str], reporter: Reporter) -> list[str]:
    """`staying` has each file's topic. Returns a note on each topic that is still unanswered."""
    notes = []
    for topic, why in _WHY.items():
        if paths := some([path for path in staying if staying[path] == topic]):
            question = f"{paths} {why}. Send such files to other machines with this project's jobs, as secrets?"
            if answers.ask(topic, question, reporter) is None:
                notes.append(
                    f"Not sent to other machines, since it {why}: {paths}. If jobs need it there, run "
                    f"`monkey answers {topic} yes`; if not, `monkey answers {topic} no`."
                )
    return notes


def too_large(path: str) -> str:
    return (
        f"{path} is large and outside the project, so only a job on this machine finds it. "
        f"Send it with `--data NAME={path}`, and have the command read NAME."
    )


def may_leave(client: Client, only: Sequence[str], listed: Sequence[str], instance: str | None) -> bool:
    """Whether a job with these choices of provider may run on another machine than this."""
    if client.far or not os.path.exists(client.home.providers_file):
        return bool(client.far)
    types: dict[str, str] = client.get("core")["providers"]
    names = only or [name for name in listed if name in types] or (list(types) if instance else list(types)[:1])
    return any(types.get(name) != "local" for name in names)


def before_moving(
    client: Client, jobs: Sequence[str], providers: Sequence[str], instance: str | None, reporter: Reporter
) -> None:
    """The core looks the answer up when the job starts there. One on another machine never had these files."""
    if not (providers or instance) or client.far or not may_leave(client, providers, (), instance):
        return
    found: list[FullJobOrSweep] = [client.get("thing", id=each) for each in jobs]
    for job in found:
        for note in ask(Answers(client.home, job["folder"]), job["staying"], reporter):
            reporter.note(note)
