"""Watches a job's imports: sends them from the user's folders to the job's copies, and has some libraries adapted.

It works where modules are loaded, since a script may change `sys.path`, and editable installs have their own finders.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import FileFinder, ModuleSpec
    from types import ModuleType
    from typing import Any, Callable

# These are importlib's own modules. To import it by that name would slow the start of every Python.
_BOOTSTRAP, _MACHINERY = sys.modules["_frozen_importlib"], sys.modules["_frozen_importlib_external"]
# PyTorch, Triton and Hugging Face write modules into such folders, and import them.
_OF_GENERATED = ("cache/", "/torch_extensions/", "/torchinductor", "/transformers_modules/", "/datasets_modules/")
_real_folders: "dict[str, str]" = {}


def install(
    into_snapshot: "Callable[[str], str]",
    adapter_of: "Callable[[str], Callable[[Any], None] | None]",
    tell: "Callable[[str, str], None]",
) -> None:
    """`adapter_of` says what to do to a module once it has run. `tell` hears of one edited since the submit."""
    make_module: Callable[[ModuleSpec], ModuleType] = _BOOTSTRAP.module_from_spec
    loaders = _MACHINERY._get_supported_file_loaders()

    def find_in_copy(folder: str) -> "FileFinder":
        """So that a module is still found once the user has deleted or renamed it."""
        copy = folder if _is_installed(folder + "/") else into_snapshot(folder)
        if copy == folder or not os.path.isdir(copy):
            raise ImportError
        finder: FileFinder = _MACHINERY.FileFinder(copy, *loaders)
        find_frozen, live = finder.find_spec, _MACHINERY.FileFinder(folder, *loaders)

        def find_spec(name: str, target: "ModuleType | None" = None) -> "ModuleSpec | None":
            spec = find_frozen(name, target)
            return spec if spec and spec.loader else live.find_spec(name, target) or spec

        vars(finder)["find_spec"] = find_spec
        return finder

    def module_from_spec(spec: "ModuleSpec") -> "ModuleType":
        loader = getattr(getattr(spec.loader, "get_filename", None), "__self__", None)  # from within any wrapper
        path = getattr(loader, "path", None)
        if isinstance(path, str) and not _is_installed(path):
            copy = into_snapshot(path)
            if copy != path:
                spec.origin = vars(loader)["path"] = copy
                spec.cached = None
                if spec.submodule_search_locations:
                    spec.submodule_search_locations = list(map(into_snapshot, spec.submodule_search_locations))
            else:
                _check_unchanged(path, spec.name.count(".") + bool(spec.submodule_search_locations), tell)
        adapt = adapter_of(spec.name)
        if adapt and path:  # With a path, the loader is this module's alone.
            _follow(spec.loader, adapt)
        return make_module(spec)

    sys.path_hooks.insert(0, find_in_copy)
    for module in filter(None, [_BOOTSTRAP, sys.modules.get("importlib.util")]):
        vars(module)["module_from_spec"] = module_from_spec


def _follow(loader: "Any", adapt: "Callable[[Any], None]") -> None:
    run = loader.exec_module

    def run_and_adapt(module: object) -> None:
        from contextlib import suppress

        loader.exec_module = run
        run(module)
        # The library is of another version, the script has taken this folder off its path, or its Python is old.
        with suppress(AttributeError, ImportError, SyntaxError):
            adapt(module)

    loader.exec_module = run_and_adapt


def _is_installed(path: str) -> bool:
    """Nearly every module is, so this is quick. A link in site-packages may lead to the user's code."""
    folder = os.path.dirname(path)
    if folder not in _real_folders:
        _real_folders[folder] = os.path.realpath(folder) + "/"
    real = _real_folders[folder]
    if real.endswith("-packages/") and os.path.islink(path):
        return False
    return "/site-packages/" in real or "/dist-packages/" in real or real.startswith(_OF_PYTHON)


def check_script(tell: "Callable[[str, str], None]") -> None:
    """Python would go on to run its script after an error in a hook."""
    script = (getattr(sys, "argv", None) or [""])[0]
    try:
        if script.startswith("/") and script.endswith(".py") and not _is_installed(script):
            _check_unchanged(script, 0, tell)
    except RuntimeError as error:
        os.write(2, os.fsencode(f"monkey: {error}\n"))
        os._exit(1)


def _check_unchanged(path: str, depth: int, tell: "Callable[[str, str], None]") -> None:
    """Of a file that the job has no copy of. `depth` counts the packages between it and its folder on `sys.path`.

    An edit made while the job waited fails the job. A later one may be the job's own, and would reach a command in a
    terminal too, so that is only told.
    """
    real, submitted_at = os.path.realpath(path), float(os.environ.get("MONKEY_SUBMITTED_AT") or "inf")
    if not os.path.isfile(real) or (changed_at := os.stat(real).st_mtime) <= submitted_at or _is_generated(real):
        return
    editable = tuple(os.path.join(os.path.realpath(each), "") for each in _lines("MONKEY_EDITABLE"))
    is_edit = changed_at < float(os.environ.get("MONKEY_BEGAN_AT") or 0) and real.startswith(editable)
    # A folder that is newer than the submit was made by a program, such as an earlier trial's `git clone`.
    if is_edit and os.access(real, os.W_OK) and _made_at(real.rsplit("/", depth + 1)[0] or "/") <= submitted_at:
        refusal = (
            f"{path} was edited after the submit, and the job has no copy of it. `monkey retry --latest-code` runs it "
            "as it is now. To freeze it, put its folder on PYTHONPATH when you submit"
        )
        if os.path.isdir(control := os.environ.get("MONKEY_CONTROL", "")):
            with open(f"{control}/refused", "wb") as file:
                file.write(os.fsencode(refusal))
        raise RuntimeError(refusal)  # An ImportError would make many scripts go on without the module.
    tell(os.path.dirname(path), f"the job uses {path} as it is now, which has changed since the submit")


def _lines(variable: str) -> "list[str]":
    return [line for line in os.environ.get(variable, "").split("\n") if line]


def _is_generated(path: str) -> bool:
    is_temporary = any(name[:3] == "tmp" and len(name) == 11 for name in path.split("/"))  # as tempfile names them
    own = tuple(os.path.realpath(each) + "/" for each in (os.environ.get("MONKEY_SITE") or sys.prefix, sys.prefix))
    return is_temporary or any(sign in path for sign in _OF_GENERATED) or path.startswith(own)


def _made_at(folder: str) -> float:
    """It is 0 where the file system does not record that. On Linux, Python has no call for it."""
    if born := getattr(os.stat(folder), "st_birthtime", 0):
        return float(born)
    import subprocess

    try:
        return float(subprocess.run(["stat", "-c", "%.6W", folder], capture_output=True).stdout.replace(b",", b"."))
    except (OSError, ValueError):
        return 0


_OF_PYTHON = tuple(os.path.realpath(os.path.dirname(each)) + "/" for each in (os.__file__, __file__))
