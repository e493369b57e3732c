"""Environments that record what they hold, and that a rerun gets again with the very same versions."""

from __future__ import annotations

import os
import urllib.parse
from typing import Any, Callable

from .. import files, runtime
from .builder import Builder

# pip holds isolated builds to the constraints too, and those may need newer ones of these than the job had.
_BUILD_TOOLS = ("setuptools", "wheel", "packaging")


def requirements(pins: dict[str, Any]) -> dict[str, str]:
    """What an index can give again: not conda's packages, those from a path or URL, or the installer itself."""
    others = {*pins.get("direct", ()), "pip"}
    return {
        name: version for name, version in pins.get("packages", {}).items() if ":" not in name and name not in others
    }


def cached(
    builder: Builder, kind: str, inputs: list[object], build: Callable[[str], None], *, whole: bool = False
) -> str:
    """The environment's prefix. With `whole`, pinned packages that `build` did not install are added too."""
    pins = builder.order.pins
    wanted, sources = requirements(pins), pins.get("sources", {})
    if pins.get("packages"):
        usual = files.read_json(f"{builder.folder_for(kind, inputs)}/packages.json") or {}
        if any(usual.get(key) != pins.get(key) for key in ("packages", "sources", "conda")):
            inputs = [*inputs, wanted, sources, pins.get("conda")]

    def build_as_pinned(folder: str) -> None:
        prefix = f"{folder}/env"
        if wanted:
            with open(f"{folder}/pins.txt", "w") as file:
                file.writelines(f"{name}=={wanted[name]}\n" for name in wanted if name not in _BUILD_TOOLS)
            address = "file://" + urllib.parse.quote(f"{folder}/pins.txt")
            builder.env.update(PIP_CONSTRAINT=address, UV_CONSTRAINT=address)
        build(folder)
        # `uv sync` and conda know no constraints, and none can name a commit.
        built = runtime.describe_prefix(prefix, builder.cwd)
        due = {name for name in (*wanted, *sources) if whole or name in built["packages"]}
        astray = [
            f"{n}=={version}" for n, version in wanted.items() if n in due and built["packages"].get(n) != version
        ]
        for name, words in sources.items():
            astray += words if name in due and built["sources"].get(name) != words else []
        if astray:
            pip = ["uv", "pip"] if kind == "uv" else [f"{prefix}/bin/python", "-m", "pip"]
            step = [*pip, "install", "--no-deps", "--force-reinstall", *astray]
            builder.run(step, "installing the first run's packages (`monkey rerun --unpinned` does without)")
        files.write_json(f"{folder}/packages.json", runtime.describe_prefix(prefix, builder.cwd), durable=False)

    folder = builder.cached(kind, inputs, build_as_pinned)
    builder.member.record.add(built=folder)
    return f"{folder}/env"


def can_be_pulled(image: str) -> bool:
    """Of a first run's image. One that was built has no registry, and lives only where it was built."""
    return "@" in image and not image.startswith("localhost/")


def note_absent(builder: Builder, image: str) -> None:
    builder.member.note(f"the first run's image {image} is not here, so this one may differ")


def has_drifted(pins: dict[str, Any]) -> bool:
    """Whether an environment that Monkey did not build no longer holds what the first run had."""
    if "prefix" not in pins:
        return False
    present = runtime.versions(runtime.distributions(pins.get("sites", ())))
    return not os.path.isdir(pins["prefix"]) or any(
        present.get(name) != version for name, version in requirements(pins).items()
    )
