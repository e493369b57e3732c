"""Finds and freezes the local code that a job can import from outside its project's files."""

import contextlib
import itertools
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence

from monkey.agent.folder.libraries import is_within, read_text
from monkey.agent.storage.listing import Listing, insert, is_environment, stamp_of, stamps
from monkey.agent.storage.store import Writer
from monkey.client.project import git
from monkey.client.project.code import find, list_code
from monkey.client.project.keys import Keys
from monkey.client.project.libraries import editable, path_edits
from monkey.client.project.libraries.path_dependencies import path_dependencies, workspace_of
from monkey.client.project.snapshots import snapshot, snapshot_repository
from monkey.common import build
from monkey.common.home import Home
from monkey.spec.job.config import Code, Run
from monkey.spec.job.libraries import Libraries, Search
from monkey.spec.job.submission import Environment

_MONKEY = os.path.dirname(build.PACKAGE)
_MODULES = (".py", ".so")
_TEXTS = (".py", ".yaml", ".yml", ".json", ".toml", ".sh", ".gin")  # that may name a module
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_SCRIPT = r"[\w./+-]+\.(?:sh|bash|sbatch|slurm)\b"
_VALUE = r"""\bPYTHONPATH=((?:"[^"]*"|'[^']*'|\$\((?:\([^)]*\)|[^)])*\)|`[^`]*`|[^\s;&|])+)"""
_LARGE = 10 << 20  # a local job gets a link to a larger file, and not a copy


def search_of(
    root: str, workdir: str, command: Sequence[str], run: Run, environments: Iterable[str], *, far: bool
) -> Search:
    """Where the command would look for modules in this shell. `environments` are those within the project."""
    cwd = os.path.normpath(os.path.join(root, workdir))
    line = " ".join(command)
    scripts = [os.path.join(cwd, path) for path in re.findall(_SCRIPT, line)]
    scripts += [f"{cwd}/{path}" for script in scripts for path in re.findall(_SCRIPT, read_text(script))]
    texts = [line, *map(read_text, scripts), "\n".join(run.before)]
    assigned = [entry for text in texts for entry in _assigned_in(text)]
    starts = [cwd, *map(os.path.dirname, scripts)]
    guesses = tuple(sorted({os.path.relpath(each, root) for text in texts for each in _guessed_in(text, starts)}))
    paths = []
    for entry in filter(
        None, [*(entry for entry, is_sure in assigned if is_sure), *run.env.get("PYTHONPATH", "").split(":")]
    ):
        paths.append(entry if os.path.isabs(entry) else os.path.relpath(os.path.join(cwd, entry), root))
    paths = [path for path in paths if path.split("/")[0] in ("", "..")]
    named = re.findall(r"(?:-m\s+|\bimport\s+|\bfrom\s+|_target_=)(\w+)|(\w+\.py|ipynb)\b", "\n".join(texts))
    words = tuple(sorted({module or script for module, script in named}))
    if far:
        return Search((), tuple(path for path in paths if not os.path.isabs(path)), words, guesses, workdir)
    for entry in filter(None, os.environ.get("PYTHONPATH", "").split(":")):
        full = os.path.normpath(os.path.join(cwd, entry))
        paths += [full] if os.path.isabs(entry) or not is_within(full, root) else []
    prefixes = [f"{root}/{path}" for path in environments]
    if any("uv run" in text for text in texts) and (workspace := workspace_of(root)):
        prefixes.append(f"{workspace}/.venv")
    sites = editable.site_folders("\n".join(texts), cwd, prefixes)
    kept = [site for site in sites if any(map(_is_local, itertools.chain(*editable.installs_in(site))))]
    # A script that replaces PYTHONPATH takes the job's hook off it, so the environment must then have the hook.
    is_replaced = any("$PYTHONPATH" not in value.replace("{", "") for value in re.findall(_VALUE, "\n".join(texts)))
    return Search(tuple(sites if is_replaced else kept), tuple(dict.fromkeys(paths)), words, guesses, workdir)


def _assigned_in(text: str) -> Iterator[tuple[str, bool]]:
    """The folders that shell lines put on PYTHONPATH, and whether each can be told without running the lines."""
    for match in re.finditer(_VALUE, text):
        has_moved = re.search(r"\b(cd|pushd)\s", text[: match.start()])
        value = re.sub(r"""['"]|\$PYTHONPATH\b|\$\{PYTHONPATH\b(?:\{[^}]*\}|[^}])*\}""", "", match[1])
        for entry in map(editable.expand, re.sub(r"\$\{?PWD\b\}?|\$\(pwd\)|`pwd`", ".", value).split(":")):
            if entry:
                yield entry, not re.search(r"[$`]", entry) and (os.path.isabs(entry) or not has_moved)


def _guessed_in(text: str, starts: list[str]) -> list[str]:
    """Where the others may lead: their plain ends, from each folder that the lines go to or put in a variable."""
    ends = [re.sub(r".*(?:\$\w+|[)}`])", ".", entry) for entry, is_sure in _assigned_in(text) if not is_sure]
    if not ends:
        return []
    lines = re.findall(r"(?:\b(?:cd|pushd)\s|\w=)(.*)", text)
    words = {word for line in lines for word in re.findall(r"""(?<![^\s"'=)}])[\w./~-]+|(?<=\w)/\.\.[\w./-]*""", line)}
    ways = {
        ".",
        *(editable.expand(way) for word in words for way in (word, f"./{word}")),
        *[".."] * ("dirname" in text),
    }
    places = filter(os.path.isdir, {os.path.join(start, way) for start in starts for way in ways})
    return [path for place in places for end in ends if os.path.isdir(path := os.path.join(place, end))]


def _is_local(path: str) -> bool:
    """Whether it is code that someone may edit, and not installed packages or Monkey's own."""
    is_installed = path.endswith("-packages") or re.search(r"/(site|dist)-packages/|/monkey_agent/injob$", path)
    return not is_installed and not is_within(path, _MONKEY) and os.access(path, os.W_OK)


class LibraryListings:
    """The libraries as they are now, listed but not yet stored.

    `sent` go wherever the job runs, and `local` only to a job that gets this shell. Neither holds a key: a job on this
    machine reaches those files through links.
    """

    def __init__(
        self,
        home: Home,
        root: str,
        code: Listing,
        not_code: Sequence[str],
        search: Search,
        environment: Environment,
        run: Run,
        far: bool = False,
    ) -> None:
        self.home = home
        self.root = root
        self.search = search
        self._code = code
        self._not_code = not_code
        self._versioned: list[str] = []  # dependencies whose build asks git for their version
        added = path_edits.imported(home, root, code, search, self._is_outside)
        near = [module for module in added if os.path.commonpath([module, root]) != "/"]  # /opt/x may be the host's
        self.sent = self._list_modules(
            [*self._on_path(each for each in search.paths if not os.path.isabs(each)), *near]
        )
        env_file = None if environment.type == "docker" else environment.file
        for path in path_dependencies(root, env_file, [*run.setup, *run.before]):
            self._add_dependency(path)
        uses_shells = environment.type == "none" or environment.remote_only
        installs = [editable.installs_in(site) for site in search.sites] if uses_shells else []
        modules = self._on_path([*search.paths, *(folder for folders, _ in installs for folder in folders)])
        modules += [*added, *(module for _, single in installs for module in single)]
        self.local = {} if far else self._list_modules(modules)
        self.keys: dict[str, bool] = {}  # by its path from the project: whether it was to be sent
        for folder, listing in self.local.items():
            self._take_keys_out(folder, listing, _keep_to_what_is_imported(folder, listing, self.root), is_sent=False)
        for folder, listing in self.sent.items():
            self._take_keys_out(folder, listing, [], is_sent=True)

    def _take_keys_out(self, folder: str, listing: Listing, ignored: list[str], *, is_sent: bool) -> None:
        keys = Keys(self.home, folder, of=f"{folder} {is_sent}")
        for path in keys.take_out(listing, ignored={each[len(folder) + 1 :] for each in ignored if each[-3:] == ".py"}):
            self.keys[os.path.relpath(f"{folder}/{path}", self.root)] = is_sent
        keys.remember()

    def freeze(self, writer: Writer) -> Libraries:
        def store(listings: dict[str, Listing], purpose: str) -> dict[str, str]:
            return {path: snapshot(self.home, writer, path, each, purpose).ref for path, each in listings.items()}

        sent = store(self.sent, "sent library")
        sent |= {path: self._with_git(writer, path, sent[path]) for path in self._versioned}
        return Libraries(sent, store(self.local, "local library"), self.search)

    def _with_git(self, writer: Writer, folder: str, code: str) -> str:
        """Its snapshot, with the small `.git` that a project gets."""
        with contextlib.suppress(git.GitFailed):
            if status := git.status(real := os.path.realpath(folder)):
                small = snapshot_repository(self.home, writer, real, status, self.sent[folder], [])
                return writer.add_tree({**writer.tree(code), ".git": writer.add_tree(writer.tree(small))}).ref
        return code

    def _is_outside(self, folder: str) -> bool:
        """Whether it holds local code that the job's own folder lacks."""
        return (
            not self._is_in_job(folder) and _is_local(folder) and os.path.isdir(folder) and os.access(folder, os.R_OK)
        )

    def _is_in_job(self, path: str) -> bool:
        """Whether the job's own folder has it."""
        if not is_within(path, self.root) or path == self.root:
            return path == self.root
        inside = os.path.relpath(path, self.root)
        return bool(find(self._code, inside)) or any(is_within(inside, each) for each in self._not_code)

    def _on_path(self, folders: Iterable[str]) -> list[str]:
        """The top-level packages and modules in these folders."""
        found: list[str] = []
        for folder in dict.fromkeys(os.path.realpath(os.path.join(self.root, each)) for each in folders):
            if _is_local(folder) and not self._is_in_job(folder):
                with contextlib.suppress(OSError), os.scandir(folder) as entries:
                    names = [entry.name for entry in entries]
                    if any(name.endswith(".dist-info") for name in names):  # as `pip install --target` leaves it
                        continue
                    modules = [f"{folder}/{name}" for name in names if _is_importable(f"{folder}/{name}")]
                    found += modules if ".git" in names else self._less_other_projects(folder, modules)
        return found

    def _less_other_projects(self, folder: str, modules: list[str]) -> list[str]:
        """A folder such as ~/code holds many repositories, of which only those count that the job's code mentions."""
        unnamed = {os.path.basename(each) for each in modules if os.path.exists(f"{each}/.git")}
        unnamed -= set(self.search.words)
        pending: list[tuple[str, Listing | None]] = [(self.root, self._code)]
        pending += [
            (each, None) for each in modules if os.path.basename(each) in self.search.words and os.path.isdir(each)
        ]
        while unnamed and pending:
            top, listing = pending.pop()
            for path, stamp in stamps(self._list(top, set()) if listing is None else listing):
                if unnamed and path.endswith(_TEXTS) and stamp[1] < 1 << 20:
                    text = read_text(f"{top}/{path}")
                    named = {name for name in unnamed if name in text and re.search(rf"\b{name}\b", text)}
                    pending += [(f"{folder}/{name}", None) for name in named]
                    unnamed -= named
        return [each for each in modules if each == self.root or os.path.basename(each) not in unnamed]

    def _list_modules(self, modules: Iterable[str]) -> dict[str, Listing]:
        by_folder: dict[str, set[str]] = {}
        for module in modules:
            is_lacking = module == self.root or not self._is_in_job(module)
            if is_lacking and _is_local(module):
                by_folder.setdefault(os.path.dirname(module), set()).add(os.path.basename(module))
        listings: dict[str, Listing] = {}
        for folder, names in sorted(by_folder.items()):
            with os.scandir(folder) as entries:
                others = {entry.name for entry in entries if entry.name not in names and entry.is_dir()}
            found = self._list(folder, others)
            top = self._top_of(folder)
            listing = listings.setdefault(top, {})
            for name in names & found.keys():
                insert(listing, os.path.relpath(f"{folder}/{name}", top), found[name])
        return listings

    def _top_of(self, folder: str) -> str:
        """The root of its package's project, so that paths from a module's `__file__` lead where they did."""
        for each in (folder, os.path.dirname(folder)):
            if each != self.root and any(os.path.exists(f"{each}/{name}") for name in _PROJECT_FILES):
                return each
        return folder

    def _list(self, folder: str, leave_out: set[str]) -> Listing:
        folder = os.path.realpath(folder)
        own = {os.path.relpath(path, folder) for path in (self.root, self.home.path) if is_within(path, folder)}
        return list_code(folder, [Code()], leave_out | own).listing

    def _add_dependency(self, path: str) -> None:
        if self._is_in_job(path):
            return
        if os.path.isdir(path):
            self.sent[path] = self._list(path, set())
            settings = "".join(read_text(f"{path}/{name}") for name in _PROJECT_FILES)
            self._versioned += [path] * bool(
                re.search(r"setuptools[_-]scm|scm_version|-vcs|version(eer|ing)", settings)
            )
        else:
            folder, name = os.path.split(path)
            self.sent.setdefault(folder, {})[name] = stamp_of(os.stat(path))


def _is_importable(path: str, depth: int = 0) -> bool:
    """A folder with no __init__.py counts if it holds a module or a package."""
    name = os.path.basename(path)
    if not name.partition(".")[0].isidentifier() or name.endswith(_MODULES):
        return name.endswith(_MODULES) and os.path.isfile(path)
    if os.path.exists(f"{path}/__init__.py"):
        return True
    if depth or not name.isidentifier() or is_environment(path):
        return False
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        return any(_is_importable(entry.path, 1) for entry in itertools.islice(entries, 200))
    return False


def _keep_to_what_is_imported(folder: str, listing: Listing, project: str) -> list[str]:
    """Drop what the job may as well get a link to. Add and return the modules that are ignored or behind a link."""
    added = []
    for name, value in list(listing.items()):
        if not isinstance(value, dict) and (stat.S_ISLNK(value[0]) or (value[1] > _LARGE and name[-3:] != ".py")):
            del listing[name]
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name not in listing and entry.path != project:
                if entry.name.endswith(_MODULES) and entry.is_file() and entry.stat().st_size <= _LARGE:
                    listing[entry.name] = stamp_of(entry.stat())
                    added.append(entry.path)
                elif os.path.exists(f"{entry.path}/__init__.py") and not _leads_back(entry.path):
                    listing[entry.name] = {}
            if isinstance(below := listing.get(entry.name), dict):
                added += _keep_to_what_is_imported(entry.path, below, project)
    return added


def _leads_back(path: str) -> bool:
    """Whether it is a link to a folder that the way to it has passed."""
    parents = itertools.accumulate(f"/{name}" for name in path.split("/")[1:-1])
    return os.path.islink(path) and os.path.realpath(path) in map(os.path.realpath, parents)
