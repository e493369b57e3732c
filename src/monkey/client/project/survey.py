"""What is in a dataset right now, in a few bytes for each file, since it may have millions."""

import contextlib
import os
import stat
from array import array
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from monkey.agent.storage import manifest
from monkey.agent.storage.listing import Stamp, stamp_names, stamp_of
from monkey.agent.storage.snapshot import link_target
from monkey.common.errors import UsageError

Folder = dict[str, "Part"]  # by `manifest.part_of`, or under "" if it is not split
UNSETTLED = -1  # a mark that no stamp has, since no hash is -1


@dataclass(slots=True)
class Part:
    """What goes into one manifest: a folder, or a share of a huge one."""

    key: str  # its place in the dataset
    path: str  # of its folder on this machine
    names: str  # of its files, joined by slashes
    marks: bytes  # a hash of the stamp of each, in that order
    links: dict[str, str]
    folders: dict[str, Folder]


def pack_marks(marks: dict[str, int]) -> tuple[str, bytes]:
    return "/".join(marks), array("q", marks.values()).tobytes()


def unpack_marks(names: str, marks: bytes) -> dict[str, int]:
    return dict(zip(names.split("/"), array("q", marks), strict=False))


@dataclass
class Survey:
    """Walks a dataset and stamps its files."""

    found: Callable[[Part, dict[str, Stamp]], None]  # hears of each part after all those below it

    def of(self, source: str) -> Folder:
        """A folder, or a file as if it were alone in its own."""
        parent, name = os.path.split(source)
        if os.path.isdir(source):
            return self._folder(source, f"{name}/", (source,))
        return {"": self._part(parent, "", "", [name], (parent,))}

    def _folder(self, path: str, place: str, roots: tuple[str, ...]) -> Folder:
        """`roots` are the dataset itself, and the folders that links have led to on the way here."""
        manifest.check_depth(place)
        shares = _shares(os.listdir(path))
        return {share: self._part(path, place, share, shares.pop(share), roots) for share in list(shares)}

    def _part(self, path: str, place: str, share: str, names: list[str], roots: tuple[str, ...]) -> Part:
        files = stamp_names(path, names)
        links, folders = {}, {}
        for name in [name for name, stamp in files.items() if not stat.S_ISREG(stamp[0])]:
            mode, full = files.pop(name)[0], f"{path}/{name}"
            with contextlib.suppress(FileNotFoundError):
                real = _way_out(full, roots) if stat.S_ISLNK(mode) else None
                if stat.S_ISDIR(mode):
                    folders[name] = self._folder(full, f"{place}{name}/", roots)
                elif real and os.path.isdir(real):
                    folders[name] = self._folder(real, f"{place}{name}/", (*roots, real))
                elif real and os.path.isfile(real):
                    files[name] = stamp_of(os.stat(real))
                elif stat.S_ISLNK(mode):
                    links[name] = link_target(roots[-1], full)
        marks = array("q", map(hash, files.values())).tobytes()
        part = Part(place + share, path, "/".join(files), marks, links, folders)
        self.found(part, files)
        return part


def _shares(names: list[str]) -> dict[str, list[str]]:
    if len(names) <= manifest.MOST_UNSPLIT:
        return {"": names}
    shares = defaultdict(list)
    for name in names:
        shares[manifest.part_of(name)].append(name)
    return shares


def _way_out(link: str, roots: tuple[str, ...]) -> str | None:
    """What a link leads to, if it would not resolve on another machine."""
    inside = os.path.dirname(link.removeprefix(roots[-1]).lstrip("/"))
    if os.path.normpath(os.path.join(inside, os.readlink(link))).split("/")[0] not in ("", ".."):
        return None
    real = os.path.realpath(link)
    if any(f"{root}/".startswith(f"{real}/") for root in roots):
        raise UsageError(f"The link {link} leads back to a folder that holds it. Remove it from the data.")
    return real
