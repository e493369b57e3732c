import asyncio
from dataclasses import replace
from pathlib import Path

import pytest

from monkey.agent.metrics.batch import LOGGED, Batch
from monkey.agent.site.layout import Site
from monkey.core import curves
from monkey.core.jobs.model import State
from monkey.core.scheduler.fit import Pool
from monkey.core.sweeps import controller
from monkey.core.sweeps.manager import Sweeps
from monkey.spec.job.submission import JobSpec
from monkey.spec.sweeps.plan import Axis, Goal, Plan
from tests.unit.core.samples import DETAILS, ended, job, machine, store_of


def test_a_job_does_not_run_after_a_tpe_sweep_whose_last_trial_fails_while_the_search_thinks(db, home, monkeypatch):
    async def scenario():
        store = store_of(db, home, lambda: {"lab": Pool([machine()])})
        sweeps = Sweeps(store, Site(home.site), lambda provider: False)
        details = replace(DETAILS, spec=store.add_spec(JobSpec("p", "", "")))
        plan = Plan(2, space={"x": Axis(values=("a", "b"))}, goal=Goal("loss", maximize=False))
        sweep_id = await sweeps.accept(details, plan, [], job().needs, notifies=False)
        store.admit([(job(100, after=(sweep_id,)), details)])

        async def trial(number):
            while not (found := [each for each in store.active.values() if each.trial == number and each.live]):
                await store.next_change("any", 0.01)
            return found[0].id

        store.change(first := await trial(1), lambda each: replace(each, state=State.RUNNING))
        last = await trial(2)
        await store.written()

        async def think(work):
            if store.job(first).state is State.SUCCEEDED and store.job(last).live:
                store.change(last, lambda each: ended(each, code=1))
            return work()

        monkeypatch.setattr(controller, "in_thread", think)
        store.change(first, ended)
        while sweep_id in store.sweeps:
            await store.next_change(sweep_id, 30)
        await store.written()
        return store.state_of(sweep_id), store.job("j100")

    state, dependent = asyncio.run(asyncio.wait_for(scenario(), 120))
    assert (state, dependent.state, dependent.launches) == (State.FAILED, State.QUEUED, ())


@pytest.mark.parametrize(("best", "curve", "value"), [(True, [5, 9, 9], 9), (False, [5, 9, 1], 1)])
def test_the_search_and_its_pruner_hear_what_the_goal_asks_for(db, home, best, curve, value):
    async def scenario():
        store, site = store_of(db, home, lambda: {"lab": Pool([machine()])}), Site(home.site)
        sweeps = Sweeps(store, site, lambda provider: False)
        details = replace(DETAILS, spec=store.add_spec(JobSpec("p", "", "")))
        plan = Plan(1, space={"x": Axis(values=("a", "b"))}, goal=Goal("acc", True, best), pruner="median")
        sweep_id = await sweeps.accept(details, plan, [], job().needs, notifies=False)
        while not (live := [each for each in store.active.values() if each.live]):
            await store.next_change("any", 0.01)
        study, batch = sweeps._controllers[sweep_id]._search._study, Batch(LOGGED)
        for step, each in enumerate([5, 9, 1]):
            batch.add("acc", step, each)
        (path,) = map(Path, curves.paths_of(site, ended(live[0])))
        path.parent.mkdir(parents=True)
        path.write_bytes(batch.line())
        store.set_details(live[0].id, metrics={"acc": 1})
        store.change(live[0].id, ended)
        while sweep_id in store.sweeps:
            await store.next_change(sweep_id, 30)
        return study.trials

    (trial,) = asyncio.run(asyncio.wait_for(scenario(), 120))
    assert (list(trial.intermediate_values.values()), trial.value) == (curve, value)
