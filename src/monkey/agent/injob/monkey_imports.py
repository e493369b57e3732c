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
# PyTorch and Hugging Face write modules into such folders, and import them.
_OF_GENERATED = ("/.cache/", "_cache/", "/torchinductor", "/transformers_modules/", "/datasets_modules/")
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
            elif _is_a_later_edit(os.path.realpath(path)):
                tell(
                    os.path.dirname(path),
                    f"the job imports {path}, which has changed since the submit; "
                    "code is frozen if PYTHONPATH leads to it when you submit",
                )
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


def _is_a_later_edit(path: str) -> bool:
    is_temporary = any(name[:3] == "tmp" and len(name) == 11 for name in path.split("/"))  # as tempfile names them
    if is_temporary or any(sign in path for sign in _OF_GENERATED) or not os.path.exists(path):
        return False
    own = (os.environ.get("MONKEY_SITE") or sys.prefix, sys.prefix)
    is_own = path.startswith(tuple(os.path.realpath(each) + "/" for each in own))
    return not is_own and os.stat(path).st_mtime > float(os.environ.get("MONKEY_SUBMITTED_AT") or "inf")


_OF_PYTHON = tuple(os.path.realpath(os.path.dirname(each)) + "/" for each in (os.__file__, __file__))
