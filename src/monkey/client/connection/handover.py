"""After an upgrade, a command puts a core of its own Monkey in place of the old one. Jobs run on meanwhile.

Where it should not, or cannot, it works with the core that is there, and says so once a day.
"""

import contextlib
import json
import os
import time
from collections.abc import Collection

from monkey.client.connection.requests import Requester
from monkey.client.connection.sockets import NotRunning
from monkey.client.connection.watch import note
from monkey.client.project.caches import Cache
from monkey.common.build import PACKAGE, Build
from monkey.common.home import Home

_A_DAY = 86400
_TO_RESTART = 60
_considered: set[tuple[str, bytes | str]] = set()


def is_new(home: Home) -> bool:
    """Whether its running core may be of another build. It is true once for each core that this process meets."""
    try:
        with open(home.core_record, "rb") as file:
            record = file.read()
    except OSError:
        return False
    if (home.path, record) in _considered:
        return False
    _considered.add((home.path, record))
    return _build_in(home) != _installed(home)


def _installed(home: Home) -> Build:
    """Every command asks, so the files are looked at only when a folder has changed, as installers and git make it."""
    cache = Cache(home, f"1 build {PACKAGE}")
    known = cache.load()
    with contextlib.suppress(OSError):
        if known and all(os.stat(path).st_ctime_ns == changed for path, changed in known["times"].items()):
            return Build(*known["build"])
    folders = [folder for folder, _, _ in os.walk(PACKAGE) if "__pycache__" not in folder]
    times = {path: os.stat(path).st_ctime_ns for path in (*folders, f"{PACKAGE}/__init__.py")}
    cache.save({"times": times, "build": tuple(build := Build.on_disk())})
    return build


def consider(home: Home, secrets: Collection[str]) -> None:
    """Replaces the running core, if this Monkey should."""
    from monkey.agent import processes
    from monkey.client.connection.core_process import CoreProcess

    mine, theirs = Build.on_disk(), _build_in(home)
    is_same_install = theirs and theirs.folder == mine.folder
    if theirs and theirs.label == mine.label and not mine.can_replace(theirs):
        return
    # A job's own Monkey may lie in a folder that goes when the job ends.
    if os.environ.get(processes.MARK, processes.CORE) != processes.CORE or not (process := CoreProcess.of(home)):
        return
    if theirs and not mine.can_replace(theirs):
        obstacle = "It is newer, so it stays. Upgrade this one."
    elif process.in_foreground and not is_same_install:
        obstacle = "It runs in the foreground, as a service does. Upgrade it there, and restart it."
    elif not is_same_install and (lacking := _lacking(home)):
        obstacle = f"It stays, since this one lacks {', '.join(lacking)}. Install that here."
    else:
        if _restart_in_place(home, theirs) if process.in_foreground else _replace(home, secrets, theirs):
            note(f"Restarted the core as this Monkey, {mine.label}. Running jobs go on.")
        return
    core = f"Monkey {theirs.label} from {theirs.folder}" if theirs else "an older Monkey"
    if _is_due(home, topic := f"{theirs} {mine}"):
        note(f"The running core is {core}, and this is {mine.label}. {obstacle}")
        _put_off(home, topic)


def consider_far(client: Requester) -> None:
    """Once a day, and when this Monkey has changed. Over ssh, the Monkey there gets to hand over first."""
    assert client.far
    if (client.home.path, client.far.address) in _considered:
        return
    _considered.add((client.home.path, client.far.address))
    mine = Build.on_disk()
    if _is_due(client.home, topic := f"{client.far.address} {mine.label}"):
        client.far.renew()
        if (status := client.get("core")).get("build") != mine.label:
            theirs = status.get("build", f"{status['version']}, an older build")
            note(
                f"The core at {client.far.address} is Monkey {theirs}, and this is {mine.label}. "
                "Install the same on both machines, then run `monkey core start` there."
            )
        _put_off(client.home, topic)


def _build_in(home: Home) -> Build | None:
    """None for a core from before builds were recorded."""
    try:
        with open(home.core_record, "rb") as file:
            recorded = json.load(file)["build"]
        return Build(*(recorded[name] for name in Build._fields))
    except (OSError, ValueError, KeyError):
        return None


def _replace(home: Home, secrets: Collection[str], theirs: Build | None) -> bool:
    """Under one lock, or an old command that is following a log would start the old core again."""
    from monkey.client.connection import launcher, maintenance

    with launcher.start_lock(home):
        if _build_in(home) != theirs:  # Another command was first.
            return False
        maintenance.stop_core(home)
        launcher.start_locked(home, secrets).close()
    return True


def _restart_in_place(home: Home, theirs: Build | None) -> bool:
    """It keeps its pid, so its service manager goes on looking after it."""
    asker, deadline = Requester(home), time.monotonic() + _TO_RESTART
    with contextlib.suppress(NotRunning):
        asker.post("core/restart")
    while time.monotonic() < deadline:
        with contextlib.suppress(NotRunning):
            if _build_in(home) not in (theirs, None):
                return bool(asker.get("core"))
        time.sleep(0.05)
    return False


def _lacking(home: Home) -> list[str]:
    """The extras and plugins that the running core uses, and that this install does not have."""
    from importlib.metadata import entry_points

    from monkey.spec.providers.clouds import working_clouds

    try:
        status = Requester(home).get("core")
    except NotRunning:
        return []
    types = set(status["providers"].values())
    clouds = working_clouds()
    modules = {cloud.sdk for kind, cloud in clouds.items() if kind in types and cloud.sdk} | (types & {"kubernetes"})
    modules |= set(status.get("extras", ()))
    if os.path.exists(home.database_file):
        modules.add("psycopg")
    plugins = types - entry_points(group="monkey.providers").names - clouds.keys()
    return sorted([*(name for name in modules if not _has(name)), *(f"the provider type {name}" for name in plugins)])


def _has(module: str) -> bool:
    from importlib.util import find_spec

    try:
        return bool(find_spec(module))
    except ImportError:
        return False


def _marker(home: Home, topic: str) -> str:
    import zlib

    return home.join("cache", "builds", f"{zlib.crc32(ascii(topic).encode()):08x}")


def _is_due(home: Home, topic: str) -> bool:
    try:
        return time.time() - os.stat(_marker(home, topic)).st_mtime > _A_DAY
    except OSError:
        return True


def _put_off(home: Home, topic: str) -> None:
    with contextlib.suppress(OSError):
        home.create()
        os.makedirs(home.join("cache"), 0o700, exist_ok=True)
        os.makedirs(home.join("cache", "builds"), 0o700, exist_ok=True)
        with open(_marker(home, topic), "w") as file:
            file.write(ascii(topic))
