"""Copying a home's files while they change. What the target already has is left alone."""

import contextlib
import os
import shutil
from collections.abc import Iterable

from monkey.agent import files
from monkey.agent.storage import manifest, trees
from monkey.agent.storage.store import Store

_SNAPSHOTS_TO_A_SYNC = 1000


def copy_snapshots(source: Store, target: Store, roots: Iterable[str]) -> list[str]:
    """Checks each object against its name. Returns the snapshots that `source` does not have whole."""
    damaged = []
    with target.writer() as writer:
        for number, root in enumerate(roots, 1):
            try:
                trees.add_from(source, writer, root)
            except (FileNotFoundError, manifest.BadManifest):
                damaged.append(root)
            if number % _SNAPSHOTS_TO_A_SYNC == 0:
                writer.commit()
    return damaged


def copy_files(source: str, target: str) -> list[str]:
    """A file, a link or a folder, of which any part may grow or vanish meanwhile. Returns the copies' paths."""
    with contextlib.suppress(FileNotFoundError):
        if os.path.isdir(source) and not os.path.islink(source):
            names = [name for name in os.listdir(source) if not name.endswith(".tmp")]
            return [path for name in names for path in copy_files(f"{source}/{name}", f"{target}/{name}")]
        if not (os.path.isfile(source) or os.path.islink(source)):
            return []
        if _stamp(source) != _stamp(target):
            found = os.lstat(source)
            os.makedirs(os.path.dirname(target), exist_ok=True)
            draft = f"{os.path.dirname(target)}/.draft.tmp"
            files.remove(draft)
            shutil.copyfile(source, draft, follow_symlinks=False)
            if not os.path.islink(draft):
                os.chmod(draft, found.st_mode & 0o700)
            os.utime(draft, ns=(found.st_atime_ns, found.st_mtime_ns), follow_symlinks=False)
            os.replace(draft, target)
        return [target]
    return []


def _stamp(path: str) -> tuple[int, int] | None:
    found = os.lstat(path) if os.path.lexists(path) else None
    return found and (found.st_size, found.st_mtime_ns)
