"""Virtual environments, filled by pip or uv. The machine needs neither."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys

from .. import files
from ..runner import runtime
from ..site.order import Unprepared
from ..storage.layout import lay_out
from . import pins
from .builder import Builder
from .recipe import Recipe

_PIP = ["-m", "pip", "--disable-pip-version-check", "--no-input", "install", "--progress-bar", "off"]
_WHEEL_FOLDERS = (
    "import ensurepip, sysconfig;"
    "print(*filter(None, [sysconfig.get_config_var('WHEEL_PKG_DIR'), ensurepip.__path__[0] + '/_bundled']), sep='\\n')"
)


def provide(builder: Builder, python: str) -> None:
    order = builder.order
    recipe = Recipe(builder.code, order.env_file)
    builder.env.pop("PYTHONHOME", None)

    def build(folder: str) -> None:
        recipe.apply(builder.cwd)
        (_build_with_uv if order.env_type == "uv" else _build_with_pip)(builder, python, f"{folder}/env")
        builder.run_setup()
        builder.keep_hook_in(f"{folder}/env")

    if order.env_type == "uv":
        builder.put_on_path(_find_uv(builder, python))
    inputs: list[object] = [python, os.stat(python).st_size, order.env_file, recipe.inputs]
    prefix = pins.cached(builder, order.env_type, inputs, build)
    _activate(builder, prefix)
    builder.env["UV_NO_SYNC"] = "1"  # `uv run` in a job must not change what other jobs share


def stand_in(builder: Builder) -> str:
    """A virtual environment with the packages that a rerun's first run had. Returns its prefix."""
    first = builder.order.pins["executable"]
    python = first if os.path.exists(first) else os.path.realpath(sys.executable)

    def build(folder: str) -> None:
        _create_with_pip(builder, python, f"{folder}/env")
        builder.keep_hook_in(f"{folder}/env")

    prefix = pins.cached(builder, "pinned", [python], build, whole=True)
    _activate(builder, prefix)
    return prefix


def _activate(builder: Builder, prefix: str) -> None:
    builder.env.update(VIRTUAL_ENV=prefix, UV_PROJECT_ENVIRONMENT=prefix)
    builder.enter(prefix)


def _create_with_pip(builder: Builder, python: str, prefix: str) -> None:
    builder.run([python, "-m", "venv", "--without-pip", prefix], "creating a virtual environment")
    asked = subprocess.run([python, "-I", "-c", _WHEEL_FOLDERS], env=builder.env, capture_output=True)
    if asked.returncode == 0:
        folders = os.fsdecode(asked.stdout).splitlines()
    elif builder.order.installer:
        folders = [f"{prefix}/installer"]
        lay_out(builder.store, builder.order.installer, folders[0])
    else:
        raise Unprepared(
            f"{python} on {builder.member.site.host} has no pip and the core sent none; "
            "see monkey.log, or make it the provider's `python`"
        )
    if not any(_unpack_pip(folder, prefix) for folder in folders):  # some distributions take the wheel apart
        builder.run([f"{prefix}/bin/python", "-m", "ensurepip", "--default-pip"], "installing pip")


def _unpack_pip(wheel_folder: str, prefix: str) -> bool:
    """What `ensurepip` would install, without the many seconds that it spends compiling modules that nothing uses."""
    import zipfile

    wheels = {name.partition("-")[0]: name for name in sorted(files.names_in(wheel_folder)) if name.endswith(".whl")}
    if "pip" not in wheels:
        return False
    packages = runtime.site_folders(prefix)[0]
    for name in wheels.keys() & {"pip", "setuptools"}:
        with zipfile.ZipFile(f"{wheel_folder}/{wheels[name]}") as wheel:
            wheel.extractall(packages)
    launcher = os.fsencode(f'#!/bin/sh\nexec {shlex.quote(f"{prefix}/bin/python")} -m pip "$@"\n')
    version = os.path.basename(os.path.dirname(packages))[len("python") :]
    for name in ("pip", "pip3", f"pip{version}"):
        files.write_atomically(f"{prefix}/bin/{name}", launcher, durable=False, mode=0o755)
    return True


def _build_with_pip(builder: Builder, python: str, prefix: str) -> None:
    _create_with_pip(builder, python, prefix)
    _activate(builder, prefix)
    file = builder.order.env_file
    if file:
        folder, name = os.path.split(file)
        if name == "uv.lock":
            raise Unprepared("pip cannot read uv.lock; set `env_type: uv` in job.yml")
        wanted = ["--editable", f"./{folder}"] if name == "pyproject.toml" else ["--requirement", file]
        builder.run([f"{prefix}/bin/python", *_PIP, *wanted], "pip")


def _build_with_uv(builder: Builder, python: str, prefix: str) -> None:
    file = builder.order.env_file
    folder, name = os.path.split(file or "")
    builder.env.pop("VIRTUAL_ENV", None)
    builder.env.pop("UV_NO_SYNC", None)
    if name in ("uv.lock", "pyproject.toml"):
        builder.env["UV_PROJECT_ENVIRONMENT"] = prefix
        builder.put_on_path(os.path.dirname(python))  # uv picks another only if the project needs it
        frozen = ["--frozen"] if os.path.exists(os.path.join(builder.cwd, folder, "uv.lock")) else []
        builder.run(["uv", "sync", "--project", f"./{folder}", *frozen], "uv")
        _activate(builder, prefix)
        return
    builder.run(["uv", "venv", "--no-project", "--python", python, prefix], "uv")
    _activate(builder, prefix)
    if file:
        builder.run(["uv", "pip", "install", "--requirement", file], "uv")


def _find_uv(builder: Builder, python: str) -> str:
    """A folder with uv in it, and nothing that would shadow the job's other programs."""
    found = builder.which("uv", "~/.local/bin/uv", "~/.cargo/bin/uv")

    def build(folder: str) -> None:
        if not found:
            _create_with_pip(builder, python, f"{folder}/env")
            builder.run([f"{folder}/env/bin/python", *_PIP, "--only-binary", ":all:", "uv"], "installing uv")
        os.mkdir(f"{folder}/bin")
        os.symlink(found or f"{folder}/env/bin/uv", f"{folder}/bin/uv")

    return builder.cached("uv installer", [found], build, of_job=False) + "/bin"
