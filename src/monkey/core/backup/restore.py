"""Filling an empty home from a backup. The history comes last, so a restore that is cut short can be repeated."""

import contextlib
import os
import shutil
import sqlite3
import time
from typing import Any

from monkey.agent import files
from monkey.agent.site.layout import Site
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.home import Home
from monkey.core.backup import copying, history
from monkey.core.backup.backup import Backup, Contents
from monkey.core.daemon import home_lock
from monkey.core.jobs.model import FINAL, Outcome, Standing, State
from monkey.core.launches.checkpoints import HOLDER
from monkey.core.store.db.address import Address
from monkey.core.store.db.changes import Changes
from monkey.core.store.db.connect import connect
from monkey.core.store.db.database import Database
from monkey.core.store.db.schema import attempts, jobs, launches, notices, settings, sweeps


def restore(home: Home, folder: str, trial: bool = False) -> dict[str, Any]:
    backup, site = Backup(os.path.realpath(folder)), Site(home.site)
    draft = f"{home.database}.draft"
    with contextlib.ExitStack() as held:
        home_lock.occupy(home, held)
        record = check(home, folder)
        if os.access(backup.path, os.W_OK):  # a backup may be mounted read-only
            held.enter_context(backup.alone())
        history.remove_sqlite(draft)
        shutil.copyfile(backup.database, draft)
        with contextlib.closing(Database(connect(draft, on_network=True))) as db:
            contents = Contents.of(db)
            damaged = copying.copy_snapshots(backup.site.store, site.store, contents.snapshots)
            for job, digests in contents.checkpoints.items():
                damaged += copying.copy_snapshots(backup.site.checkpoints(job).store, site.store_for(job), digests)
                site.checkpoints(job).hold(HOLDER, digests)
            _start_anew(db, backup)
            if trial:
                _disown(db)
        copying.copy_files(f"{backup.site.path}/logs", f"{site.path}/logs")
        if not trial:
            copying.copy_files(backup.settings, home.path)
        copying.sync(home.path)
        history.remove_sqlite(home.database)
        os.rename(draft, home.database)
        history.remove_sqlite(draft)
        files.sync_path(home.path)
    facts = {"made_at": record["made_at"], "jobs": contents.jobs, "secrets": record["secrets"], "damaged": damaged}
    return {"home": home.path, **facts}


def check(home: Home, folder: str) -> dict[str, Any]:
    """Returns the backup's record. The home's core may be running."""
    record = _record_of(Backup(os.path.realpath(folder)))
    if Address.of(home) or _has_jobs(home.database):
        raise MonkeyError(f"{home.path} has a history, which this would replace. Move it aside, or set MONKEY_HOME.")
    return record


def _record_of(backup: Backup) -> dict[str, Any]:
    match files.read_json(backup.record):
        case {"v": 1, "made_at": float(), "secrets": bool()} as record if os.path.exists(backup.database):
            return dict(record)
        case {"v": 1}:
            raise UsageError(f"The backup in {backup.path} was never finished.")
        case {"v": _}:
            raise UsageError(f"A newer Monkey made the backup in {backup.path}. Upgrade this one.")
    raise UsageError(f"{backup.path} is not a folder that `monkey core backup` made.")


def _has_jobs(path: str) -> bool:
    if not os.path.exists(path):
        return False
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as db:  # which, unlike `connect`, migrates nothing
        return any(db.execute("PRAGMA table_info(jobs)")) and any(db.execute("SELECT 1 FROM jobs LIMIT 1"))


def _start_anew(db: Database, backup: Backup) -> None:
    if counter := db.setting("counter"):  # ids given since the backup are known to machines, and must not come again
        db.write(Changes(settings={"counter": {**counter, "offset": counter["offset"] + 1 + os.urandom(1)[0]}}))
    if os.path.islink(backup.site.id_link):  # what ran in the old home is gone, and need not be waited for
        with db.writing() as connection:
            was_local = launches.c.site.contains(os.readlink(backup.site.id_link))
            connection.execute(launches.update().where(was_local).values(site=""))


def _disown(db: Database) -> None:
    """A trial's core is a stranger to every machine, cloud and user, and has nothing to run, stop or announce."""
    now, why = time.time(), "it was unfinished in the backup, and this restore is a trial"
    with db.writing() as connection:
        for statement in (
            settings.delete().where(settings.c.key.in_(("core_id", "providers"))),
            notices.delete(),
            launches.update().values(standing=Standing.CLOSED, holds=False, rate=0),
            attempts.update().where(attempts.c.outcome.is_(None)).values(outcome=Outcome.CANCELLED, ended_at=now),
            jobs.update().where(jobs.c.state.not_in(FINAL)).values(state=State.CANCELLED, reason=why, ended_at=now),
            jobs.update().values(active=False, notifies=False, private=None),
            jobs.update().values(output_provider=None, output_instance=None),
            attempts.update().values(output_provider=None, output_instance=None),
            sweeps.update().values(private=None, notifies=False),
            sweeps.update().where(sweeps.c.ended_at.is_(None)).values(halt="cancelled", ended_at=now),
        ):
            connection.execute(statement)
    if team := db.setting("team"):
        db.write(Changes(settings={"team": {**team, "listen": None}}))
