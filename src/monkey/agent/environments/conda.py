"""Conda environments, made by whichever of micromamba, mamba and conda the machine has."""

from __future__ import annotations

import glob
import os
import shlex

from ..order import Unfit
from . import pins
from .builder import Builder
from .recipe import Recipe

# A command sent over ssh gets no login shell, so the usual places may not be on its PATH.
_USUAL_PLACES = (
    "~/.local/bin/micromamba",
    "~/miniforge3/bin/conda",
    "~/mambaforge/bin/conda",
    "~/miniconda3/bin/conda",
    "~/anaconda3/bin/conda",
    "/opt/conda/bin/conda",
)


def provide(builder: Builder) -> None:
    file = builder.order.env_file
    recipe = Recipe(builder.store, builder.order.code, file)
    exact = builder.order.pins.get("conda")

    def build(folder: str) -> None:
        named = [builder.env[name] for name in ("MAMBA_EXE", "CONDA_EXE") if builder.env.get(name)]
        tool = builder.which(*named, "micromamba", "mamba", "conda", *_USUAL_PLACES)
        if not tool:
            raise Unfit("has no conda, mamba or micromamba (install one, or put it on the PATH with `before`)")
        recipe.apply(builder.cwd)
        builder.env.update(CONDA_ALWAYS_YES="true", MAMBA_ALWAYS_YES="true")
        if exact:
            with open(f"{folder}/explicit.txt", "w") as listed:
                listed.write("\n".join(["@EXPLICIT", *exact, ""]))
            words = ["create", "--file", listed.name]
        elif not file:
            words = ["create", "python", "pip"]
        else:
            words = (
                ["env", "create", "--file", file] if file.endswith((".yml", ".yaml")) else ["create", "--file", file]
            )
        builder.run([tool, *words, "--prefix", f"{folder}/env"], os.path.basename(tool))
        _activate(builder, f"{folder}/env")
        builder.run_setup()
        builder.keep_hook_in(f"{folder}/env")

    _activate(builder, pins.cached(builder, "conda", [file, recipe.inputs], build, whole=bool(exact)))


def _activate(builder: Builder, prefix: str) -> None:
    for name in ("PYTHONHOME", "VIRTUAL_ENV"):
        builder.env.pop(name, None)
    builder.env.update(CONDA_PREFIX=prefix, CONDA_DEFAULT_ENV=prefix)
    builder.put_on_path(f"{prefix}/bin")
    scripts = sorted(glob.glob(f"{glob.escape(prefix)}/etc/conda/activate.d/*.sh"))
    if scripts:
        builder.source(["set +e", *(f". {shlex.quote(script)}" for script in scripts)], "activating conda")
