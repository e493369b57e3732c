"""What differs between two jobs."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from monkey.agent.storage.manifest import EMPTY, FILE, FOLDER, Entry
from monkey.agent.storage.store import Store
from monkey.spec.job.submission import JobSpec
from monkey.spec.views.jobs import FullJobView
from monkey.spec.views.results import Difference, Pairs

_LARGEST_TEXT = 1 << 20
_SETTINGS = (
    "workdir",
    "environment",
    "use_env",
    "sbatch",
    "setup",
    "before",
    "persist",
    "no_persist",
    "resume",
    "start_from",
    "secrets",
    "timeout",
)

Change = tuple[str, Entry | None, Entry | None]


def between(store: Store, jobs: Sequence[FullJobView], specs: Sequence[JobSpec]) -> Difference:
    """Given the two jobs, and the specs that they ran with."""
    (a, b), (spec_a, spec_b) = jobs, specs
    code = list(_changes(store, a["snapshot"], b["snapshot"]))
    first, second = map(_libraries, specs)
    for path in {**first, **second}:
        code += _changes(store, first.get(path, EMPTY), second.get(path, EMPTY), f"{path}/")
    ran = [job["ran_with"] for job in jobs]
    # A job that started no Python recorded no packages, which is not the same as having none.
    packages = [each.get("packages") for each in ran]
    return {
        "jobs": [a["id"], b["id"]],
        "command": [a["command"], b["command"]] if a["command"] != b["command"] else [],
        "params": _pairs(a["params"], b["params"]),
        "settings": _pairs(*map(_settings, jobs, specs)),
        "env": _pairs(spec_a.env, spec_b.env),
        "files": {path: _verb(old, new) for path, old, new in code},
        "code": "".join(line for change in code for line in _unified(store, *change)),
        "data": _data(store, spec_a, spec_b),
        "packages": _pairs(packages[0], packages[1]) if packages[0] is not None and packages[1] is not None else {},
        "runtime": _pairs(
            *({**each.get("hardware", {}), **{k: each.get(k) for k in ("python", "image")}} for each in ran)
        ),
    }


def _libraries(spec: JobSpec) -> dict[str, str]:
    """By their paths from the project."""
    found = {**spec.libraries.local, **spec.libraries.sent}
    return {os.path.relpath(path, spec.origin): snapshot for path, snapshot in found.items()}


def _settings(job: FullJobView, spec: JobSpec) -> dict[str, object]:
    plain = asdict(spec)
    return {"commit": job["commit"], **job["resources"], **{key: plain[key] for key in _SETTINGS}}


def _pairs(a: Mapping[str, object], b: Mapping[str, object]) -> Pairs:
    return {key: [a.get(key), b.get(key)] for key in {**a, **b} if a.get(key) != b.get(key)}


def _verb(old: Entry | None, new: Entry | None) -> str:
    return "added" if not old else "removed" if not new else "changed"


def _data(store: Store, a: JobSpec, b: JobSpec) -> dict[str, str]:
    changed = {}
    for path in {**a.data, **b.data}:
        folder = path.rpartition("/")[0] + "/" * ("/" in path)
        for name, old, new in _changes(store, a.data.get(path, EMPTY), b.data.get(path, EMPTY), folder):
            changed[name] = _verb(old, new)
    for name, old, new in _changes(store, a.seed or EMPTY, b.seed or EMPTY):
        changed[name] = _verb(old, new)
    plain_a, plain_b = asdict(a), asdict(b)
    for kind in ("downloads", "mounts", "outputs"):
        changed |= {
            path: f"from {old or 'nowhere'}, then {new or 'nowhere'}"
            for path, (old, new) in _pairs(plain_a[kind], plain_b[kind]).items()
        }
    return changed


def _changes(store: Store, first: str, second: str, prefix: str = "") -> Iterator[Change]:
    """The files and links that differ. Folders that are the same are never opened."""
    before, after = (store.tree(first), store.tree(second)) if first != second else ({}, {})
    for name in sorted({*before, *after}):
        both = before.get(name), after.get(name)
        old, new = (entry if entry and entry.kind != FOLDER else None for entry in both)
        if (old and old[:4]) != (new and new[:4]):  # all but the time
            yield prefix + name, old, new
        below = [entry.ref if entry and entry.kind == FOLDER else EMPTY for entry in both]
        yield from _changes(store, below[0], below[1], f"{prefix}{name}/")


def _unified(store: Store, path: str, old: Entry | None, new: Entry | None) -> Iterator[str]:
    """As git writes it, so that `git apply` takes it."""
    if old and new and old.kind != new.kind:
        yield from (*_unified(store, path, old, None), *_unified(store, path, None, new))
        return
    before, after = ([], []) if old and new and old.ref == new.ref else (_lines(store, old), _lines(store, new))
    if before is None or after is None:  # with a header, git would refuse the whole patch
        yield f"Not shown, as it is binary or large: {_quoted(path)} ({_verb(old, new)})\n"
        return
    a, b = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    yield f"diff --git {a} {b}\n"
    modes = [
        entry and ("120000" if entry.kind != FILE else "100755" if entry.mode & 0o100 else "100644")
        for entry in (old, new)
    ]
    if not (old and new):
        yield f"new file mode {modes[1]}\n" if new else f"deleted file mode {modes[0]}\n"
    elif modes[0] != modes[1]:
        yield f"old mode {modes[0]}\nnew mode {modes[1]}\n"
    for line in difflib.unified_diff(before, after, a if old else "/dev/null", b if new else "/dev/null"):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _quoted(name: str) -> str:
    escaped = re.sub(r'[\x00-\x1f"\\]', lambda match: f"\\{ord(match[0]):03o}", name)
    return name if escaped == name else f'"{escaped}"'


def _lines(store: Store, entry: Entry | None) -> list[str] | None:
    """None for what is not text, or too much of it."""
    if not entry or entry.kind != FILE:
        return [entry.ref] if entry else []
    if entry.size > _LARGEST_TEXT:
        return None
    with open(store.blob_path(entry.ref), encoding="utf-8", errors="surrogateescape", newline="\n") as file:
        lines = file.readlines()
    return None if any("\0" in line for line in lines) else lines
