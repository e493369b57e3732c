"""Run by every Python in a job as it starts: points editable installs at the snapshot, and offers `import monkey`."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

_HERE = os.path.dirname(os.path.abspath(__file__))


def _into_snapshot(path: str) -> str:
    real = os.path.realpath(path)
    for source in _SOURCES:
        if (real + "/").startswith(source + "/"):
            moved = _PROJECT + real[len(source) :]
            # What leads back out of the snapshot, such as a linked virtual environment, stays as it is.
            if os.path.realpath(moved) != real and (os.path.exists(moved) or os.path.exists(moved + ".py")):
                return moved
    return path


def _redirect_editable_installs() -> None:
    sys.path[:] = [_into_snapshot(path) for path in sys.path]
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools
            mapping, namespaces = getattr(module, "MAPPING", {}), getattr(module, "NAMESPACES", {})
            mapping.update({package: _into_snapshot(path) for package, path in mapping.items()})
            namespaces.update({package: [_into_snapshot(p) for p in paths] for package, paths in namespaces.items()})
        elif name == "editables.redirector":  # hatch and pdm
            mapping = getattr(module.RedirectingFinder, "_redirections", {})
            mapping.update({package: _into_snapshot(path) for package, path in mapping.items()})


def _describe_this_python() -> None:
    """For reruns. Only the job's first Python does, and without importing anything."""
    try:
        descriptor = os.open(os.environ["MONKEY_CONTROL"] + "/python", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        sites = [path for path in sys.path if path.endswith("-packages") and os.path.isdir(path)]
        found = [f"{site}/{name}" for site in sites for name in sorted(os.listdir(site)) if name.endswith(".dist-info")]
        facts = {
            "python": sys.version.split()[0],
            "executable": os.path.realpath(sys.executable),
            "prefix": os.path.realpath(sys.prefix),
            "isolated": sys.prefix != sys.base_prefix or os.path.isdir(sys.prefix + "/conda-meta"),
            "sites": [os.path.realpath(site) for site in sites],
            "paths": [
                os.path.relpath(p, _PROJECT) for p in sys.path if (os.path.realpath(p) + "/").startswith(_PROJECT + "/")
            ],
            "distributions": found,
            "direct": [path for path in found if os.path.exists(path + "/direct_url.json")],
        }
        with open(descriptor, "w") as file:
            file.write(ascii(facts))
    except (KeyError, OSError):
        pass


class _LastResort:
    """Asked only when no real `monkey` is installed."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "monkey":
            return None
        from importlib.util import spec_from_file_location

        library = [os.path.join(_HERE, "library.zip", "monkey")]  # holds `monkey.train`
        return spec_from_file_location(
            name, os.path.join(_HERE, "monkey_in_job.py"), submodule_search_locations=library
        )


class _WandbFinder:
    """Has W&B found as it would be, and then listens to it."""

    is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "wandb" or self.is_searching:
            return None
        from importlib.util import find_spec

        self.is_searching = True
        try:
            spec = find_spec(name)
        finally:
            self.is_searching = False
        try:
            import monkey_wandb  # type: ignore[import-not-found]
        except ImportError:  # the script has taken this folder off its path
            return spec
        return spec and monkey_wandb.listening(spec)


def _run_the_hidden_sitecustomize() -> None:
    from importlib.machinery import PathFinder

    others = [path for path in sys.path if not os.path.exists(os.path.join(path, "monkey_in_job.py"))]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        module = sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(module)


_PROJECT = os.environ.get("MONKEY_PROJECT", "")
_SOURCES = [os.path.realpath(path) for path in os.environ.get("MONKEY_SOURCES", "").split("\n") if path]

if __name__ == "sitecustomize":
    _redirect_editable_installs()
    _describe_this_python()
    sys.meta_path.insert(0, _WandbFinder())
    sys.meta_path.append(_LastResort())
    _run_the_hidden_sitecustomize()
