"""Run by every Python in a job as it starts: keeps it to the job's code and GPUs, and offers `import monkey`."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any, Callable, Sequence

_HERE = os.path.dirname(os.path.abspath(__file__))


def _into_snapshot(path: str) -> str:
    real = os.path.realpath(path)
    for source in sorted(_COPIES, key=len, reverse=True):
        if (real + "/").startswith(source + "/"):
            moved = _COPIES[source] + real[len(source) :]
            # What leads back out of the snapshot, such as a linked virtual environment, stays as it is.
            is_copy = os.path.realpath(moved) != real and (os.path.exists(moved) or os.path.exists(moved + ".py"))
            return moved if is_copy else path
    return path


def _tell_once(topic: str, text: str) -> None:
    """Only the first of the attempt's processes says it."""
    from zlib import crc32

    try:
        os.mkdir(f"{os.environ['MONKEY_CONTROL']}/told-{crc32(os.fsencode(topic))}")
        os.write(2, os.fsencode(f"monkey: {text}\n"))
    except (KeyError, OSError):
        pass


def _redirect_editable_installs() -> "list[str]":
    """Returns the folders that the job's own code is imported from."""
    sys.path[:] = [_into_snapshot(path) for path in sys.path]
    folders = list(sys.path)
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools
            mapping, namespaces = getattr(module, "MAPPING", {}), getattr(module, "NAMESPACES", {})
            namespaces.update({package: [_into_snapshot(p) for p in paths] for package, paths in namespaces.items()})
        elif name == "editables.redirector":  # hatch and pdm
            mapping = getattr(module.RedirectingFinder, "_redirections", {})
        else:
            continue
        mapping.update({package: _into_snapshot(path) for package, path in mapping.items()})
        folders += [os.path.dirname(path.rpartition("/__init__.py")[0] or path) for path in mapping.values()]
    copies = tuple(copy + "/" for copy in _COPIES.values())
    return [path for path in folders if (os.path.realpath(path) + "/").startswith(copies)]


def _describe_this_python(own: "list[str]") -> None:
    """For reruns. Only the job's first Python does, and without importing anything."""
    try:
        descriptor = os.open(os.environ["MONKEY_CONTROL"] + "/python", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        sites = [path for path in sys.path if path.endswith("-packages") and os.path.isdir(path)]
        found = [f"{site}/{name}" for site in sites for name in sorted(os.listdir(site)) if name.endswith(".dist-info")]
        records = sorted(os.listdir(sys.prefix + "/conda-meta")) if os.path.isdir(sys.prefix + "/conda-meta") else []
        facts = {
            "python": sys.version.split()[0],
            "executable": os.path.realpath(sys.executable),
            "prefix": os.path.realpath(sys.prefix),
            "isolated": sys.prefix != sys.base_prefix or bool(records),
            "builds": [name[: -len(".json")] for name in records if name.endswith(".json")],
            "sites": [os.path.realpath(site) for site in sites],
            "paths": [os.path.relpath(path, _PROJECT) for path in own],
            "distributions": found,
            "direct": [path for path in found if os.path.exists(path + "/direct_url.json")],
        }
        with open(descriptor, "w") as file:
            file.write(ascii(facts))
    except (KeyError, OSError):
        pass


class _BuiltModuleFinder:
    """Finds what an editable install wrote into the source tree, such as an extension or a _version.py."""

    @staticmethod
    def find_spec(name: str, path: "Sequence[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        from importlib.machinery import PathFinder

        folders = [
            build + folder[len(_COPIES[build]) :]
            for build in _BUILDS
            for folder in map(str, sys.path if path is None else path)
            if (folder + "/").startswith(_COPIES[build] + "/")
        ]
        spec = PathFinder.find_spec(name, folders)
        return spec if spec and spec.has_location else None  # an emptied folder is no package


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


def _adapter_of(name: str) -> "Callable[[Any], None] | None":
    """Lightning has several names."""
    if name == "wandb":
        return lambda module: __import__("monkey_wandb").listen(module)
    package, _, leaf = name.partition(".plugins.environments.")
    if _LAUNCHED and "lightning" in package and leaf.partition("_")[0] in ("lightning", "slurm"):
        return lambda module: __import__("monkey_lightning").adapt(module)
    return _ADAPTERS.get(name)


def _run_the_hidden_sitecustomize() -> None:
    from importlib.machinery import PathFinder

    others = [path for path in sys.path if not os.path.exists(os.path.join(path, "monkey_in_job.py"))]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        module = sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(module)


_PROJECT = os.environ.get("MONKEY_PROJECT", "")
_SOURCES = os.environ.get("MONKEY_SOURCES", "").split("\n")  # each is followed by the job's copy of it
_COPIES = {os.path.realpath(_SOURCES[at]): _SOURCES[at + 1] for at in range(0, len(_SOURCES) - 1, 2)}
_BUILDS = [os.path.realpath(path) for path in os.environ.get("MONKEY_BUILDS", "").split("\n") if path]
_LAUNCHED = "MONKEY_NUM_NODES" in os.environ or "SLURM_NTASKS" in os.environ
_ADAPTERS: "dict[str, Callable[[Any], None]]" = {}

if __name__ == "sitecustomize":
    _paths = __import__("monkey_paths")
    _paths.run_the_copy(_into_snapshot)
    _paths.install(_tell_once)
    _describe_this_python(_redirect_editable_installs())
    _imports = __import__("monkey_imports")
    _imports.check_script(_tell_once)
    _imports.install(_into_snapshot, _adapter_of, _tell_once)
    _for_child = __import__("monkey_gpus").install(_tell_once) if "MONKEY_GPUS" in os.environ else lambda env: env
    _ADAPTERS["subprocess"] = lambda module: _paths.adapt_subprocess(module, _for_child)
    if "subprocess" in sys.modules:
        _ADAPTERS["subprocess"](sys.modules["subprocess"])
    if "MONKEY_THREADS" in os.environ or "MONKEY_CPU_SHARE" in os.environ:
        _ADAPTERS.update(__import__("monkey_threads").install())
        if "MONKEY_THREADS" in os.environ:
            _ADAPTERS.update(__import__("monkey_workers").ADAPTERS)
    if _BUILDS:
        sys.meta_path.append(_BuiltModuleFinder())
    sys.meta_path.append(_LastResort())
    _run_the_hidden_sitecustomize()
elif __name__ == "__main__":  # A shell script asks what a value of CUDA_VISIBLE_DEVICES means in this job.
    _gpus = __import__("monkey_gpus")
    sys.stdout.write(_gpus.mapped_aloud(sys.argv[1], _gpus.given_gpus(os.environ["MONKEY_GPUS"]), _tell_once))
