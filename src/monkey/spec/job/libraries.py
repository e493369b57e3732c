"""Local code that a job can import, and that is not among its project's files."""

from __future__ import annotations

from dataclasses import field

from monkey.common.frozen import frozen


@frozen()
class Search:
    """Where the submitting shell's Python looks for such code. `retry --latest-code` looks there again."""

    sites: tuple[str, ...] = ()  # site-packages folders, whose editable installs count
    paths: tuple[str, ...] = ()  # on PYTHONPATH; one that is given from the project's root holds on any machine
    words: tuple[str, ...] = ()  # of the command, which may name a package on those paths, or a script
    guesses: tuple[str, ...] = ()  # that a computed PYTHONPATH may hold, from the project's root
    workdir: str = "."


@frozen()
class Libraries:
    """Each is a folder of the submitting machine, by its full path, with a snapshot of the part that counts."""

    sent: dict[str, str] = field(default_factory=dict)  # the job names these, so they go wherever it runs
    local: dict[str, str] = field(default_factory=dict)  # only a job that gets the submitting shell imports these
    search: Search = field(default_factory=Search)
    # When the code was taken, if not at the job's submit. It is mostly 0, so that jobs can share one spec.
    taken_at: float = 0

    def snapshots(self) -> list[str]:
        return [*self.sent.values(), *self.local.values()]
