"""Reads sbatch's options as sbatch does, from its command line and from a script's `#SBATCH` lines."""

import re
import shlex

from monkey.common.errors import UsageError
from monkey.spec.job.slurm import Sbatch

_SHORT = {
    "A": "account", "a": "array", "B": "extra-node-info", "b": "begin", "C": "constraint", "c": "cpus-per-task",
    "D": "chdir", "d": "dependency", "e": "error", "F": "nodefile", "G": "gpus", "H": "hold", "i": "input",
    "J": "job-name", "k": "no-kill", "L": "licenses", "M": "clusters", "m": "distribution", "N": "nodes",
    "n": "ntasks", "O": "overcommit", "o": "output", "p": "partition", "Q": "quiet", "q": "qos", "S": "core-spec",
    "s": "oversubscribe", "t": "time", "v": "verbose", "W": "wait", "w": "nodelist", "x": "exclude",
}  # fmt: skip
# These take a value only after `=`, if at all.
_SWITCHES = {
    "contiguous", "exclusive", "get-user-env", "hold", "ignore-pbs", "nice", "no-kill", "no-requeue", "overcommit",
    "oversubscribe", "parsable", "propagate", "quiet", "reboot", "requeue", "spread-job", "test-only",
    "use-min-nodes", "verbose", "wait",
}  # fmt: skip
_LONG = {
    *_SHORT.values(), *_SWITCHES, "cluster-constraint", "comment", "cpus-per-gpu", "export", "export-file",
    "gpus-per-node", "gpus-per-socket", "gpus-per-task", "gres", "gres-flags", "mail-type", "mail-user", "mem",
    "mem-bind", "mem-per-cpu", "mem-per-gpu", "ntasks-per-core", "ntasks-per-gpu", "ntasks-per-node",
    "ntasks-per-socket", "open-mode", "reservation", "signal", "tasks-per-node", "time-min", "wrap",
}  # fmt: skip
_EXPORT = re.compile(r"""--export[=\s]\s*((?:"[^"]*"|'[^']*'|\S)+)""")
_SYNONYMS = {"cluster": "clusters", "tasks-per-node": "ntasks-per-node", "workdir": "chdir"}


def directive_lines(text: str) -> list[tuple[int, str]]:
    """Each `#SBATCH` line's number and options. Like sbatch, it reads no further than the first command."""
    found = []
    for number, line in enumerate(text.split("\n"), 1):
        if re.match(r"#SBATCH(\s|-)", line):
            found.append((number, line.removeprefix("#SBATCH").strip()))
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    return found


def of_script(text: str, path: str) -> Sbatch:
    options: Sbatch = {}
    for number, line in directive_lines(text):
        try:
            found, rest = of_words(shlex.split(line, comments=True), knows_all=False)
            if rest[:1] in (["hetjob"], ["packjob"]):
                raise ValueError("Monkey runs no heterogeneous job; give it `roles` in job.yml, or use sbatch itself")
            if rest:
                raise ValueError(f"{rest[0]!r} is no option of sbatch; put a value that has spaces in quotes")
        except ValueError as error:
            raise UsageError(f"{path}:{number}: {error}.") from None
        if "export" in found and (written := _EXPORT.search(line)):  # its quotes say which commas are in a value
            found["export"] = written[1]
        options |= found
    return options


def of_words(words: list[str], *, knows_all: bool = True) -> tuple[Sbatch, list[str]]:
    """The options that the words begin with, and the words after those. Raises ValueError.

    Sites add options of their own. With `knows_all` such a one takes no separate value, since a script follows it.
    """
    options: Sbatch = {}
    rest = list(words)
    while rest and re.match(r"-.", rest[0]) and (word := rest.pop(0)) != "--":
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            name, has_value = _full_name(name), bool(equals)
        elif not (name := _SHORT.get(word[1], "")):
            raise ValueError(f"Monkey does not know sbatch's -{word[1]}; write its long name")
        elif name in _SWITCHES:
            value, has_value = "", False
            rest[:0] = [f"-{word[2:]}"] if word[2:] else []
        else:
            value, has_value = word[2:], bool(word[2:])
        may_have_one = not knows_all and bool(rest) and not rest[0].startswith("-")
        if not has_value and name not in _SWITCHES and (name in _LONG or may_have_one):
            if not rest:
                raise ValueError(f"{word} needs a value")
            value, has_value = rest.pop(0), True
        options[name] = value if has_value else True
    return options, rest


def _full_name(name: str) -> str:
    """sbatch takes any beginning of a name that only one option has, such as --out."""
    if name not in _LONG and name not in _SYNONYMS:
        fitting = [each for each in _LONG if each.startswith(name)]
        name = fitting[0] if len(fitting) == 1 else name
    return _SYNONYMS.get(name, name)
