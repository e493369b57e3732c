"""The local folders and files that an environment file or a `pip install` line installs from."""

import os
import re
from collections.abc import Iterable

from monkey.agent.folder.libraries import read_text

_REQUIREMENT = r"(?m)^\s*(?:-\s+['\"]?)?(-[rcef]\s*|--(?:requirement|constraint|editable|find-links)[=\s]+)?(?:[\w.-]+ *@ *)?([^\s#]+)"  # noqa: E501
_UV_SOURCE = r"""\b(editable|virtual|directory|path)\s*=\s*["']([^"']+)["']"""


def path_dependencies(root: str, env_file: str | None, lines: Iterable[str]) -> list[str]:
    """Their full paths. One that is written in full counts only if it is editable, since it may be the host's."""
    found: dict[str, None] = {}

    def add(folder: str, written: str, *, is_editable: bool) -> str | None:
        """Returns the path if it is new."""
        written = re.sub(r"^file:(//)?|\[.*\]$", "", written.strip("'\""))
        path = os.path.normpath(os.path.join(folder, written))
        if path in found or (os.path.isabs(written) and not is_editable) or not os.path.exists(path):
            return None
        found[path] = None
        return path

    def read_requirements(file: str) -> None:
        folder = os.path.dirname(file)
        base = folder if file.endswith((".yml", ".yaml")) else root  # conda runs pip beside its file
        for flag, target in re.findall(_REQUIREMENT, read_text(file)):
            option = flag.strip("-= \t")[:1]
            if option in ("r", "c"):
                if included := add(folder, target, is_editable=False):
                    read_requirements(included)
            elif option or "/" in target or target.startswith(".."):
                add(folder if option == "f" else base, target, is_editable=option == "e")

    def read_uv_project(folder: str) -> None:
        project = read_text(f"{folder}/pyproject.toml")
        sources = "".join(re.findall(r"(?ms)^\[\[?tool\.uv\b.*?(?=^\[|\Z)", project))
        if re.search(r"\bworkspace\s*=\s*true", sources) and (top := workspace_of(folder)):
            add(top, ".", is_editable=True)
        for kind, written in re.findall(_UV_SOURCE, read_text(f"{folder}/uv.lock") + sources):
            is_project = os.path.exists(os.path.join(folder, written, "pyproject.toml"))
            if path := add(folder, written, is_editable=kind == "editable" or is_project):
                read_uv_project(path)

    if env_file and os.path.basename(env_file) in ("uv.lock", "pyproject.toml"):
        read_uv_project(os.path.dirname(os.path.join(root, env_file)))
    elif env_file:
        read_requirements(os.path.join(root, env_file))
    for arguments in re.findall(r"\bpip[\d.]*\s+install\b([^;&|\n]*)", "\n".join(lines)):
        for flag, word in re.findall(r"(-r\s+)?(?<![^\s='\"])(\.\.(?:/[^\s'\"]*)?)", arguments):
            if (path := add(root, word, is_editable=False)) and flag:
                read_requirements(path)
    return list(found)


def workspace_of(folder: str) -> str | None:
    """The root of the uv workspace that it is in."""
    while folder != "/":
        if "[tool.uv.workspace]" in read_text(f"{folder}/pyproject.toml"):
            return folder
        folder = os.path.dirname(folder)
    return None
