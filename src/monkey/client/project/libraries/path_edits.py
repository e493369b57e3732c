"""Finds the modules that a project imports from folders that its own code puts on the search path."""

import os
import re
from collections.abc import Callable, Iterable
from itertools import accumulate, islice

from monkey.agent.folder.libraries import read_text
from monkey.agent.storage.listing import Listing, Stamp, stamp_of, stamps
from monkey.client.project.caches import Cache
from monkey.client.project.ignored import files_below
from monkey.common.home import Home
from monkey.spec.job.libraries import Search

_IMPORT = r"""(?m)(?:^|;)[ \t]*(?:from +(\w[\w.]*) +)?import +(\([^)]*|[\w.,* ]+)|import_module\(["']([\w.]+)"""
_MOST_FILES = 5000  # of a package, which may hold data


def imported(home: Home, root: str, code: Listing, search: Search, is_outside: Callable[[str], bool]) -> list[str]:
    """The packages and modules in those folders, by their full paths, and those that they import in turn.

    Only what is imported counts, since such a folder is often `..`, which holds much else.
    """
    cwd = os.path.normpath(f"{root}/{search.workdir}")
    edits = _Facts(home, f"path edits {root} {cwd}", _edits_in)
    kinds = (".py", ".ipynb") if "ipynb" in search.words else ".py"  # Most notebooks are no part of any job.
    sources = {f"{root}/{path}": stamp for path, stamp in stamps(code) if path.endswith(kinds)}
    folders, names = {os.path.join(root, each) for each in search.guesses}, {*filter(str.isidentifier, search.words)}
    found: list[str] = []
    imports = None
    while True:
        for path, stamp in sources.items():
            for edit in edits.of(path, stamp):
                # A relative one is from the current folder, which for a script that is not run here may be its own.
                folders.add(own := os.path.join(os.path.dirname(path), edit))
                is_run = path.endswith(".ipynb") or not set(search.words).isdisjoint(path.removeprefix(root).split("/"))
                if is_run or not os.path.isdir(own):
                    folders.add(os.path.join(cwd, edit))
        if not (sources and (folders := set(filter(is_outside, map(os.path.realpath, folders))))):
            break
        imports = imports or _Facts(home, f"imports {root}", _imports_in)
        names.update(name for path, stamp in sources.items() for name in imports.of(path, stamp))
        new = {module for folder in folders for module in _modules_in(folder, names)} - {*found}
        found += sorted(new)
        sources = {path: stamp_of(os.stat(path)) for module in new - {root} for path in _sources_of(module)}
    for facts in filter(None, [edits, imports]):
        facts.remember()
    return found


class _Facts:
    """What a function says of each source file, which is read again only once it has changed."""

    def __init__(self, home: Home, key: str, learn: Callable[[str], list[str]]) -> None:
        self._cache, self._learn = Cache(home, f"1 {key}"), learn
        self._before: dict[str, list[str]] = self._cache.load()
        self._now: dict[str, list[str]] = {}

    def of(self, path: str, stamp: Stamp) -> list[str]:
        key = f"{path}{hash(stamp)}"
        self._now[key] = facts = self._before[key] if key in self._before else self._learn(path)
        return facts

    def remember(self) -> None:
        if self._now.keys() != self._before.keys():
            self._cache.save(self._now)


def _edits_in(path: str) -> list[str]:
    if "sys.path" not in (source := _source_of(path)) and "addsitedir" not in source:
        return []
    from monkey.client.project.libraries.path_expressions import added_folders

    added = added_folders(source, path)
    # nbconvert runs a notebook in its own folder, so what `abspath` made of the current one is tried from there too.
    return [*added, *map(os.path.relpath, filter(None, added))] if path.endswith(".ipynb") else added


def _source_of(path: str) -> str:
    if not path.endswith(".ipynb"):
        return read_text(path)
    from monkey.client.project.libraries.path_expressions import notebook_source

    return notebook_source(path)


def _imports_in(path: str) -> list[str]:
    """Dotted names. `from a import b` gives `a.b`, since b may be a module."""
    found = set()
    for package, listed, quoted in re.findall(_IMPORT, _source_of(path)):
        found |= {f"{package}.{name}".strip(".") for name in re.findall(r"[\w.*]+", listed or quoted)}
    return sorted(found)


def _modules_in(folder: str, names: Iterable[str]) -> Iterable[str]:
    """A folder with no __init__.py counts only if a module in it is imported: ../datasets is seldom a package."""
    entries = {entry.partition(".")[0]: entry for entry in sorted(os.listdir(folder)) if entry.endswith((".py", ".so"))}
    for name in names:
        top, *rest = name.split(".")
        ways = accumulate([f"{folder}/{top}", *rest], os.path.join) if os.path.isdir(f"{folder}/{top}") else ()
        if top in entries:
            yield f"{folder}/{entries[top]}"
        if any(os.path.exists(way + end) for way in ways for end in ("/__init__.py", ".py")):
            yield f"{folder}/{top}"


def _sources_of(module: str) -> list[str]:
    paths = [entry.path for entry in islice(files_below(module), _MOST_FILES)] or [module]
    return [path for path in paths if path.endswith(".py") and os.path.isfile(path)]
