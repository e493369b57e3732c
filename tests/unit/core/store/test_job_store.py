"""What the store promises to those who change jobs and to those who listen."""

import asyncio
from dataclasses import replace

import pytest

from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import State
from monkey.core.scheduler.fit import Pool
from monkey.core.store.errors import Unwritable
from tests.unit.core.samples import DETAILS, job, machine, store_of, sweep


def run(scenario):
    """A commit that is never answered fails the test, where it would hang."""
    return asyncio.run(asyncio.wait_for(scenario(), 30))


def test_a_listener_that_fails_stops_neither_those_who_wait_nor_the_other_listeners(db, home, caplog):
    async def scenario():
        store, heard = store_of(db, home), []
        store.job_changed.subscribe(lambda *_: 1 / 0)
        store.job_changed.subscribe(lambda _, each: heard.append(each.id))
        store.admit([(job(1), DETAILS), (job(2), DETAILS)])
        await asyncio.gather(store.written(), store.stored("j1"))
        return heard

    assert run(scenario) == ["j1", "j2"]
    assert "ZeroDivisionError" in caplog.text


def test_a_fault_in_placement_keeps_no_change_from_being_stored_and_placement_is_tried_again(db, home):
    async def scenario():
        pools = {}
        store = store_of(db, home, lambda: {"lab": pools["lab"]})
        store.admit([(job(1), DETAILS), (job(2), DETAILS)])
        store.change("j1", lambda each: lifecycle.cancel(each, 5))
        await store.written()
        assert (db.state_of("j1"), db.state_of("j2")) == (State.CANCELLED, State.QUEUED)
        pools["lab"] = Pool([machine()])
        await store.next_change("j2", 30)

    run(scenario)
    assert db.job("j2").live


def test_a_sweep_whose_commit_fails_leaves_nothing_behind(db, home, monkeypatch):
    def refuse(changes):
        raise Unwritable("the disk is full")

    async def scenario():
        store = store_of(db, home)
        with monkeypatch.context() as patch, pytest.raises(Unwritable, match="the disk is full"):
            patch.setattr(db, "write", refuse)
            store.admit_sweep(sweep(), [(job(1, sweep="sweep-1", trial=1), DETAILS)])
            await store.written()
        await store.written()
        return store.knows("sweep-1"), store.knows("j1"), store.trouble

    assert run(scenario) == (False, False, None)


def test_changed_details_show_before_their_commit_and_retries_are_stored_with_the_job(db, home):
    async def scenario():
        store = store_of(db, home)
        store.admit([(job(1), DETAILS)])
        await store.written()
        store.set_details("j1", metrics={"loss": 1})
        store.change("j1", lambda each: replace(each, retries=3, timeout=60))
        assert store.details("j1").metrics == {"loss": 1}
        await store.written()

    run(scenario)
    assert (db.details("j1").metrics, db.job("j1").retries, db.job("j1").timeout) == ({"loss": 1}, 3, 60)
