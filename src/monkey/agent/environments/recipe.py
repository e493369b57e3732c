"""Which files of the project decide what an environment file installs."""

from __future__ import annotations

import codecs
import fnmatch
import posixpath
import re
from typing import Sequence

from .. import trees
from ..manifest import FILE, LINK
from ..order import Unprepared
from ..store import Store

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
# A line of a requirements file, or of the `pip:` list in a conda file.
_LINE = re.compile(
    r"^(\s*(?:-\s+['\"]?)?)(-[rcef]\s*|--(?:requirement|constraint|editable|find-links)[=\s]+)?([^\s#]+)"
)
_QUOTED = re.compile(r"""["']([^"'\n]{1,200})["']""")
_COPY = re.compile(r"^\s*(?:COPY|ADD)\s+(.*)$", re.IGNORECASE | re.MULTILINE)
_MOUNT = re.compile(r"--mount=(\S+)")
_INSTALL = re.compile(r"\bpip[\d.]*\s+install\b([^;&|\n]*)")
_UV_SOURCE = re.compile(r'\b(editable|virtual|directory|path)\s*=\s*"([^"]+)"')


class Recipe:
    """`inputs` changes when, and only when, the dependencies may: an edit to the project's own code is no reason."""

    def __init__(self, store: Store, code: str, env_file: str | None) -> None:
        self.store = store
        self.code = code
        self.inputs: dict[str, str] = {}
        self.rewritten: dict[str, str] = {}  # files that the build sees changed
        if env_file:
            if not self._add(env_file):
                raise Unprepared(f"the environment file {env_file} is not in the job's code; is it ignored?")
            if posixpath.basename(env_file) in ("uv.lock", "pyproject.toml"):
                self._add_uv_project(posixpath.dirname(env_file))
            else:
                self._add_requirements(env_file)

    def _add(self, path: str) -> bool:
        path = posixpath.normpath(path)
        entry = trees.find(self.store, self.code, self._followed(path))
        if entry:
            self.inputs[path] = entry.ref
        return entry is not None

    def _text(self, path: str) -> str:
        data = trees.read(self.store, self.code, self._followed(path)) or b""
        if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):  # PowerShell's `pip freeze >`
            return data.decode("utf-16", errors="replace")
        return data.decode("utf-8-sig", errors="surrogateescape")

    def _followed(self, path: str) -> str:
        path = posixpath.normpath(path)
        for _ in range(8):
            entry = trees.find(self.store, self.code, path)
            if entry and entry.kind == LINK:
                path = posixpath.normpath(posixpath.join(posixpath.dirname(path), entry.ref))
        return path

    def _add_project(self, folder: str) -> None:
        for name in _PROJECT_FILES:
            path = posixpath.join(folder, name)
            self._add(path)
            for quoted in _QUOTED.findall(self._text(path)):  # dependencies are often read from such a file
                if quoted.endswith((".txt", ".in")):
                    self._add(posixpath.join(folder, quoted))

    def _add_uv_project(self, folder: str) -> None:
        self._add_project(folder)
        for name in ("uv.lock", "uv.toml", ".python-version"):
            self._add(posixpath.join(folder, name))
        text = self._text(posixpath.join(folder, "uv.lock")) or self._text(posixpath.join(folder, "pyproject.toml"))
        for kind, path in _UV_SOURCE.findall(text):
            path = posixpath.normpath(posixpath.join(folder, path))
            if kind in ("editable", "virtual") or path == (folder or "."):
                self._add_project(path)
            elif not path.endswith(".py"):
                self._add(path)

    def _add_requirements(self, file: str) -> None:
        lines, folder = self._text(file).splitlines(), posixpath.dirname(file)
        base = folder if file.endswith((".yml", ".yaml")) else ""  # conda runs pip beside its file
        for number, line in enumerate(lines):
            match = _LINE.match(line)
            if not match:
                continue
            lead, option, target = match[1], (match[2] or "").strip("-= \t")[:1], match[3]
            path = re.sub(r"^file:|\[.*\]$", "", target.strip("'\""))
            if option in ("r", "c"):
                included = posixpath.normpath(posixpath.join(folder, path))
                if included not in self.inputs and self._add(included):
                    self._add_requirements(included)
            elif option == "e":
                self._add_project(posixpath.join(base, path))
            elif not option and posixpath.normpath(path or "-") == ".":
                self._add_project(base)
                lines[number] = f"{lead}-e {line[len(lead) :]}"  # so that the job's own copy is what gets imported
                self.rewritten[file] = "\n".join(lines) + "\n"
            elif option == "f":
                self._add(posixpath.join(folder, path))
                self._add(path)
            elif "/" in path or path.endswith((".whl", ".tar.gz", ".zip")):
                self._add(posixpath.join(base, path))

    def add_copied(self, dockerfile: str) -> None:
        """Count all that a Dockerfile takes from the project."""
        for sources in _COPY.findall(re.sub(r"\\\s*\n", " ", dockerfile)):
            if "--from=" not in sources:
                for source in [word for word in re.findall(r'[^\s\[\]",]+', sources) if word[:2] != "--"][:-1]:
                    self._add_source(source)
        for options in _MOUNT.findall(dockerfile):
            mount = dict(option.partition("=")[::2] for option in options.split(","))
            if mount.get("type", "bind") == "bind" and "from" not in mount:
                self._add_source(mount.get("source") or mount.get("src") or ".")

    def _add_source(self, source: str) -> None:
        path = posixpath.normpath(source.lstrip("/") or ".")
        if "://" in source or source.startswith("<<") or self._add(path):
            return
        if "$" not in path and "**" not in path and re.search(r"[*?]", path):
            for match in fnmatch.filter([name for name, _ in trees.walk(self.store, self.code)], path):
                self._add(match)
        else:
            self._add(".")  # such as a variable, which could be anything

    def apply(self, source: str) -> None:
        for path, text in self.rewritten.items():
            entry = trees.find(self.store, self.code, path)
            if entry and entry.kind == FILE:
                with open(f"{source}/{path}", "w", encoding="utf-8", errors="surrogateescape") as file:
                    file.write(text)


def dockerfile_inputs(store: Store, code: str, dockerfile: str) -> dict[str, str]:
    """What changes when, and only when, the image may."""
    recipe = Recipe(store, code, None)
    if not recipe._add(dockerfile):
        raise Unprepared(f"{dockerfile} is not in the job's code; is it ignored?")
    for ignores in (".dockerignore", ".containerignore", f"{dockerfile}.dockerignore"):
        recipe._add(ignores)
    recipe.add_copied(recipe._text(dockerfile))
    return recipe.inputs


def named_in(store: Store, code: str, lines: Sequence[str]) -> dict[str, str]:
    """The digests of the project's files that shell lines mention, as `bash install.sh` does."""
    found = {word: trees.find(store, code, word) for line in lines for word in re.findall(r"[\w./+-]+", line)}
    named = {word: entry.ref for word, entry in found.items() if entry and entry.kind == FILE}
    # `pip install .` copies the project's code into the environment, which is then good for that code alone.
    for arguments in _INSTALL.findall("\n".join(lines)):
        words = re.sub(r"(-e|--editable)\s+\S+|\[.*?\]|['\"]", "", arguments).split()
        for word in words:
            if (word == "." or "/" in word) and (entry := trees.find(store, code, word)):
                named[word] = entry.ref
    if re.search(r"setup\.py\s+install", "\n".join(lines)):
        named["."] = code
    return named
