"""Turns a batch script into a command and the options of `monkey run`.

Monkey's flags win over sbatch's command line, that over the script's own lines, and those over job.yml.
"""

import itertools
import os
import re
import shlex
import signal

from monkey.client.batch import directives, resources
from monkey.client.batch.expanded import ARRAY_PARAM, Array, Expanded
from monkey.client.project.root import find_project
from monkey.client.submit import own_environment
from monkey.client.submit.flags import words as as_words
from monkey.client.submit.options import checked, sbatch_of
from monkey.common.errors import UsageError
from monkey.spec.job import slurm
from monkey.spec.job.options import RunOptions
from monkey.spec.job.slurm import Batch, BatchScript, Sbatch

# These are about the sbatch command itself, or are how Monkey runs every job.
_NEEDLESS = ("parsable", "quiet", "verbose", "ignore-pbs", "open-mode", "get-user-env")
_REFUSED = {
    "test-only": "use `monkey run --dry-run`",
    "wait": "use `monkey run -f`",
    "input": "redirect the input inside the script",
    "export-file": "use --env or --secret",
}
_START = r"^[ \t]*(?:[^#\n]*[;&|(][ \t]*)?"  # of a command
_LEAVES = re.compile(_START + r"""cd[ \t]+["']?((?:/|~|\$\{?HOME\b)[^\s"';&|]*)""", re.MULTILINE)
_SUBMITS = re.compile(_START + r"sbatch[ \t]", re.MULTILINE)


def of_command(words: list[str], place: int, options: RunOptions) -> Expanded:
    """For `bash job.sbatch` and `./job.sbatch`. `place` is that of the script among the words."""
    return _Script(words[place], options).expand({}, words[:place], words[place + 1 :], is_sbatch=False)


def of_sbatch(words: list[str], options: RunOptions) -> Expanded:
    """Given the words after `sbatch`."""
    try:
        typed, rest = directives.of_words(words)
    except ValueError as error:
        raise UsageError(f"sbatch: {error}.") from None
    if line := typed.pop("wrap", None):
        return _Script("wrap", options, f"#!/bin/sh\n{line}\n").expand(typed, [], [], is_sbatch=True)
    if not rest:
        raise UsageError("Give sbatch a script, as in: monkey run sbatch job.sbatch")
    return _Script(rest[0], options).expand(typed, [], rest[1:], is_sbatch=True)


class _Script:
    def __init__(self, path: str, options: RunOptions, line: str | None = None) -> None:
        """With `line` there is no file, as for sbatch's --wrap."""
        self.options = options
        self.notes: list[str] = []
        self.root = find_project(options.get("job_file")).root
        self.is_wrapped = line is not None
        written = _read(path) if line is None else line
        self.text = written.removeprefix("\ufeff").replace("\r\n", "\n")
        inside = self._in_project(os.path.realpath(path))
        self.is_in_snapshot = bool(inside) and self.text == written
        self.path = inside if inside and (os.path.isabs(path) or os.path.islink(path)) else path

    def _in_project(self, path: str) -> str | None:
        """The way to it from the current folder, if it is in the project."""
        return os.path.relpath(path) if f"{path}/".startswith(f"{self.root.rstrip('/')}/") else None

    def expand(self, typed: Sbatch, shell: list[str], arguments: list[str], *, is_sbatch: bool) -> Expanded:
        asked = slurm.merged(directives.of_script(self.text, self.path), typed)
        try:
            options, batch, array = self._options(asked, is_sbatch)
        except ValueError as error:
            raise UsageError(f"{'sbatch' if self.is_wrapped else self.path}: {error}.") from None
        found = _LEAVES.search(self.text)
        if found and not self._in_project(os.path.realpath(os.path.expanduser(os.path.expandvars(found[1])))):
            self.notes.append(
                f"{self.path} changes to {found[1]}, which is no part of the snapshot or the outputs. "
                "`cd $SLURM_SUBMIT_DIR` stays in the job's own copy."
            )
        if _SUBMITS.search(self.text):
            self.notes.append(
                f"{self.path} calls sbatch. Such jobs are not Monkey's, and this job's folder is gone when they start. "
                "Monkey requeues a job at its time limit by itself, and --after makes a chain."
            )
        if array and array.at_once == 1 and "SLURM_ARRAY_TASK_ID" not in self.text:
            self.notes.append(
                f"Each task of {self.path}'s array has a folder of its own, and finds nothing of the one before. "
                "To go on past the time limit, leave out --array: Monkey requeues the job in the same folder."
            )
        if self.is_wrapped:
            command = ["sh", "-c", self.text.partition("\n")[2].rstrip("\n")]
        else:
            command = [*(shell or _interpreter(self.text)), self.path, *arguments]
        return Expanded(command, options, array, tuple(self.notes), batch)

    def _options(self, asked: Sbatch, is_sbatch: bool) -> tuple[RunOptions, Batch, Array | None]:
        flags = self.options
        given = checked(flags, "cpus", "memory", "gpus", "nodes")
        if refused := min(asked.keys() & _REFUSED.keys(), default=None):
            raise ValueError(f"Monkey does not take sbatch's --{refused}; {_REFUSED[refused]}")
        own = {name: str(asked.pop(name)) for name in (*slurm.OWN, *_NEEDLESS, "export", "signal") if name in asked}
        asked = slurm.without(
            slurm.checked_options(asked.items()), cpus="cpus" in given, memory="memory" in given, gpus="gpus" in given
        )
        asked = slurm.merged(asked, sbatch_of(flags), {"nodes": str(given["nodes"])} if "nodes" in given else {})
        if "clusters" in own:
            asked["clusters"] = slurm.checked_cluster(own["clusters"])
        share = resources.share_of(asked)
        if share.cpus and "cpus" not in given:  # Slurm must not take the sum over its tasks for the share of one.
            asked.setdefault("cpus-per-task", False)
        array = resources.array_of(own["array"]) if "array" in own else None
        name = flags.get("name") or own.get("job-name")
        script = BatchScript(
            path=self.path,
            name=name or os.path.basename(self.path),
            text=None if self.is_in_snapshot or self.is_wrapped else self.text,
            chdir=self._folder(own["chdir"]) if "chdir" in own else None,
            logs=tuple(dict.fromkeys(own[key] for key in ("output", "error") if own.get(key, "none") != "none")),
            appends=own.get("open-mode", "").lower().startswith("a"),
            signal=_signal(own["signal"]) if "signal" in own else None,
            nodes=share.nodes,
            tasks=share.tasks or 0,
            needs_slurm=is_sbatch or bool(sbatch_of(flags)),
            has_environment=own_environment.is_in(self.text, "."),
        )
        of_array = _of_array(array) if array else {}
        kind, *awaited = self._dependency(own.get("dependency", "")).split(":")
        options: RunOptions = {
            **flags,
            "name": name or os.path.splitext(script.name)[0],
            "cpus": given.get("cpus", share.cpus),
            "memory": given.get("memory", share.memory),
            "gpus": flags["gpus"] if "gpus" in given else share.gpus,
            "nodes": 1,  # The script runs once, and its srun reaches the other nodes.
            "env": {**_exported(own.get("export", "")), **of_array, **(flags.get("env") or {})},
            "after": [*as_words(flags.get("after")), *awaited * (kind == "afterok")],
            "after_any": [*as_words(flags.get("after_any")), *awaited * (kind == "afterany")],
        }
        return options, Batch(script, asked), array

    def _folder(self, path: str) -> str | None:
        if inside := self._in_project(os.path.realpath(path)):
            return None if inside == "." else inside
        self.notes.append(
            f"--chdir={path} is outside the project, so {self.path} starts in the job's own copy instead."
        )
        return None

    def _dependency(self, dependency: str) -> str:
        if dependency == "singleton":
            self.notes.append("--dependency=singleton is not used: each job has its own folder. --after makes a chain.")
            return ""
        if dependency and not re.fullmatch(r"after(ok|any)(:[a-z][a-z\d-]+)+", dependency):
            raise ValueError(f"Monkey cannot wait for --dependency={dependency}; use --after with one of its own jobs")
        return dependency


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read((4 << 20) + 1).decode(errors="surrogateescape")
    except OSError as error:
        raise UsageError(
            f"Cannot read the batch script {path}: {error.strerror}. It must be on this machine, where Monkey reads "
            "its #SBATCH lines."
        ) from None


def _interpreter(text: str) -> list[str]:
    """As the kernel reads a `#!` line, but by name, since another machine may keep bash elsewhere."""
    program, _, argument = (found[1] if (found := re.match(r"#![ \t]*(\S.*)", text)) else "bash").strip().partition(" ")
    if os.path.basename(program) == "env" and argument:
        return shlex.split(argument.strip().removeprefix("-S"))
    return [re.sub(r"^(/usr)?/bin/(?=\w*sh$)", "", program), *argument.split()]


def _signal(text: str) -> str:
    """With the signal's name, since its number differs between systems, and with its time."""
    found = re.fullmatch(r"(?:([BR]{1,2}):)?(?:SIG)?(\w+)(?:@(\d{1,5}))?", text.upper())
    on_linux = {"10": "USR1", "12": "USR2", "23": "URG", "1": "HUP", "2": "INT", "3": "QUIT", "15": "TERM"}
    if not found or not hasattr(signal, f"SIG{(name := on_linux.get(found[2], found[2]))}"):
        raise ValueError(f"--signal cannot be {text!r}; write it like B:USR1@120")
    return f"{'B:' * ('B' in (found[1] or ''))}{name}@{found[3] or 60}"


def _exported(text: str) -> dict[str, str]:
    """The variables that --export names. The job's others do not depend on it."""
    pieces: list[str] = []
    for piece in map(_unquoted, re.findall(r"""(?:"[^"]*"|'[^']*'|[^,])+""", _unquoted(text))):
        if pieces and "=" in pieces[-1] and not piece.partition("=")[0].isidentifier():  # a shell took the quotes
            pieces[-1] += f",{piece}"
        else:
            pieces.append(piece)
    items = [each.partition("=") for each in pieces if each.upper() not in ("", "ALL", "NONE", "NIL")]
    for name, equals, _ in items:
        if not equals and name in os.environ and name not in ("PATH", "HOME", "USER"):
            raise ValueError(f"--export takes {name} from this shell; write {name}=VALUE, or use --secret {name}")
    return {name: _unquoted(value) for name, equals, value in items if equals}


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(r"""'[^']*'|"[^"]*\"""", text) else text


def _of_array(array: Array) -> dict[str, object]:
    indices = array.indices
    steps = {later - earlier for earlier, later in itertools.pairwise(indices)}
    facts = {"COUNT": len(indices), "MIN": indices[0], "MAX": indices[-1], "STEP": min(steps) if len(steps) == 1 else 1}
    return {f"SLURM_ARRAY_TASK_{name}": value for name, value in {"ID": f"{{{ARRAY_PARAM}}}", **facts}.items()}
