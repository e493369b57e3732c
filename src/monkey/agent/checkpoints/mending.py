"""Keeps half-written files out of outputs. Each gives way to its last whole version, or is marked as partial."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Collection

from .. import processes
from ..storage.manifest import FILE
from . import formats, names
from .contents import Entries
from .saver import Saver

if TYPE_CHECKING:
    from ..folder.workspace import Workspace

PARTIAL = ".partial"


def at_the_end(workspace: Workspace, saver: Saver | None, found: Entries, *, succeeded: bool) -> Entries:
    whole = saver.entries if saver else {}
    changed = _changed(found, whole)
    if succeeded:  # its last files are as it meant them, unless they show otherwise
        torn = {path for path in changed if path in whole and _is_torn(workspace, path)}
        unfinished: set[str] = set()
    else:
        torn = {path for path in changed if names.is_model(path) and _is_torn(workspace, path)}
        torn |= saver.torn() & found.keys() if saver else set()
        unfinished = saver.unfinished() if saver and saver.verdict else set()
    for path in sorted(torn)[:5]:
        outcome = "its last whole version" if path in whole else f"it as `{_marked(path, whole)}`"
        workspace.member.note(f"`{path}` was not written to its end, so the outputs have {outcome}")
    mended = _mended(found, whole, torn, unfinished)
    mended.update({_marked(path, whole): found[path] for path in found.keys() - mended.keys()})
    return mended


def _marked(path: str, whole: Entries) -> str:
    folder = _new_step_folder(path, whole)
    return folder + PARTIAL + path[len(folder) :] if folder else path + PARTIAL


def _new_step_folder(path: str, whole: Entries) -> str | None:
    folder = names.step_folder(path)
    is_of_a_save = folder and not os.path.basename(folder).isdigit()  # a bare number may as well be a seed
    return folder if is_of_a_save and not any(each.startswith(f"{folder}/") for each in whole) else None


def meanwhile(workspace: Workspace, found: Entries) -> Entries:
    """Of a command that runs: while one saved model is being written, all are as the last checkpoint has them."""
    facts, whole = workspace.member.record.facts, workspace.restored.own
    models = list(filter(names.is_model, _changed(found, whole)))
    opened = processes.open_for_writing(processes.family(facts["token"], None)) if models else {}

    def is_unsteady(path: str) -> bool:
        full = os.path.realpath(f"{workspace.root}/{path}")
        if full in opened or formats.is_whole(full) is False:
            return True
        return not os.path.exists(full) or os.stat(full).st_mtime_ns != found[path].mtime_ns  # since it was read

    torn = set(filter(is_unsteady, models))
    return _mended(found, whole, torn, {*models, *filter(names.is_model, whole)} if torn else ())


def _changed(found: Entries, whole: Entries) -> list[str]:
    return [path for path, entry in found.items() if entry.kind == FILE and whole.get(path) != entry]


def _is_torn(workspace: Workspace, path: str) -> bool:
    return formats.is_whole(f"{workspace.root}/{path}") is False


def _mended(found: Entries, whole: Entries, torn: set[str], unfinished: Collection[str]) -> Entries:
    """A new file that is whole stays even if its save is not, unless it is a piece of a step's folder."""
    mended = dict(found)
    for path in {*torn, *unfinished}:
        if path in whole:
            mended[path] = whole[path]
        elif path in torn or _new_step_folder(path, whole):
            mended.pop(path, None)
    return mended
