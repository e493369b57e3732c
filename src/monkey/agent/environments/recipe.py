"""Which files of the project decide what an environment file installs."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from typing import Iterator, Sequence

from ..folder import libraries
from ..site.order import Order, Unprepared
from ..storage import trees
from ..storage.manifest import FILE, FOLDER, LINK, Entry
from ..storage.store import Store

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_UV_FILES = ("uv.lock", "pyproject.toml")
# A line of a requirements file, or of the `pip:` list in a conda file.
_LINE = re.compile(
    r"^(\s*(?:-\s+['\"]?)?)(-[rcef]\s*|--(?:requirement|constraint|editable|find-links)[=\s]+)?([^\s#]+)"
)
_QUOTED = re.compile(r"""["']([^"'\n]{1,200})["']""")
_COPY = re.compile(r"^\s*(?:COPY|ADD)\s+(.*)$", re.IGNORECASE | re.MULTILINE)
_MOUNT = re.compile(r"--mount=(\S+)")
_INSTALL = re.compile(r"\bpip[\d.]*\s+install\b([^;&|\n]*)")
_UV_SOURCE = re.compile(r'\b(editable|virtual|directory|path)\s*=\s*["\']([^"\']+)["\']')
_FULL_PATH = re.compile(r"""((?:-e|--editable|\b(?:editable|directory|path))[ =]+["']?)(?:file://)?(/[^\s"'#\[]+)""")
_COMPILES = re.compile(r"ext[_-]modules|Extension|cythonize|maturin|setuptools[_-]rust")
_COMPILED = (".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".pyx", ".pxd", ".rs", ".f", ".f90")


class Code:
    """The files that a build sees, by their paths from the project: its own, and those of its libraries."""

    def __init__(self, store: Store, project: str, origin: str = "/", sent: dict[str, str] | None = None) -> None:
        self.store = store
        self.origin = origin
        self.snapshots = {posixpath.relpath(path, origin): digest for path, digest in (sent or {}).items()}
        self.snapshots["."] = project

    @classmethod
    def of(cls, store: Store, order: Order) -> Code:
        return cls(store, order.code, order.origin or "/", order.libraries)

    def _locate(self, path: str) -> tuple[str, str] | None:
        """The innermost snapshot that has it, and its path there."""
        full = posixpath.normpath(posixpath.join(self.origin, path))
        places = {posixpath.normpath(f"{self.origin}/{place}"): code for place, code in self.snapshots.items()}
        for place in sorted(places, key=len, reverse=True):
            inside = posixpath.relpath(full, place)
            if libraries.is_within(full, place) and trees.find(self.store, places[place], inside):
                return places[place], inside
        return None

    def find(self, path: str) -> Entry | None:
        found = None if path.startswith("/") else self._locate(path)
        return trees.find(self.store, *found) if found else None

    def read(self, path: str) -> bytes:
        found = None if path.startswith("/") else self._locate(path)
        return (trees.read(self.store, *found) if found else None) or b""

    def walk(self, folder: str) -> Iterator[tuple[str, Entry]]:
        if (entry := self.find(folder)) and entry.kind == FOLDER:
            yield from trees.walk(self.store, entry.ref)


class Recipe:
    """`inputs` changes when, and only when, the dependencies may: an edit to the project's own code is no reason."""

    def __init__(self, code: Code, env_file: str | None) -> None:
        self.code = code
        self.inputs: dict[str, str] = {}
        self.rewritten: dict[str, str] = {}  # files that the build sees changed
        if env_file:
            if not self._add(env_file):
                raise Unprepared(f"the environment file {env_file} is not in the job's code; is it ignored?")
            if posixpath.basename(env_file) in _UV_FILES:
                self._add_uv_project(posixpath.dirname(env_file))
                for above in code.snapshots:  # the root of a workspace that the project is a member of
                    if set(above.split("/")) == {".."}:
                        self._add_uv_project(above)
            else:
                self._add_requirements(env_file)

    def _add(self, path: str) -> bool:
        path = posixpath.normpath(path)
        entry = self.code.find(self._followed(path))
        if entry:
            self.inputs[path] = entry.ref
        return entry is not None

    def _text(self, path: str) -> str:
        return libraries.decode(self.code.read(self._followed(path)))

    def _followed(self, path: str) -> str:
        path = posixpath.normpath(path)
        for _ in range(8):
            entry = self.code.find(path)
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
            if _COMPILES.search(self._text(path)):  # jobs import what the build compiled
                sources = {name: entry.ref for name, entry in self.code.walk(folder) if name.endswith(_COMPILED)}
                self.inputs.update({posixpath.join(folder, name): ref for name, ref in sources.items()})

    def _add_uv_project(self, folder: str) -> None:
        self._add_project(folder)
        for name in ("uv.lock", "uv.toml", ".python-version"):
            self._add(posixpath.join(folder, name))
        lock, project = (self._with_relative_paths(posixpath.join(folder, name), folder) for name in _UV_FILES)
        for kind, written in _UV_SOURCE.findall(lock or project):
            path = posixpath.normpath(posixpath.join(folder, written))
            is_editable = re.search(rf"(?m)^(?=.*editable\s*=\s*true).*{re.escape(written)}[\"']", project)
            beside = posixpath.join(path, "pyproject.toml")
            if not lock and beside not in self.inputs and self.code.find(beside):
                self._add_uv_project(path)
            if kind in ("editable", "virtual") or is_editable or path == (folder or "."):
                self._add_project(path)
            elif not path.endswith(".py"):
                self._add(path)

    def _add_requirements(self, file: str) -> None:
        folder = posixpath.dirname(file)
        base = folder if file.endswith((".yml", ".yaml")) else ""  # conda runs pip beside its file
        lines = self._with_relative_paths(file, base).splitlines()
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
            elif "/" in path or path == ".." or path.endswith((".whl", ".tar.gz", ".zip")):
                self._add(posixpath.join(base, path))
            elif named := re.search(r"@\s*(?:file:)?(\.[^\s#;]*)", line):
                self._add(posixpath.join(base, named[1]))

    def _with_relative_paths(self, file: str, base: str) -> str:
        """Its text, where a full path to the job's own code leads to the build's copy of that."""

        def relative(match: re.Match[str]) -> str:
            path = posixpath.relpath(match[2], self.code.origin)
            return (
                f"{match[1]}./{posixpath.relpath(match[2], f'{self.code.origin}/{base}')}"
                if self.code.find(path)
                else match[0]
            )

        text = self._text(file)
        if (changed := _FULL_PATH.sub(relative, text)) != text:
            self.rewritten[file] = changed
        return changed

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
            for match in fnmatch.filter([name for name, _ in self.code.walk(".")], path):
                self._add(match)
        else:
            self._add(".")  # such as a variable, which could be anything

    def apply(self, source: str) -> None:
        for path, text in self.rewritten.items():
            entry = self.code.find(path)
            if entry and entry.kind == FILE:
                with open(f"{source}/{path}", "w", encoding="utf-8", errors="surrogateescape") as file:
                    file.write(text)


def dockerfile_inputs(store: Store, code: str, dockerfile: str) -> dict[str, str]:
    """What changes when, and only when, the image may."""
    recipe = Recipe(Code(store, code), None)
    if not recipe._add(dockerfile):
        raise Unprepared(f"{dockerfile} is not in the job's code; is it ignored?")
    for ignores in (".dockerignore", ".containerignore", f"{dockerfile}.dockerignore"):
        recipe._add(ignores)
    recipe.add_copied(recipe._text(dockerfile))
    return recipe.inputs


def named_in(code: Code, lines: Sequence[str]) -> dict[str, str]:
    """The digests of the project's files that shell lines mention, as `bash install.sh` does."""
    found = {word: code.find(word) for line in lines for word in re.findall(r"[\w./+-]+", line)}
    named = {word: entry.ref for word, entry in found.items() if entry and entry.kind == FILE}
    # `pip install .` copies the project's code into the environment, which is then good for that code alone.
    for arguments in _INSTALL.findall("\n".join(lines)):
        words = re.sub(r"(-e|--editable)\s+\S+|\[.*?\]|['\"]", "", arguments).split()
        for word in words:
            if (word == "." or "/" in word) and (entry := code.find(word)):
                named[word] = entry.ref
    if re.search(r"setup\.py\s+install", "\n".join(lines)):
        named["."] = code.snapshots["."]
    return named
