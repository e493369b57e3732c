"""Finds, in the end of a failed command's output, the one line that says why it failed."""

from __future__ import annotations

import re
from typing import Iterator

TAIL = 256 << 10  # the bytes of a log that are searched
_LONGEST = 400
_RECENT = 30  # lines of other output, after which an error counts as one that the job got over

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))|[\x00-\x08\x0b-\x1f\x7f]")
_BAR = re.compile(r"\d%\s*\||\d(?:it|B|batch|step|examples)/s|\ds/(?:it|batch|step)|[━█▉]{3}|\[=*>?\.*\] - ")
_UP_TO_A_BARS_END = re.compile(r"^.*?(?:/s|/it)\b[^\]]*\]")
# What torchrun, srun, mpirun and Ray put before each line of a worker.
_RANK = re.compile(r"^(?:\[(?:rank|default)\d+\]: ?|\s{0,3}\d{1,4}: |\[\d+,\d+\]<std\w+>:|\(\w+ pid=[^)]*\) )+")
_TRACEBACK = re.compile(r"Traceback \(most recent call last\)(?::$| ─)|^\s+File \".*\", line \d+$")
_EXCEPTION = re.compile(r"(?:\w+\.|<locals>\.)*_?[A-Za-z]\w*(?::\s.*|:)?")
_BY_ITS_NAME = re.compile(r"(?:\w+\.)*\w*(?:Error|Exception)(?::.*)?")
_IN_A_GROUP = re.compile(r"^\s+(?:\| ?|\+ )")
# These come from a launcher or from shutting down, so they follow the real error and say less.
_AFTERMATH = re.compile(
    r"""ChildFailedError | CalledProcessError | torch[./]distributed[./]elastic | Connection\ (?:closed|reset)\ by\ peer
      | ^\s*(?:error_file|traceback)\s*:\ (?!Signal) | ^(?:srun|slurmstepd):\ error | ^make(?:\[\d+\])?:\ \*\*\*
      | ^ERROR\ conda\.cli | HYDRA_FULL_ERROR | ^wandb:\ (?!ERROR) | ^\[W\d | Warning: | ^\s*warnings\.warn
    """,
    re.VERBOSE,
)
_ERROR = re.compile(
    r"""\b(?:ERROR|FATAL|CRITICAL|FAILED)\b | (?:^|[:\]]\s+)(?i:(?:fatal\ )?error|fatal|panic)(?:\[\w+\])?:\s
      | ^Error\ (?:in|executing|merging|parsing) | \w(?:Error|Exception):\s | \bwhat\(\):\s | \ panicked\ at\s
      | :\ (?:command\ )?not\ found$ | No\ such\ file\ or\ directory | Permission\ denied | No\ space\ left
      | No\ module\ named | Read-only\ file\ system | unbound\ variable | [Ss]yntax\ error | Segmentation\ fault
      | Bus\ error | core\ dumped | \d\ Killed\b | (?i:out\ of\ memory) | Signal\ \d+\ \(SIG(?!TERM)
    """,
    re.VERBOSE,
)
_REFUSAL = re.compile(r"\S+\.py: error: |\S*sh: .*: (?:command )?not found$")  # of argparse, or of a shell
_A_REPORT = re.compile(r"(?i)\b(?:epoch|step|iter\w*)\W{0,3}\d")
_HYDRA_ADVICE = "Set the environment variable HYDRA_FULL_ERROR"
_HYDRA_DETAIL = re.compile(r"\s|Error executing job|Available options|Config search path|See https?:|To append")


def find(output: str) -> str | None:
    """Its exception, else its last line that reads as an error, else its last words."""
    lines = list(_lines(output))
    refusal = next(filter(_REFUSAL.match, lines[-1:]), None)
    line = refusal or _exception(lines) or _hydra_message(lines) or _last_error(lines, _RECENT) or _last_words(lines)
    line = line and " ".join(line.split()).replace("traceback : Signal", "a worker ended: Signal")
    return f"{line[: _LONGEST - 3]}..." if line and len(line) > _LONGEST else line


def _lines(output: str) -> Iterator[str]:
    """As a person would read them: with no colours, ranks or progress bars."""
    for raw in re.split("[\r\n]+", output):
        line = _RANK.sub("", _ESCAPES.sub("", raw[:2000])).rstrip()
        if _BAR.search(line):  # a message may follow a bar on its line
            line = _UP_TO_A_BARS_END.sub("", line)
            line = line if _ERROR.search(line) or _TRACEBACK.search(line) else ""
        if line:
            yield line


def _exception(lines: list[str]) -> str | None:
    """The last one that ended a program, unless the job went on for long after it."""
    found: list[tuple[int, str]] = []
    is_in_traceback = is_ignored = False
    for index, line in enumerate(lines):
        line = _IN_A_GROUP.sub("", line)
        if _TRACEBACK.search(line):
            is_in_traceback = True
        elif line.startswith(("Exception ignored", "--- Logging error")):
            is_ignored = True
        elif _BY_ITS_NAME.fullmatch(line) or (is_in_traceback and _is_class_and_message(line)):
            if not is_ignored:
                found.append((index, _with_its_message(line, lines[index + 1 : index + 3])))
            is_in_traceback = is_ignored = False
    if not found or sum(map(_is_news, lines[found[-1][0] + 1 :])) > _RECENT + _allowance(found[-1][1]):
        return None
    causes = [each for each in found if not _AFTERMATH.search(each[1])]
    if causes and (causes[-1] == found[-1] or found[-1][0] - causes[-1][0] < 10 * _RECENT):
        return causes[-1][1]
    return _last_error(lines, 10 * _RECENT) or found[-1][1]


def _allowance(exception: str) -> int:
    """torchrun's own ends with a table of its workers."""
    return 1000 if "ChildFailedError" in exception else 0


def _is_class_and_message(line: str) -> bool:
    name = line.partition(":")[0]
    return bool(_EXCEPTION.fullmatch(line)) and ("." in name or not name.islower())


def _with_its_message(line: str, following: list[str]) -> str:
    """A message may begin on the next line, as that of `load_state_dict` does."""
    more = [each for each in following if not (_TRACEBACK.search(each) or _AFTERMATH.search(each))]
    return " ".join([line, *more[:1]]) if line.endswith(":") and more[:1] == following[:1] else line.rstrip(":")


def _is_news(line: str) -> bool:
    return not (line[0].isspace() or line.startswith("frame #") or _AFTERMATH.search(line))


def _hydra_message(lines: list[str]) -> str | None:
    """Hydra gives a fault in a config with no traceback: a message, some details, and its advice."""
    if not (lines and lines[-1].startswith(_HYDRA_ADVICE)):
        return None
    said = [line for line in lines[-_RECENT:-1] if not _HYDRA_DETAIL.match(line)]
    return " ".join(said[-2:] if said[-2:-1] and said[-2].endswith(":") else said[-1:]) or None


def _last_error(lines: list[str], within: int) -> str | None:
    said = [line for line in lines if not _AFTERMATH.search(line)]
    start = len(said)
    for _ in range(within):
        start = next((index for index in reversed(range(start)) if _is_news(said[index])), 0)
    return next(filter(_ERROR.search, reversed(said[start:])), None)


def _last_words(lines: list[str]) -> str | None:
    """Nothing marks the message of `sys.exit("...")` as an error, so a last line that is prose is given as it is."""
    last = next((line for line in reversed(lines) if not _AFTERMATH.search(line)), "")
    return f"its last line was: {last}" if len(last.split()) > 1 and not _A_REPORT.search(last) else None
