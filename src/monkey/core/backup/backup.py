"""A backup of a home whose core may be running.

The history is copied first, as of one moment, and then the files that it names. `gc` is kept out meanwhile, so none of
them can go. A second backup into the same folder adds files, then replaces the history, and only then removes what is
no longer needed: the folder holds a whole backup throughout.
"""

import contextlib
import glob
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from monkey import __version__
from monkey.agent import files
from monkey.agent.site.layout import Site
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.home import Home
from monkey.core.backup import copying
from monkey.core.jobs.lifecycle.checkpoints import added
from monkey.core.launches.checkpoints import HOLDER, describe
from monkey.core.store.db import copies
from monkey.core.store.db.address import Address
from monkey.core.store.db.changes import Changes
from monkey.core.store.db.connect import connect
from monkey.core.store.db.database import Database

# What a core makes again by itself, what is copied another way, and the database's password.
_LEFT_OUT = re.compile(r"site|run|cache|ballast|core\.json|.*\.(lock|tmp)|database\..*|monkey\.(db|log|status).*")
# Any other file may be a key that providers.yml names.
_NOT_SECRET = ("providers.yml", "hosts", "web.json", "web.totals", "clouds/*/machines.json", "clouds/*/account.json")


class Backup:
    """Where each thing lives in a backup's folder."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.record = f"{path}/backup.json"
        self.database = f"{path}/monkey.db"
        self.settings = f"{path}/home"
        self.site = Site(f"{path}/site")

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        try:
            with files.locked(f"{self.path}/lock", timeout=0):
                yield
        except files.Busy:
            raise MonkeyError(f"Another backup or restore is using {self.path}. Wait for it to end.") from None


@dataclass
class Contents:
    """The files that a history names."""

    jobs: int
    snapshots: list[str]
    checkpoints: dict[str, list[str]]  # by job
    launches: set[str]

    @classmethod
    def of(cls, db: Database) -> "Contents":
        checkpoints = {job: [each.snapshot for each in kept] for job, kept in db.checkpoints().items()}
        return cls(sum(db.counts().values()), db.snapshots(only_at_home=True), checkpoints, db.launch_names())


def back_up(home: Home, folder: str, secrets: bool) -> dict[str, object]:
    backup, site = Backup(os.path.realpath(folder)), Site(home.site)
    _check(home, backup)
    draft = f"{backup.database}.draft"
    with backup.alone(), site.store.lock():
        if not os.path.exists(backup.record):
            files.write_json(backup.record, {"v": 1})
        began = time.time()
        copies.snapshot(home, draft)
        with contextlib.closing(Database(connect(draft, on_network=True))) as db:
            core_id = db.setting("core_id")
            if (files.read_json(backup.record) or {}).get("core_id", core_id) != core_id:
                copies.remove_sqlite(draft)
                raise UsageError(f"{backup.path} holds the backup of another home. Choose another folder.")
            contents = Contents.of(db)
            settings = _copy_settings(home, backup, secrets)
            _copy_checkpoints(site, backup.site, db, contents.checkpoints)
            damaged = copying.copy_snapshots(site.store, backup.site.store, contents.snapshots)
            for name in contents.launches:
                copying.copy_files(site.launch(name).logs, backup.site.launch(name).logs)
            elsewhere = len(db.jobs_with_outputs_away())
        copying.copy_files(site.id_link, backup.site.id_link)
        files.sync_folder(backup.path)
        os.replace(draft, backup.database)
        copies.remove_sqlite(draft)
        facts = {"made_at": began, "jobs": contents.jobs, "secrets": secrets, "damaged": damaged}
        files.write_json(backup.record, {"v": 1, "version": __version__, "core_id": core_id, **facts})
        _drop_the_rest(backup, contents, settings)
    return {"folder": backup.path, **facts, "outputs_elsewhere": elsewhere, "size": files.disk_use(backup.path)}


def _check(home: Home, backup: Backup) -> None:
    if not (Address.of(home) or os.path.exists(home.database)):
        raise UsageError(f"{home.path} has no history to back up. Is MONKEY_HOME right?")
    if f"{backup.path}/".startswith(f"{home.path}/"):
        raise UsageError("A backup inside the home would be lost with it. Choose a folder elsewhere.")
    if set(files.names_in(backup.path)) - {"lock", "lost+found"} and not os.path.exists(backup.record):
        raise UsageError(f"{backup.path} holds other files. Choose a new folder, or that of an earlier backup.")
    os.makedirs(backup.path, exist_ok=True)
    os.chmod(backup.path, 0o700)


def _copy_settings(home: Home, backup: Backup, secrets: bool) -> set[str]:
    if secrets:
        names = [name for name in os.listdir(home.path) if not _LEFT_OUT.fullmatch(name)]
    else:
        names = [name for each in _NOT_SECRET for name in glob.glob(each, root_dir=home.path)]
    sources = {name: os.path.realpath(home.join(name)) for name in names}  # providers.yml may be a link
    return {path for name in names for path in copying.copy_files(sources[name], f"{backup.settings}/{name}")}


def _copy_checkpoints(site: Site, target: Site, db: Database, named: dict[str, list[str]]) -> None:
    """A running job drops its old ones all the time. The backup's history is made to name those that were copied."""
    for job_id, digests in named.items():
        source, job = site.checkpoints(job_id), db.job(job_id)
        assert job

        def copy(digest: str) -> bool:
            return not copying.copy_snapshots(source.store, target.checkpoints(job_id).store, [digest])  # noqa: B023

        with source.store.lock():
            copied = list(filter(copy, digests))
            kept = replace(job, checkpoints=tuple(each for each in job.checkpoints if each.snapshot in copied))
            if job.checkpoint and job.checkpoint not in copied:
                newest = next(filter(copy, (each["digest"] for each in reversed(source.held_by(HOLDER)))), None)
                kept = replace(kept, checkpoint=newest)
                if newest and newest not in copied:
                    kept = added(kept, describe(source, newest, job.checkpoints[-1].attempt))
        if kept != job:
            db.write(Changes(jobs={job_id: (job, kept)}))
        digests[:] = [each.snapshot for each in kept.checkpoints]


def _drop_the_rest(backup: Backup, contents: Contents, settings: set[str]) -> None:
    site = backup.site
    site.store.sweep(contents.snapshots)
    for job in files.names_in(f"{site.path}/checkpoints"):
        if job in contents.checkpoints:
            site.checkpoints(job).store.sweep(contents.checkpoints[job])
        else:
            files.remove(site.checkpoints(job).path)
    for name in set(files.names_in(f"{site.path}/logs")) - contents.launches:
        files.remove(site.launch(name).logs)
    for parent, _, names in os.walk(backup.settings):
        for path in {f"{parent}/{name}" for name in names} - settings:
            files.remove(path)
