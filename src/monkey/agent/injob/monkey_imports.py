"""Lets Monkey adapt a library's module as the job imports it."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any, Callable, Sequence


class AfterImport:
    """An import finder that hands each of some modules to a function, once it has run."""

    def __init__(self, adapters: "dict[str, Callable[[Any], None]]") -> None:
        self.adapters = adapters

    def find_spec(self, name: str, path: "Sequence[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        adapt = self.adapters.pop(name, None)  # meanwhile, since this finder is among those asked
        if not adapt:
            return None
        try:
            specs = (finder.find_spec(name, path) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self.adapters[name] = adapt
        loader: Any = spec and spec.loader
        if hasattr(loader, "path"):  # so that the loader is this module's alone

            def run_and_adapt(module: object) -> None:
                import contextlib

                del loader.exec_module
                loader.exec_module(module)
                with contextlib.suppress(AttributeError):  # another version of the library
                    adapt(module)

            loader.exec_module = run_and_adapt
        return spec
