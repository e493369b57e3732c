"""Keeps a job's Python in the job's copy of the project, when it is given the project's full path."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def run_the_copy(into_snapshot: "Callable[[str], str]") -> None:
    """Python has chosen its script before any hook runs, so it has to start again."""
    script, *arguments = getattr(sys, "argv", None) or [""]
    if script.startswith("/") and script.endswith(".py") and (copy := into_snapshot(script)) != script:
        options = getattr(sys, "orig_argv", [])[1 : -len(sys.argv)]
        os.execv(sys.executable, [sys.executable, *options, copy, *arguments])


def own_folder(path: "Any") -> "Any":
    """The job's copy of a folder, as the shell's `cd` finds it. Data that the job lacks stays where it is."""
    origin = os.environ.get("MONKEY_ORIGIN")
    if not (origin and isinstance(path, (str, os.PathLike)) and os.path.isabs(path)):
        return path
    real, origin, project = os.path.realpath(os.fsdecode(path)) + "/", os.path.realpath(origin), _PROJECT
    if not real.startswith(origin + "/") or real.startswith(os.path.realpath(project) + "/"):
        return path
    rest = real[len(origin) :]
    is_lacking = rest.startswith(tuple(f"{each}/" for each in os.environ.get("MONKEY_NOT_SENT", "").split(":") if each))
    return project + rest[:-1] if os.path.isdir(project + rest) and not is_lacking else path


def install(tell: "Callable[[str, str], None]") -> None:
    chdir = os.chdir
    vars(os)["chdir"] = lambda path: chdir(own_folder(path))
    try:
        here = os.getcwd()
    except OSError:
        return
    if own_folder(here) != here:
        tell("folder", f"Python runs in {here} and not in the job's copy, so what it writes there is no output")


def adapt_subprocess(module: "Any", keep_gpus: "Callable[[Any], Any]") -> None:
    """A child that is given its own `cwd` or `env` would get past the other hooks."""
    start = module.Popen.__init__

    def start_within_the_job(self: object, *arguments: object, **options: object) -> None:
        for name, own in (("cwd", own_folder), ("env", keep_gpus)):
            if options.get(name) is not None:
                options[name] = own(options[name])
        start(self, *arguments, **options)

    vars(start_within_the_job)["__wrapped__"] = start  # for libraries that read its signature
    module.Popen.__init__ = start_within_the_job


_PROJECT = os.environ.get("MONKEY_PROJECT", "")
