"""What kind of thing a path that git ignores is, which decides whether a job gets it."""
# ruff: noqa: SIM905

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal

from monkey.agent.folder.output_names import is_for_outputs, words_in
from monkey.client.project.keys import is_dotenv

Kind = Literal["cache", "output", "build", "settings", "data"]

_CACHES = set("node_modules build dist htmlcov cache Thumbs.db tags coverage.xml _build target".split())
_LITTER = (".pyc", ".swp", "~", ".bak", ".orig", ".o", ".tmp", ".aux", ".lock", ".pid", ".code-workspace", ".iml")
_OF_ONE_SAVE = set("checkpoint ckpt step epoch iter version best last latest final model run offline".split())
_SETTINGS = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin", ".py", ".sh", ".properties", ".json")
_PROGRAMS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
PLACEHOLDERS = {".gitkeep", ".keep", ".gitignore", "README", "README.md"}
LARGEST_SETTINGS = 64 << 10
MOST_SETTINGS = 50
_LARGE_BYTES, _LARGE_FILES = 32 << 20, 1000


def kind_of(root: str, path: str, ignored_above: Iterable[str] = ()) -> Kind:
    """`ignored_above` are ignored folders whose parts are judged one by one. A folder with code in it tells nothing."""
    full, (*parents, name) = f"{root}/{path}", path.split("/")
    above = [os.path.basename(folder) for folder in ignored_above if path.startswith(f"{folder}/")]
    if _is_built(name):
        return "build"
    if os.path.isdir(full):
        is_among_settings = any(folder.startswith(("conf", "cfg")) for folder in parents)
        return _kind_of_folder(full, name, not is_among_settings and any(map(is_for_outputs, [*above, name])))
    kind = _kind_of_file(full, name)
    return "output" if kind in ("data", "settings") and any(map(is_for_outputs, above)) else kind


def _kind_of_file(full: str, name: str) -> Kind:
    try:
        found = os.stat(full)
    except OSError:
        return "cache"  # a link that leads nowhere
    if _is_built(name) or (stat.S_ISREG(found.st_mode) and found.st_mode & 0o100 and _is_program(full)):
        return "build"
    if name.endswith((".log", ".out", ".err")) or name.startswith("events.out.tfevents"):
        return "output"
    if _is_settings(name, found):
        return "settings"
    is_litter = name in _CACHES or name.startswith(".") or name.endswith(_LITTER) or not stat.S_ISREG(found.st_mode)
    return "cache" if is_litter else "build" if name.endswith(".py") else "data"


def _kind_of_folder(full: str, name: str, is_named_for_outputs: bool) -> Kind:
    if name in _CACHES or name.startswith(".") or os.path.exists(f"{full}/CACHEDIR.TAG"):
        return "cache"
    if is_named_for_outputs:
        return "output"
    kinds = set()
    for count, entry in enumerate(files_below(full)):
        kinds.add("cache" if entry.name in PLACEHOLDERS else _kind_of_file(entry.path, entry.name))
        if "data" in kinds or count > MOST_SETTINGS:
            return "data"
    return "build" if "build" in kinds else "settings" if "settings" in kinds else "output"


def _is_built(name: str) -> bool:
    is_version = name.endswith(".py") and name[:-3].strip("_") == "version"
    return is_version or ".so." in name or name.endswith((".so", ".dylib", ".egg-info", "_pb2.py", "_pb2_grpc.py"))


def _is_settings(name: str, found: os.stat_result) -> bool:
    return (
        (name.endswith(_SETTINGS) or is_dotenv(name))
        and stat.S_ISREG(found.st_mode)
        and found.st_size <= LARGEST_SETTINGS
    )


def _is_program(full: str) -> bool:
    with contextlib.suppress(OSError), open(full, "rb") as file:
        return file.read(4) in _PROGRAMS
    return False


def files_below(folder: str) -> Iterator[os.DirEntry[str]]:
    """Lazily, so that a caller can stop as soon as it knows enough."""
    pending = [folder]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield entry
                elif entry.name not in ("__pycache__", ".git", "CMakeFiles"):
                    pending.append(entry.path)


def settings_in(root: str, path: str) -> list[str]:
    """The files of a path whose kind is `settings`."""
    if not os.path.isdir(f"{root}/{path}"):
        return [path]
    found = (each for each in files_below(f"{root}/{path}") if _kind_of_file(each.path, each.name) == "settings")
    return [os.path.relpath(each.path, root) for each in found]


def built_in(root: str, path: str) -> list[str]:
    """The programs and libraries in a `build` folder, the rest of which is a cache."""
    entries = islice(files_below(f"{root}/{path}"), _LARGE_FILES) if os.path.basename(path) == "build" else ()
    found = (each for each in entries if not each.name.endswith((".py", ".o")))
    return [os.path.relpath(each.path, root) for each in found if _kind_of_file(each.path, each.name) == "build"]


def is_dataset(full: str) -> bool:
    """Whether it is too large to copy for each job, or has links that only a dataset's snapshot follows."""
    if not os.path.isdir(full):
        return os.stat(full).st_size > _LARGE_BYTES
    size, top = 0, f"{os.path.realpath(full)}/"
    for count, entry in enumerate(files_below(full)):
        if count >= _LARGE_FILES or (size := size + entry.stat(follow_symlinks=False).st_size) > _LARGE_BYTES:
            return True
        if entry.is_symlink() and not os.path.realpath(entry.path).startswith(top):
            return True
    return False


def lasting_folders(root: str, path: str, kind: str, depth: int = 3) -> list[str]:
    """An ignored folder, and those in it that a script may count on.

    An empty `checkpoint-5` would be resumed from, and an empty `data/mnist` would be taken for downloaded.
    """
    found = [path]
    for name in _folders_in(f"{root}/{path}") if depth else ():
        is_a_save = name[0].isdigit() or (words_in(name) & _OF_ONE_SAVE and not name.endswith("s"))
        is_expected = kind == "output" or is_for_outputs(name) or not os.listdir(f"{root}/{path}/{name}")
        if is_expected and not is_a_save:
            found += lasting_folders(root, f"{path}/{name}", kind, depth - 1)
    return found


def output_folders_beside(root: str) -> list[str]:
    """Such as `../results`, into which a script may save without making it."""
    return [
        f"../{name}"
        for name in _folders_in(os.path.dirname(root))
        if is_for_outputs(name) and not root.endswith(f"/{name}")
    ]


def _folders_in(folder: str) -> list[str]:
    """Only the first few, since every submit waits for this."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        found = (
            each.name for each in islice(entries, 100) if each.name[0] != "." and each.is_dir(follow_symlinks=False)
        )
        return sorted(found)
    return []
