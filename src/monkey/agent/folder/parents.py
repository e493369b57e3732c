"""The folders above a job's project. They are the job's own, so that `../results/model.pt` is a result like any other.

In the job's folder such a path begins with `..`. No snapshot may hold that name, so there it is `__parent__`.
"""

from __future__ import annotations

import contextlib
import os
import re
from typing import Mapping, TypeVar

from ..storage.listing import Listing, Skip, list_folder, pruned

LEVELS = 3
FOLDER = "_"
PROJECT = f"{FOLDER}/" * LEVELS + "project"  # within a member's scratch folder
STORED = "__parent__"

_T = TypeVar("_T")
_UP = re.compile(rf"^(?:\.\.(?:/|$)){{1,{LEVELS}}}")
_STORED_UP = re.compile(rf"^(?:{STORED}(?:/|$)){{1,{LEVELS}}}")


def scratch_of(project: str) -> str:
    """The member's folder that held this one. Earlier versions put the project directly in it."""
    return project[: -len(PROJECT) - 1] if project.endswith(f"/{PROJECT}") else os.path.dirname(project)


def stored_path(path: str) -> str:
    return _UP.sub(lambda up: up[0].replace("..", STORED), path) if path[:2] == ".." else path


def real_path(path: str) -> str:
    return _STORED_UP.sub(lambda up: up[0].replace(STORED, ".."), path) if path.startswith(STORED) else path


def as_stored(by_path: Mapping[str, _T]) -> dict[str, _T]:
    return {stored_path(path): each for path, each in by_path.items()}


def as_real(by_path: Mapping[str, _T]) -> dict[str, _T]:
    return {real_path(path): each for path, each in by_path.items()}


def list_above(root: str, skip: Skip, prefix: str = "../") -> Listing:
    """What is beside the project at `root`, with the next level under the name `..`. Empty folders are left out."""
    folder, way_down = os.path.split(root)
    listing: Listing = {}
    with contextlib.suppress(FileNotFoundError):
        listing = list_folder(folder, lambda path, entry: path == prefix + way_down or skip(path, entry), prefix)
    if prefix.count("/") < LEVELS:
        listing[".."] = list_above(folder, skip, f"../{prefix}")
    return pruned(listing)
