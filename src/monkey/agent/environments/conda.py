"""Conda environments, made by whichever of micromamba, mamba and conda the machine has."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess

from ..folder import libraries
from ..site.order import Unfit
from . import conda_meta, conda_tool, existing, pins
from .builder import Builder
from .recipe import Recipe

_USUAL_CUDA = "12"  # what is built for any 12.x runs with every driver since 525


def provide(builder: Builder) -> None:
    file = builder.order.env_file
    recipe = Recipe(builder.code, file)
    text = libraries.decode(builder.code.read(file)) if file else ""
    exact = _exact_builds(builder)

    def build(folder: str) -> None:
        recipe.apply(builder.cwd)
        if not file:
            words = ["create", "python", "pip"]
        else:
            words = ["env"] * file.endswith((".yml", ".yaml")) + ["create", "--file", file]
        _create(builder, folder, words, text)
        builder.run_setup()

    inputs = [file, recipe.inputs, *_gpu_inputs(builder)]
    existing.enter_conda(builder, pins.cached(builder, "conda", inputs, build, whole=bool(exact)))


def stand_in(builder: Builder) -> str:
    """A copy of the conda environment of the user's own that a rerun's first run had. Returns its prefix."""
    recorded = builder.order.pins
    wanted = dict.fromkeys(["python", "pip", *recorded.get("conda_asked", ())])
    channels = dict.fromkeys(url.rsplit("/", 2)[0] for url in recorded["conda"] if "://" in url)
    words = ["create", *(word for channel in channels for word in ("--channel", channel)), *wanted]

    def build(folder: str) -> None:
        _create(builder, folder, words, " ".join(wanted))

    prefix = pins.cached(builder, "pinned conda", _gpu_inputs(builder), build, whole=True)
    existing.enter_conda(builder, prefix)
    return prefix


def _exact_builds(builder: Builder) -> list[str]:
    """The package files of a rerun's first run, if they suit this machine and each has an address."""
    recorded = builder.order.pins
    files = [] if recorded.get("is_foreign") else recorded.get("conda", [])
    return files if all("://" in each for each in files) else []


def _create(builder: Builder, folder: str, words: list[str], asked: str) -> None:
    """`words` make conda solve for what the text `asked` names."""
    tool = conda_tool.find(builder.env)
    if not tool:
        raise Unfit(conda_tool.NOT_FOUND)
    builder.env.update(CONDA_ALWAYS_YES="true", MAMBA_ALWAYS_YES="true")
    what = os.path.basename(tool)
    if exact := _exact_builds(builder):
        with open(f"{folder}/explicit.txt", "w") as listed:
            listed.write("\n".join(["@EXPLICIT", *exact, ""]))
        words = ["create", "--file", listed.name]
    else:
        _assume_a_gpu(builder, asked)
        if versions := _versions_to_keep(builder, asked):
            builder.env.update(CONDA_PINNED_PACKAGES="&".join(versions), MAMBA_PINNED_PACKAGES=",".join(versions))
    if builder.order.pins.get("conda"):
        what += ", with the first run's packages (`monkey rerun --unpinned` does without),"
    builder.run([tool, *words, "--prefix", f"{folder}/env"], what)
    existing.enter_conda(builder, f"{folder}/env")
    builder.keep_hook_in(f"{folder}/env")


def _versions_to_keep(builder: Builder, asked: str) -> list[str]:
    """Those of Python, its packages and what was asked for. The system libraries below differ between platforms."""
    recorded = builder.order.pins
    names = {"python", *re.findall(r"[\w.-]+", asked), *recorded.get("conda_python", ())}
    builds = map(conda_meta.parse, recorded.get("conda", ()))
    return [f"{name}=={version}" for name, version, _ in builds if name in names]


def _gpu_inputs(builder: Builder) -> list[object]:
    """Conda takes CPU builds where it sees no GPU, so what it made for a job without one is no use to a job with one.

    They are the same on a cluster's login node and on its compute nodes.
    """
    chosen = builder.env.get("CONDA_OVERRIDE_CUDA")
    return [["cuda", chosen]] if builder.order.gpu_count or chosen else []


def _assume_a_gpu(builder: Builder, asked: str) -> None:
    """For a job that will have one, where the environment is built on a machine that has none."""
    if not builder.order.gpu_count or "CONDA_OVERRIDE_CUDA" in builder.env or _has_a_driver(builder):
        return
    named = re.search(r"\b(?:cuda-version|cudatoolkit|cuda-toolkit|pytorch-cuda) *[=>]+ *(\d+(?:\.\d+)?)", asked)
    version = builder.env["CONDA_OVERRIDE_CUDA"] = named[1] if named else _USUAL_CUDA
    builder.member.note(
        f"{builder.member.site.host} has no GPU, so conda is told of CUDA {version}; "
        "set CONDA_OVERRIDE_CUDA in the job's `env` for another version"
    )


def _has_a_driver(builder: Builder) -> bool:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run(["nvidia-smi"], env=builder.env, capture_output=True, timeout=30).stdout
        return bool(re.search(rb"CUDA Version: *\d", said))
    return False
