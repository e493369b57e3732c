"""Environments that record what they hold, and that a rerun gets again with the very same versions."""

from __future__ import annotations

import os
import re
import urllib.parse
from typing import Callable

from .. import files
from ..runner import runtime
from ..site.member import Member
from ..site.order import Unprepared
from ..site.order_parts import Software
from .builder import Builder

# pip holds isolated builds to the constraints too, and those may need newer ones of these than the job had.
_BUILD_TOOLS = ("setuptools", "wheel", "packaging")


def for_this_machine(member: Member) -> Software:
    """A rerun's pins. On another platform they keep the first run's versions, and let go of its exact builds."""
    pins, here = member.order.pins, runtime.platform_of()
    if not pins.get("packages") or _suits(pins.get("platform") or _platform_of_builds(pins) or here, here):
        return pins
    member.note("the first run was on another platform, so this gets the same versions in builds for this one")
    pins = {**pins, "is_foreign": True}
    return {**pins, "packages": comparable(pins, pins["packages"])}


def comparable(pins: Software, packages: dict[str, str]) -> dict[str, str]:
    """Between platforms, the build that a version such as 2.5.1+cu124 names does not count."""
    return {name: each.partition("+")[0] if pins.get("is_foreign") else each for name, each in packages.items()}


def _suits(first: list[str], here: list[str]) -> bool:
    """What was built for one C library also runs with a newer one."""
    needed, present = ([int(number) for number in re.findall(r"\d+", each[2])] for each in (first, here))
    return first[:2] == here[:2] and needed <= present


def _platform_of_builds(pins: Software) -> list[str] | None:
    """For a first run that recorded no platform."""
    if not (found := re.search(r"/(linux|osx)-(\w+)/[^/]+$", "\n".join(pins.get("conda", ())), re.MULTILINE)):
        return None
    return [found[1].replace("osx", "darwin"), "x86_64" if found[2] == "64" else found[2], ""]


def requirements(pins: Software) -> dict[str, str]:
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
    if kind.endswith("conda"):  # pip must not replace what conda installs, nor be held to conda's own numbering
        wanted = {name: version for name, version in wanted.items() if name not in pins.get("from_conda", ())}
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
        present = comparable(pins, built["packages"])
        astray = [f"{n}=={version}" for n, version in wanted.items() if n in due and present.get(n) != version]
        for name, words in sources.items():
            astray += words if name in due and built["sources"].get(name) != words else []
        if astray:
            _install(builder, ["uv", "pip"] if kind == "uv" else _pip_of(builder, prefix), astray)
        files.write_json(f"{folder}/packages.json", runtime.describe_prefix(prefix, builder.cwd), durable=False)

    folder = builder.cached(kind, inputs, build_as_pinned)
    builder.member.record.add(built=folder)
    # An environment of the user's own reached the job's code through editable installs, which this one may lack.
    if paths := [os.path.normpath(f"{builder.member.project}/{path}") for path in pins.get("paths", ())]:
        builder.env["PYTHONPATH"] = os.pathsep.join(filter(None, [builder.env.get("PYTHONPATH"), *paths]))
    return f"{folder}/env"


def _pip_of(builder: Builder, prefix: str) -> list[str]:
    if not any(os.path.isdir(f"{site}/pip") for site in runtime.site_folders(prefix)):
        builder.run([f"{prefix}/bin/python", "-m", "ensurepip"], "installing pip")
    return [f"{prefix}/bin/python", "-m", "pip"]


def _install(builder: Builder, pip: list[str], words: list[str]) -> None:
    what = "installing the first run's packages (`monkey rerun --unpinned` does without)"
    if not builder.order.pins.get("is_foreign"):
        builder.run([*pip, "install", "--no-deps", "--force-reinstall", *words], what)
        return
    # Here they may depend on other packages, and some exist for the first run's platform alone.
    try:
        builder.run([*pip, "install", *words], what)
    except Unprepared:
        lacking, versions = [], [word for word in words if re.fullmatch(r"[\w.-]+==\S+", word)]
        for each in versions:
            try:
                builder.run([*pip, "install", each], what)
            except Unprepared:
                lacking.append(each)
        if not lacking or len(lacking) == len(versions) > 1:  # the fault is another, such as the network
            raise
        builder.member.note(f"left out, since they cannot be installed on this platform: {', '.join(lacking)}")
        if others := [word for word in words if word not in versions]:
            builder.run([*pip, "install", *others], what)


def can_be_pulled(image: str) -> bool:
    """Of a first run's image. One that was built has no registry, and lives only where it was built."""
    return "@" in image and not image.startswith("localhost/")


def note_absent(builder: Builder, image: str) -> None:
    builder.member.note(f"the first run's image {image} is not here, so this one may differ")
