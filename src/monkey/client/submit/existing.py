"""--mount and --use-env, which name what is already on the machine that runs the job."""

import os
from collections.abc import Mapping

from monkey.client.submit.flags import words
from monkey.common.errors import UsageError
from monkey.spec.job.options import Words


def mounts(given: Words | Mapping[str, object]) -> list[tuple[str, str]]:
    """Each path as it was typed, with its source."""
    pairs = [f"{path}={source}" for path, source in given.items()] if isinstance(given, Mapping) else words(given)
    found = []
    for path, _, source in (each.partition("=") for each in pairs):
        if not (path and source):
            name = os.path.basename(path.rstrip("/")) or "data"
            example = f"{name}={path}" if path.startswith(("/", "~")) else f"{name}=/scratch/{name}"
            raise UsageError(f"--mount takes where the job sees it and where it is, as in --mount {example}.")
        if not (source.startswith(("/", "~")) or os.path.exists(source)):
            raise UsageError(f"--mount: {source!r} is not a full path on the machine; start it with / or ~.")
        found.append((path, _on_the_machine(source)))
    return found


def not_here(path: str, source: str, *, has_source: bool) -> str:
    """For data that was to be copied from this machine, and is not on it."""
    there = _on_the_machine(source) if has_source else "/FULL/PATH"
    otherwise = "correct its" if has_source else "put it there, or give it a"
    return (
        f"The data `{path}` is not at {source} on this machine, which is where data is copied from. "
        f"If it is already on the machine or cluster that runs the job, use --mount {path}={there} "
        f"(in job.yml, `type: mount`). Otherwise {otherwise} `source`."
    )


def environment(given: str | os.PathLike[str]) -> str:
    """A name, or a full path."""
    text = os.fspath(given)
    if not (text.strip() and text.isprintable()):
        raise UsageError("--use-env: give the name of a conda environment, or the folder of any environment.")
    is_here = any(os.path.exists(f"{text}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))
    if "/" in text and not (is_here or text.startswith(("/", "~"))):
        raise UsageError(f"--use-env: {text!r} is not a full path on the machine; start it with / or ~.")
    return _on_the_machine(text) if is_here or "/" in text else text


def _on_the_machine(path: str) -> str:
    """The shell has made `~/x` a path in this machine's home. If there is none here, the other home was meant."""
    if path.startswith("~"):
        return path
    full, home = os.path.abspath(path), os.path.expanduser("~").rstrip("/")
    return f"~{full[len(home) :]}" if home and full.startswith(f"{home}/") and not os.path.lexists(full) else full
