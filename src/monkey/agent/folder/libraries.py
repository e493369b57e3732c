"""A job's copies of the local code that it imports from outside its project, and the paths that lead to them."""

from __future__ import annotations

import codecs
import contextlib
import functools
import math
import os
import time
from typing import TYPE_CHECKING, Iterable

from .. import files
from ..storage.listing import Listing, insert, list_folder, stamps

if TYPE_CHECKING:
    from ..site.member import Member
    from ..site.order import Order

FOLDER = "libraries"
LINK_TREE = "__editable__."  # how the name begins of the folder that setuptools' strict mode fills with links
# These names in a job's folder are Monkey's.
_RESERVED = {FOLDER, "project", "control", "home", "setup", "variables"}
# Most batch scripts begin by going to the project's full path, which is live. Bash imports this as a function.
_CD = """() {
  { local - && set +x; } 2>/dev/null
  local top="${1-}" rest each
  while [ "${top#/}" != "$top" ] && [ "$top" != "${MONKEY_ORIGIN-}" ] && ! [ "$top" -ef "${MONKEY_ORIGIN-}" ]; do
    top=${top%/*}
  done
  if [ "${top#/}" != "$top" ]; then
    rest=${1#"$top"}; each=/${rest#/}
    while [ -n "$each" ]; do case ":${MONKEY_NOT_SENT-}:" in *":$each:"*) break;; esac; each=${each%/*}; done
    if [ -z "$each" ] && [ -d "$MONKEY_PROJECT/$rest" ]; then set -- "$MONKEY_PROJECT/$rest"; fi
  fi
  command cd "$@"
}"""
_PROGRAMS = (".py", ".sh", ".bash", ".sbatch", ".slurm", ".R", ".jl", ".ipynb", ".yaml", ".yml", ".toml", ".gin")
_resolved = functools.lru_cache(None)(os.path.realpath)  # a runner outlives only jobs that take a moment


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def is_program(path: str) -> bool:
    """Whether it is code or settings, as far as its name and mode tell."""
    return path.endswith(_PROGRAMS) or ("." not in os.path.basename(path) and _is_executable(path))


def _is_executable(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def not_sent(order: Order) -> list[str]:
    """The project's ignored data that the job lacks, each with a slash before it. A full path still leads to these."""
    return [f"/{path}" for path, kind in order.left_out.items() if kind in ("data", "ignored")]


def around(project: str, order: Order, library: str) -> str:
    """Where the library is, if the project is at another path."""
    return os.path.normpath(f"{project}/{os.path.relpath(library, order.origin)}")


def decode(data: bytes) -> str:
    if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):  # PowerShell's `pip freeze >`
        return data.decode("utf-16", errors="replace")
    return data.decode("utf-8-sig", errors="surrogateescape")


def read_text(path: str) -> str:
    """Empty if it is not a file that can be read."""
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return decode(file.read(16 << 20))
    return ""


class Copies:
    """For each folder that an import path may lead into, the job's own copy that stands for it."""

    def __init__(self, member: Member) -> None:
        self.member = member
        self.order = order = member.order
        self.folder = f"{member.scratch}/{FOLDER}"
        self.libraries = {path: f"{self.folder}/{name}" for path, name in _names(order).items()}
        # A copy stands for itself, also where the site is within a library.
        self.places = {member.project: member.project, self.folder: self.folder}
        self.builds: list[str] = []  # those places where a build may have left modules that it made
        self._began_at = time.time()
        self._stand_for(member.project)
        if order.origin:
            self.places.update({order.origin: member.project, **self.libraries})

    def _stand_for(self, project: str) -> None:
        """Let the copies stand for the libraries where they would lie around another project folder."""
        self.places.update({around(project, self.order, path): copy for path, copy in self.libraries.items()})

    def add_build(self, project: str) -> None:
        """An environment was built from a copy of the code at this path."""
        built = {around(project, self.order, path): self.libraries[path] for path in self.order.libraries}
        self.places.update({**built, project: self.member.project})
        self.builds += [project, *built]

    def variables(self) -> dict[str, str]:
        """For the hook in the job's Python. Each folder is on a line, with its copy on the next."""
        order, places = self.order, "\n".join(path for pair in self.places.items() for path in pair)
        # An image may be built after the submit, so in one only the mounts hold files that the user edits.
        editable = map(os.path.expanduser, order.mounts.values()) if order.env_type == "docker" else ["/"]
        return {
            "MONKEY_SOURCES": places,
            "MONKEY_BUILDS": "\n".join(self.builds),
            "MONKEY_ORIGIN": self.order.origin if self.order.has_project else "",
            "MONKEY_NOT_SENT": ":".join(not_sent(self.order)[:200]),  # A variable's size is limited.
            "MONKEY_SITE": self.member.site.path,
            "MONKEY_SUBMITTED_AT": str(self.order.submitted_at or ""),
            # What changes from here on may be the job's own work.
            "MONKEY_BEGAN_AT": str(self._began_at if order.before or order.setup else time.time()),
            "MONKEY_EDITABLE": "\n".join(editable),
        }

    def for_shells(self) -> dict[str, str]:
        """What makes `cd` enter the job's copy."""
        functions = {"BASH_FUNC_cd%%": _CD, "BASH_FUNC_pushd%%": _CD.replace("command cd", "command pushd")}
        return {**functions, "MONKEY_CD": f"cd {_CD}"} if self.order.has_project else {}

    def of(self, path: str) -> str:
        """The job's copy of it, if it has one."""
        real = _resolved(path) if os.path.isabs(path) else path
        source = max((each for each in self.places if is_within(real, each)), key=len, default=None)
        moved = self.places[source] + real[len(source) :] if source else path
        return moved if source and os.path.exists(moved) and os.path.realpath(moved) != real else path

    def lay_out(self, *, is_at_origin: bool) -> None:
        """At the origin, what was not frozen, such as a package's data, is still reached through links."""
        from ..storage.layout import lay_out  # The client imports this module at every submit.

        order, member = self.order, self.member
        for path, copy in self.libraries.items():
            for digest in _snapshots(order, path):
                lay_out(member.site.store, digest, copy)
            if is_within(order.origin, path):
                _link(copy, os.path.relpath(order.origin, path), member.project)
            self._link_beside_project(path, copy)
            if is_at_origin:
                _link_the_rest(path, copy, {os.path.normpath(f"{order.origin}/{each}") for each in order.left_out})

    def _link_beside_project(self, path: str, copy: str) -> None:
        """So that ../common is what it is in the terminal, as far up as the job has folders of its own."""
        origin, member = self.order.origin, self.member
        if is_within(origin, path) and path != origin:
            for name in os.listdir(copy):
                self._link_beside_project(os.path.join(path, name), f"{copy}/{name}")
        elif not is_within(os.path.dirname(path), origin):
            way = os.path.relpath(path, os.path.dirname(origin))  # for the project itself, its own name
            place = os.path.relpath(f"{os.path.dirname(member.project)}/{way}", member.scratch)
            if place.split("/")[0] not in ("..", *_RESERVED):
                _link(member.scratch, place, copy)

    def copy_link_trees(self, sites: Iterable[str]) -> None:
        """Make each strict editable install again, with links that lead to the job's copies."""
        for site in sites:
            for name in files.names_in(site):
                tree = read_text(f"{site}/{name}").strip() if name.startswith(LINK_TREE) else ""
                if name.endswith(".pth") and os.path.basename(tree).startswith(LINK_TREE) and os.path.isdir(tree):
                    copy = f"{self.folder}/{os.path.basename(tree)}"
                    for path, _ in stamps(list_folder(tree)):
                        _link(copy, path, self.of(os.path.realpath(f"{tree}/{path}")))
                    self.places[os.path.realpath(tree)] = copy


def list_written(member: Member) -> Listing:
    """The files that the job has made or changed in its libraries, from their common folder."""
    from ..storage import trees

    written: Listing = {}
    started_ns = (member.record.facts.get("started_at", math.inf) - 1) * 1e9  # code is laid out with an earlier time
    for library, name in _names(member.order).items():
        copy = f"{member.scratch}/{FOLDER}/{name}"
        if os.path.isdir(copy):
            store = member.site.store
            frozen = {path for digest in _snapshots(member.order, library) for path, _ in trees.walk(store, digest)}
            found = list_folder(copy, lambda _, entry: entry.is_symlink() or entry.name == "__pycache__")
            for path, stamp in stamps(found):
                if path not in frozen or stamp[2] >= started_ns:
                    insert(written, f"{name}/{path}", stamp)
    return written


def _snapshots(order: Order, path: str) -> list[str]:
    return [each[path] for each in (order.libraries, order.local_libraries) if path in each]


def _names(order: Order) -> dict[str, str]:
    """Each library's name in the job's folder, outer ones first."""
    names: dict[str, str] = {}
    for path in sorted({*order.libraries, *order.local_libraries}):
        name = os.path.basename(os.path.normpath(f"/{path}")) or "root"
        while name in names.values():
            name += "+"
        names[path] = name
    return names


def _link(root: str, path: str, target: str) -> None:
    """Unless something is there already, or the way there leads through a link."""
    link = f"{root}/{path}"
    if os.path.realpath(link) == f"{os.path.realpath(root)}/{path}" and not os.path.lexists(link):
        os.makedirs(os.path.dirname(link), exist_ok=True)
        os.symlink(target, link)


def _link_the_rest(original: str, copy: str, left_out: set[str]) -> None:
    """Of modules, only those that were `left_out`: one that was written after the submit is no part of the job."""
    with contextlib.suppress(OSError):
        for name in os.listdir(original):
            path = f"{copy}/{name}"
            if os.path.isdir(path) and not os.path.islink(path):
                if os.listdir(path):
                    if name != ".git":
                        _link_the_rest(f"{original}/{name}", path, left_out)
                    continue
                os.rmdir(path)
            is_new_module = name.endswith(".py") and f"{original}/{name}" not in left_out
            if not (os.path.lexists(path) or is_new_module or name == "__pycache__"):
                os.symlink(f"{original}/{name}", path)
