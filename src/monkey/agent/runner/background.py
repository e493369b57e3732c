"""What a command leaves running when it exits: either the job's real work, or helpers that it has no more use for."""

from __future__ import annotations

import os
import re
import time

from .. import processes
from ..processes import Process
from ..site.member import Member

AT_ONCE = 1.0  # seconds; a command that ends sooner has only started its work, as `nohup train &` does
_SERVERS = r"tensorboard|jupyter|mlflow (?:ui|server)|visdom|ssh-agent|gpg-agent|dbus-daemon|Xvfb|nvidia-smi|tail -[fF]"
_PROGRAM = r"(?:\S*python\S* (?:-m )?)?(?:\S*/)?"
_SERVER = re.compile(rf"{_PROGRAM}(?:{_SERVERS})(?!\w)")
_OF_A_LIBRARY = re.compile(
    rf"{_PROGRAM}(?:torch_shm_manager|wandb-(?:core|service)|-c from (?:multiprocessing|joblib)|\S*compile_worker|ssh:)"
)
_STARTS_ONE = re.compile(r"(?<![&<>|\\])&(?![&>])")
_STARTS_A_SERVER = re.compile(rf"(?:^|[;&(\n]|nohup|-m)\s*(?:{_SERVERS})(?!\w)")
# The same rule for a shell whose container ends with it. /proc/uptime is the one clock that needs no program.
_IN_A_CONTAINER = """read -r _began _ < /proc/uptime; _left() {
  _code=$?; read -r _now _ < /proc/uptime
  if [ $_code = 0 ] && [ -n "$!" ] && [ $((${_now%%.*}${_now#*.} - ${_began%%.*}${_began#*.})) -lt %d ]; then
    wait $!; _code=$?; wait
  elif kill -0 $! 2> /dev/null; then
    echo "monkey: the command left \\`$(tr '\\0' ' ' < /proc/$!/cmdline)\\` running, which was stopped" >&2
  fi
  exit $_code
}; trap _left EXIT; """


class Background:
    """The processes that a command started in the background before it ended at once. The job lasts while they do."""

    def __init__(self, member: Member, began: float) -> None:
        self._member = member
        self._settled_at = began + AT_ONCE  # until then one may hand over to another, as `setsid` does
        self._pids: set[int] = set()
        self.code = 0  # of the first one that failed

    def note_exit(self, pid: int, code: int) -> None:
        if pid in self._pids:
            self.code = self.code or code

    def is_running(self, family: list[Process]) -> bool:
        is_settled = time.monotonic() >= self._settled_at
        tops = _tops(family)
        if not (is_settled and self._pids):
            self._pids = {each.pid for each in tops}
        # A server never ends, and what `sudo` has started may be beyond a cancel.
        foreign = {each.pid for each in family if not can_signal(each)}
        while more := {each.parent for each in family if each.pid in foreign} - foreign:
            foreign |= more
        awaited = [each for each in work_among(tops) if each.pid in self._pids - foreign]
        if awaited and is_settled and not self._member.record.facts.get("stage"):
            self._member.stage(f"the command ended at once, so the job waits for {named(self._member, awaited)}")
        return bool(awaited)


def in_a_container(line: str) -> str:
    """The shell line, made to wait for or name what it starts in the background."""
    if not _STARTS_ONE.search(line):
        return line
    return _IN_A_CONTAINER % (0 if _STARTS_A_SERVER.search(line) else AT_ONCE * 100) + line


def can_signal(process: Process) -> bool:
    try:
        os.kill(process.pid, 0)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


def is_of_a_library(process: Process) -> bool:
    """The user did not start it, and has no need to hear of it."""
    return bool(_OF_A_LIBRARY.match(_command_line(process)))


def work_among(family: list[Process]) -> list[Process]:
    """Those that are not known to be servers."""
    return [each for each in _tops(family) if not _SERVER.match(_command_line(each))]


def named(member: Member, family: list[Process]) -> str:
    """The first few, less those that another of them started."""
    tops = _tops(family)
    names = [f"`{member.mask.text(_command_line(each)):.100}` (pid {each.pid})" for each in tops[:3]]
    return ", ".join(names) + f" and {len(tops) - 3} more" * (len(tops) > 3)


def _tops(family: list[Process]) -> list[Process]:
    pids = {each.pid for each in family}
    return [each for each in family if each.parent not in pids]


def _command_line(process: Process) -> str:
    return " ".join(processes.words_of(process)).strip() or process.name
