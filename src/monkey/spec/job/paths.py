"""Paths that name a place in the project. The checks raise ValueError with the next step."""

import posixpath
from collections.abc import Iterable


class OverlapError(ValueError):
    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index  # of the data path at fault


def code_path(text: str) -> str:
    """The plain form of a path in the project, which may be the whole of it: `./src/` gives `src`."""
    return _inside(text, "For files kept elsewhere, make a link in the project")


def _inside(text: str, advice: str) -> str:
    path = posixpath.normpath(text)
    first = path.partition("/")[0]
    if first in ("", "..") or first.startswith("~"):
        raise ValueError(
            f"{text!r} is not a relative path inside the project; write it from the project's root. {advice}"
        )
    return path


def project_path(text: str) -> str:
    """The plain form of a path to one part of the project: `./output/` gives `output`."""
    name = posixpath.basename(text.rstrip("/")).strip(".~") or "data"
    there = text if text.startswith(("/", "~")) else f"/FULL/PATH/{name}"
    path = _inside(
        text,
        f"For data that is already on the machine that runs the job, use --mount {name}={there} "
        f"(in job.yml's `data`: {{path: {name}, type: mount, source: {there}}}). "
        f"To copy it from this machine, use --data {name}={text} (that entry with no `type`)",
    )
    if path == ".":
        raise ValueError(f"{text!r} is the whole project; name a folder or file inside it")
    return path


def check_overlaps(data_paths: Iterable[str], persist_paths: Iterable[str]) -> None:
    """Data is read-only, so it shares a place with nothing. Takes paths as `project_path` returns them."""
    taken = [("persist", path) for path in persist_paths]
    for index, path in enumerate(data_paths):
        for kind, other in taken:
            if f"{path}/".startswith(f"{other}/") or other.startswith(f"{path}/"):
                raise OverlapError(f"data path {path!r} overlaps {kind} path {other!r}; keep them apart", index)
        taken.append(("data", path))
