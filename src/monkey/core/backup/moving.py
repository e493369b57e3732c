"""Giving a home another database. Until its last step a home keeps the one it had, so any of this can be repeated."""

import contextlib
import os
import time
from collections.abc import Iterator

from sqlalchemy import Connection

from monkey.agent import files
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.home import Home
from monkey.core import home_lock
from monkey.core.store.db import copies
from monkey.core.store.db.address import Address
from monkey.core.store.db.connect import bring_up_to_date, connect
from monkey.core.store.db.line import Line
from monkey.core.store.db.opening import open_home
from monkey.core.store.db.ownership import (
    MARK,
    MOVED,
    note_tenant,
    occupant,
    owner_of,
    set_setting,
    setting,
    take,
    was_tenant,
)
from monkey.core.store.db.server import Server

SQLITE = "sqlite"


def reach(home: Home, url: str) -> dict[str, object]:
    if url != SQLITE:
        Server(url).connect().close()
    return {}


def use(home: Home, url: str) -> dict[str, object]:
    """Point the home at a database that is empty or has its history. It leaves no jobs behind."""
    return _change(home, url, may_move=False)


def move(home: Home, url: str) -> dict[str, object]:
    return _back_to_sqlite(home) if url == SQLITE else _change(home, url, may_move=True)


def _change(home: Home, url: str, *, may_move: bool) -> dict[str, object]:
    server = Server(url)
    with contextlib.ExitStack() as held:
        on_network = home_lock.occupy(home, held)
        target = held.enter_context(server.connect())
        take(server, target)
        address = Address.of(home)
        source = None if address else held.enter_context(contextlib.closing(open_home(home, on_network=on_network)))
        core_id, count = (address.core_id, None) if address else _contents(source)
        owner = owner_of(server, target)
        is_fresh = not address and not count
        if owner and owner != core_id and not (is_fresh and was_tenant(target, home)):
            raise MonkeyError(
                f"Another home has its history in {server.name}: {occupant(target)}. Give this one an empty database."
            )
        is_known = owner != core_id or (address and address.url == url)
        is_there = owner and (is_known or setting(target, MARK) not in (None, MOVED))  # or else it holds a mere copy
        if is_there and count and may_move:
            raise MonkeyError(
                f"A core has kept this home's history in {server.name}, and a move would replace that. To go on from "
                "it: monkey core start --database URL. To go on from what is here, move to an empty database."
            )
        if is_there:
            Address(url, owner).save(home)
        elif is_fresh or may_move:
            source = source or held.enter_context(contextlib.closing(open_home(home, on_network=on_network)))
            with _leaving(source) as rows:
                bring_up_to_date(target, server.name)
                copies.copy_rows(rows, target)
                core_id = core_id or files.unique_name()[:12]
                set_setting(target, "core_id", core_id)
                note_tenant(target, home)
                target.commit()
                Address(url, core_id).save(home)
                set_setting(target, MARK, "arrived")
                target.commit()
        else:
            raise UsageError(
                f"This home's history is not in {server.name}. To take it there, run: monkey core move URL"
            )
        answer = {"database": server.name, "jobs": copies.count_jobs(target), "moved": not is_there}
        if source:
            source.close()
        return {**answer, "kept": _set_aside(home, is_wanted=not is_fresh)}


def _contents(source: Line | None) -> tuple[str | None, int]:
    assert source
    with source.writing() as rows:
        return setting(rows, "core_id"), copies.count_jobs(rows)


@contextlib.contextmanager
def _leaving(source: Line) -> Iterator[Connection]:
    """A PostgreSQL database that was left says so, lest a core be started on what has become an old copy."""
    with source.writing() as rows:
        yield rows
    if rows.dialect.name == "postgresql":
        with source.writing() as rows:
            set_setting(rows, MARK, MOVED)


def _set_aside(home: Home, *, is_wanted: bool) -> str | None:
    kept = f"{home.database}.{time.strftime('%Y%m%d-%H%M%S')}" if is_wanted and os.path.exists(home.database) else None
    if kept:
        connect(home.database, on_network=True).close()  # folds a write-ahead log into the file
        os.rename(home.database, kept)
    copies.remove_sqlite(home.database)
    return kept


def _back_to_sqlite(home: Home) -> dict[str, object]:
    with contextlib.ExitStack() as held:
        on_network = home_lock.occupy(home, held)
        source = held.enter_context(contextlib.closing(open_home(home, on_network=on_network)))
        if not Address.of(home):
            return {"database": home.database, "jobs": _contents(source)[1], "moved": False, "kept": None}
        kept = _set_aside(home, is_wanted=True)
        with _leaving(source) as rows:
            copies.save_as(rows, home.database)
            count = copies.count_jobs(rows)
            files.remove(home.database_file)
            files.sync_path(home.path)
        return {"database": home.database, "jobs": count, "moved": True, "kept": kept}
