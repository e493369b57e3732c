"""Lay a folder of wheels out as a static package index (PEP 503). Usage: wheel_index.py WHEELS INDEX"""

import email
import hashlib
import html
import re
import shutil
import sys
import zipfile
from pathlib import Path


def link_to(wheel: Path) -> str:
    with zipfile.ZipFile(wheel) as archive:
        name = next(name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        python = email.message_from_bytes(archive.read(name)).get("Requires-Python", "")
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    return f'<a href="{wheel.name}#sha256={digest}" data-requires-python="{html.escape(python)}">{wheel.name}</a>'


def main(wheels: Path, index: Path) -> None:
    for wheel in wheels.glob("*.whl"):
        project = index / re.sub(r"[_.]+", "-", wheel.name.split("-")[0]).lower()
        project.mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, project)
    for project in index.iterdir():
        links = map(link_to, sorted(project.glob("*.whl")))
        (project / "index.html").write_text("\n".join(["<!DOCTYPE html>", *links]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
