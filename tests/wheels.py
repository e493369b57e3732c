"""Tiny packages, so that tests of installers need no index."""

import zipfile
from pathlib import Path


def make_wheel(folder, name, version="1.0", files=None):
    """By default it holds a module of that name with a VERSION."""
    info = f"{name}-{version}.dist-info"
    content = {
        **(files or {f"{name}.py": f"VERSION = {version!r}\n"}),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    content[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*content, f"{info}/RECORD"])
    wheel = Path(folder, f"{name}-{version}-py3-none-any.whl")
    wheel.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in content.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return wheel


def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    """Copied into a project, this file is its build backend."""
    return make_wheel(wheel_directory, "mine", files={"mine.pth": f"{Path.cwd()}/src\n"}).name
