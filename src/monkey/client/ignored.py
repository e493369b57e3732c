"""What kind of thing a path that git ignores is, which decides whether a job gets it."""

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import Literal

from monkey.client.keys import is_dotenv

Kind = Literal["cache", "output", "build", "settings", "data"]

_CACHES = {"node_modules", "build", "dist", "htmlcov", "cache", "Thumbs.db", "tags", "coverage.xml", "_build", "target"}
_LITTER = (".pyc", ".swp", "~", ".bak", ".orig", ".o", ".tmp", ".aux", ".lock", ".pid", ".code-workspace", ".iml")
_OUTPUT_WORDS = {
    "out",
    "output",
    "run",
    "log",
    "result",
    "checkpoint",
    "ckpt",
    "figure",
    "fig",
    "plot",
    "artifact",
    "tmp",
}
_OUTPUT_NAMES = {"wandb", "mlruns", "mlartifacts", "multirun", "tensorboard", "tb", "save", "saves", "saved", "temp"}
_OUTPUT_NAMES |= {
    "saved_model",
    "saved_models",
    "work_dirs",
    "exp",
    "exps",
    "experiments",
    "catboost_info",
    "snapshots",
}
_WORD_BREAKS = str.maketrans(dict.fromkeys("-_.0123456789", " "))
_PARTS = {"train", "val", "test", "eval", "models", "images", "samples", "metrics", "predictions"}
_SETTINGS = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin", ".py", ".sh", ".properties", ".json")
_PROGRAMS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
PLACEHOLDERS = {".gitkeep", ".keep", ".gitignore", "README", "README.md"}
LARGEST_SETTINGS = 64 << 10
MOST_SETTINGS = 50
_LARGE_BYTES, _LARGE_FILES = 32 << 20, 1000


def kind_of(root: str, path: str) -> Kind:
    full, (*above, name) = f"{root}/{path}", path.split("/")
    if _is_built(name):
        return "build"
    if os.path.isdir(full):
        return _kind_of_folder(full, above, name)
    kind = _kind_of_file(full, name)
    return "output" if kind in ("data", "settings") and any(map(_is_for_outputs, above)) else kind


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


def _kind_of_folder(full: str, above: list[str], name: str) -> Kind:
    if name in _CACHES or name.startswith(".") or os.path.exists(f"{full}/CACHEDIR.TAG"):
        return "cache"
    if any(map(_is_for_outputs, [*above, name])):
        return "output"
    kinds = set()
    for count, entry in enumerate(files_below(full)):
        kinds.add("cache" if entry.name in PLACEHOLDERS else _kind_of_file(entry.path, entry.name))
        if "data" in kinds or count > MOST_SETTINGS:
            return "data"
    return "build" if "build" in kinds else "settings" if "settings" in kinds else "output"


def _is_for_outputs(name: str) -> bool:
    words = name.lower().translate(_WORD_BREAKS).split()
    return name.lower() in _OUTPUT_NAMES or any(word.removesuffix("s") in _OUTPUT_WORDS for word in words)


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
                elif entry.name not in ("__pycache__", ".git"):
                    pending.append(entry.path)


def is_large(full: str) -> bool:
    if not os.path.isdir(full):
        return os.stat(full).st_size > _LARGE_BYTES
    size = 0
    for count, entry in enumerate(files_below(full)):
        if count >= _LARGE_FILES or (size := size + entry.stat(follow_symlinks=False).st_size) > _LARGE_BYTES:
            return True
    return False


def lasting_folders(root: str, path: str) -> list[str]:
    """An ignored folder, and those in it that a script may count on; not one run's own, such as `checkpoint-5`."""
    found = [path]
    with contextlib.suppress(OSError), os.scandir(f"{root}/{path}") as entries:
        for _, entry in zip(range(100), entries, strict=False):
            is_plain = (
                entry.is_dir(follow_symlinks=False) and entry.name[0] != "." and not any(map(str.isdigit, entry.name))
            )
            if is_plain and (_is_for_outputs(entry.name) or entry.name in _PARTS or not os.listdir(entry.path)):
                found += lasting_folders(root, f"{path}/{entry.name}")
    return found
