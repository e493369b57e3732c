"""Filling an empty home from a backup. The history comes last, so a restore that is cut short can be repeated."""

import contextlib
import os
import shutil

from monkey.agent import files
from monkey.agent.site.layout import Site
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.home import Home
from monkey.core import home_lock
from monkey.core.backup import copying
from monkey.core.backup.backup import Backup, Contents
from monkey.core.launches.checkpoints import HOLDER
from monkey.core.store.db import copies
from monkey.core.store.db.address import Address
from monkey.core.store.db.connect import connect
from monkey.core.store.db.database import Database


def restore(home: Home, folder: str, trial: bool = False) -> dict[str, object]:
    backup, site = Backup(os.path.realpath(folder)), Site(home.site)
    draft = f"{home.database}.draft"
    with contextlib.ExitStack() as held:
        home_lock.occupy(home, held)
        record = check(home, folder)
        if os.access(backup.path, os.W_OK):  # a backup may be mounted read-only
            held.enter_context(backup.alone())
        copies.remove_sqlite(draft)
        shutil.copyfile(backup.database, draft)
        with contextlib.closing(Database(connect(draft, on_network=True))) as db:
            contents = Contents.of(db)
            damaged = copying.copy_snapshots(backup.site.store, site.store, contents.snapshots)
            for job, digests in contents.checkpoints.items():
                damaged += copying.copy_snapshots(backup.site.checkpoints(job).store, site.store_for(job), digests)
                site.checkpoints(job).hold(HOLDER, digests)
            copies.start_anew(db, os.readlink(link) if os.path.islink(link := backup.site.id_link) else None)
            if trial:
                copies.disown(db)
        copying.copy_files(f"{backup.site.path}/logs", f"{site.path}/logs")
        if not trial:
            copying.copy_files(backup.settings, home.path)
        files.sync_folder(home.path)
        copies.remove_sqlite(home.database)
        os.rename(draft, home.database)
        copies.remove_sqlite(draft)
        files.sync_path(home.path)
    facts = {"made_at": record["made_at"], "jobs": contents.jobs, "secrets": record["secrets"], "damaged": damaged}
    return {"home": home.path, **facts}


def check(home: Home, folder: str) -> dict[str, object]:
    """Returns the backup's record. The home's core may be running."""
    record = _record_of(Backup(os.path.realpath(folder)))
    if Address.of(home) or copies.has_jobs(home.database):
        raise MonkeyError(f"{home.path} has a history, which this would replace. Move it aside, or set MONKEY_HOME.")
    return record


def _record_of(backup: Backup) -> dict[str, object]:
    match files.read_json(backup.record):
        case {"v": 1, "made_at": float(), "secrets": bool()} as record if os.path.exists(backup.database):
            return dict(record)
        case {"v": 1}:
            raise UsageError(f"The backup in {backup.path} was never finished.")
        case {"v": _}:
            raise UsageError(f"A newer Monkey made the backup in {backup.path}. Upgrade this one.")
    raise UsageError(f"{backup.path} is not a folder that `monkey core backup` made.")
