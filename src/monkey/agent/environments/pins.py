"""Environments that record what they hold, and that a rerun gets again with the very same versions."""

from __future__ import annotations

import os
import urllib.parse
from typing import Any, Callable

from .. import files, runtime
from .builder import Builder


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
    if pins.get("packages"):
        usual = files.read_json(f"{builder.folder_for(kind, inputs)}/packages.json") or {}
        if usual.get("packages") != pins["packages"]:
            inputs = [*inputs, pins["packages"]]

    def build_as_pinned(folder: str) -> None:
        wanted, prefix = requirements(pins), f"{folder}/env"
        if wanted:
            with open(f"{folder}/pins.txt", "w") as file:
                file.writelines(f"{name}=={version}\n" for name, version in wanted.items())
            address = "file://" + urllib.parse.quote(f"{folder}/pins.txt")
            builder.env.update(PIP_CONSTRAINT=address, UV_CONSTRAINT=address)
        build(folder)
        present = runtime.describe_prefix(prefix)["packages"]
        astray = [
            f"{n}=={version}" for n, version in wanted.items() if present.get(n, not whole and version) != version
        ]
        if astray:  # `uv sync` and conda know no constraints
            pip = ["uv", "pip"] if kind == "uv" else [f"{prefix}/bin/python", "-m", "pip"]
            builder.run([*pip, "install", "--no-deps", *astray], "installing the first run's packages")
        files.write_json(f"{folder}/packages.json", runtime.describe_prefix(prefix), durable=False)

    folder = builder.cached(kind, inputs, build_as_pinned)
    builder.member.record.add(built=folder)
    return f"{folder}/env"


def has_drifted(pins: dict[str, Any]) -> bool:
    """Whether an environment that Monkey did not build no longer holds what the first run had."""
    present = runtime.versions(runtime.distributions(pins.get("sites", ())))
    if "prefix" not in pins:
        return False
    return not os.path.isdir(pins["prefix"]) or any(
        present.get(name) != version for name, version in requirements(pins).items()
    )
