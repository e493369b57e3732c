"""Finds the Pythons that a command may start, and their editable installs, without starting any."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate

from monkey.agent.files import names_in
from monkey.agent.folder.libraries import LINK_TREE, is_within, read_text

_FULL_PATH = r"""(['"])(/[^/].*?)\1"""


def site_folders(text: str, cwd: str, environments: Iterable[str]) -> list[str]:
    """The site-packages folders of this shell's Python, of `environments`, and of those that shell lines name."""
    prefixes = [*_on_path(cwd), *environments]
    prefixes += [os.path.join(cwd, expand(path)) for path in re.findall(r"([\w.~${}/+-]+)/bin/\w", text)]
    if names := re.findall(r"(?:activate|run\s+(?:--\S+\s+)*(?:-[np]|--name|--prefix))[\s=]+([\w.~/+-]+)", text):
        known = read_text(os.path.expanduser("~/.conda/environments.txt")).splitlines()
        prefixes += [prefix for prefix in known if os.path.basename(prefix) in names]
        prefixes += [os.path.join(cwd, expand(name)) for name in names if "/" in name]
    return list(dict.fromkeys(site for prefix in dict.fromkeys(prefixes) for site in _sites_of(prefix)))


def expand(path: str) -> str:
    return os.path.expanduser(os.path.expandvars(path))


def _on_path(cwd: str) -> Iterator[str]:
    for name in ("python", "python3"):
        for folder in os.get_exec_path():
            if os.access(os.path.join(cwd, folder, name), os.X_OK):
                prefix, last = os.path.split(os.path.normpath(os.path.join(cwd, folder)))
                if last == "shims":
                    yield from (f"{prefix}/versions/{version}" for version in _pyenv_versions(prefix, cwd))
                elif os.path.exists(f"{prefix}/pyvenv.cfg"):
                    yield prefix
                else:
                    yield os.path.dirname(os.path.dirname(os.path.realpath(f"{prefix}/{last}/{name}")))
                break


def _pyenv_versions(pyenv: str, folder: str) -> list[str]:
    chosen = os.environ.get("PYENV_VERSION", "").replace(":", " ")
    while not chosen and folder != "/":
        chosen, folder = read_text(f"{folder}/.python-version"), os.path.dirname(folder)
    wanted = tuple(f"{version}." for version in (chosen or read_text(f"{pyenv}/version")).split())
    return [version for version in _names(f"{pyenv}/versions") if f"{version}.".startswith(wanted)]


def _sites_of(prefix: str) -> Iterator[str]:
    settings = read_text(f"{prefix}/pyvenv.cfg")
    for python in _names(f"{prefix}/lib"):
        if python.startswith("python3."):
            places = [f"{prefix}/lib/{python}/site-packages"]
            if not settings or re.search(r"system-site-packages\s*=\s*true", settings):
                user = os.environ.get("PYTHONUSERBASE") or os.path.expanduser("~/.local")
                places += [f"{user}/lib/{python}/site-packages", f"{prefix}/local/lib/{python}/dist-packages"]
                places.append(os.path.expanduser(f"~/Library/Python/{python[6:]}/lib/python/site-packages"))
                places += [
                    f"{home}/../lib/{python}/site-packages" for home in re.findall(r"(?m)^home *= *(.+)", settings)
                ]
            yield from (os.path.realpath(place) for place in places if os.path.isdir(place))


def installs_in(site: str) -> tuple[list[str], list[str]]:
    """What its editable installs lead to: folders to search, and single packages or modules."""
    folders: list[str] = []
    modules: list[str] = []
    with contextlib.suppress(OSError), os.scandir(site) as entries:  # `flit install --symlink` makes links.
        links = [entry.path for entry in entries if entry.is_symlink()]
        own = [link for link in links if "-packages/" not in (target := os.readlink(link)) and "/.cache/" not in target]
        modules += filter(os.path.exists, map(os.path.realpath, own))
    for name in _names(site):
        for line in read_text(f"{site}/{name}").splitlines() if name.endswith(".pth") else ():
            if line.startswith(("import ", "import\t")):
                for finder in re.findall(r"import\s+(_\w+)", line):
                    modules += _mapped_by(read_text(f"{site}/{finder}.py"))
            elif line.strip() and not line.startswith("#"):
                path = os.path.realpath(os.path.join(site, line.rstrip()))
                if os.path.basename(path).startswith(LINK_TREE):
                    modules += [source for each in _names(path) for source in _linked_from(f"{path}/{each}")]
                elif not f"{path}/".startswith(f"{site}/"):
                    folders.append(path)
    return folders, modules


def _mapped_by(finder: str) -> list[str]:
    """The sources that a finder names: that of setuptools, hatch, pdm, scikit-build-core or meson-python."""
    lines = re.findall(r"(?m)^(?:MAPPING|NAMESPACES|F\.map_module|install\(\{).*", finder)
    builds = re.findall(_FULL_PATH, finder) if "MesonpyMetaFinder" in finder else []
    lines += [read_text(f"{build}/meson-info/intro-install_plan.json") for _, build in builds]
    paths = {
        os.path.realpath(path.removesuffix("/__init__.py")) for _, path in re.findall(_FULL_PATH, "\n".join(lines))
    }
    paths = {path for path in paths if not any(is_within(path, build) for _, build in builds)}
    outermost = sorted(path for path in paths if paths.isdisjoint(accumulate(path.split("/")[:-1], "{}/{}".format)))
    return [path if os.path.exists(path) else f"{path}.py" for path in outermost]


def _linked_from(path: str) -> list[str]:
    """The package or module that setuptools' strict mode has copied to `path`, with a link for each file."""
    if os.path.islink(path):
        return [os.path.realpath(path)]
    for name in sorted(_names(path), key=lambda name: not os.path.islink(f"{path}/{name}")):
        if found := _linked_from(f"{path}/{name}"):
            return [os.path.dirname(found[0])]
    return []


def _names(folder: str) -> list[str]:
    try:
        return names_in(folder)
    except OSError:
        return []
