"""A share of a budget that one machine has been promised is not promised to another."""

import asyncio
import contextlib
import time
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest

from monkey.common.home import Home
from monkey.core.billing.cost_tracker import CostTracker
from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import Allocation, Bill, Requirements
from monkey.core.scheduler.placement import Pool, Usage, place
from monkey.core.scheduler.queue import Queue
from monkey.providers import Context, NotSent, Presence, Trouble
from monkey.providers.cloud import Instance, Offer, Phase, Upload
from monkey.providers.cloud.access import Access
from monkey.providers.cloud.instances.controller import InstanceController
from monkey.providers.cloud.instances.store import Entry, store_at
from monkey.providers.cloud.instances.survey import Survey
from monkey.providers.cloud.link import CloudLink
from monkey.providers.cloud.provider import CloudProvider
from monkey.spec.job.cloud import MachineRequest, Terms
from monkey.spec.providers.provider import ProviderSpec
from tests.unit.core import samples

OFFER, HOUR, NOW = Offer("small", "east1-a", True, 1, 2, 4 << 30), 3600, 1_800_000_000


class Core:
    """A real provider and cost tracker. It is their store, registry and cloud, and only the test makes them act."""

    def __init__(self, folder, sweep_budget=None, **options):
        self.active, self.hours_left, self.made, self.replans = {}, {}, [], []
        self.terms = Terms(sweep_budget=sweep_budget)
        self.sweeps = {"sweep-1": SimpleNamespace(needs=Requirements((), terms=self.terms))}
        self.job, self.knows = self.active.get, self.active.__contains__
        self.job_changed = SimpleNamespace(subscribe=lambda listener: setattr(self, "announce", listener))
        self.history = SimpleNamespace(sweep_cost=lambda *_, without: 0)
        self.costs = CostTracker(self, self)
        context = Context(Home(str(folder)), "core", lambda _: None, lambda: self.replans.append(True), bool)
        context = replace(context, launches_on=self._launches_on, deadline=lambda name: self.costs.deadlines.get(name))
        store_at.cache_clear()
        self.sky = CloudProvider(ProviderSpec("sky", "aws", options=options), context)
        self.record = self.sky.state.store
        self.record.compare([], 0)

    def _launches_on(self, provider, instance):
        return [job.live.name for job in self.active.values() if job.live.allocation.instance == instance]

    def change(self, job_id, event):
        self.active[job_id] = event(self.active[job_id])

    def capabilities(self, name):
        return self.sky.capabilities(self.sky.spec)

    def provisioner(self, name):
        return self.sky.provisioner

    def machine(self, name, *, made=True):
        """It costs a dollar an hour."""
        entry = self.record.entries[name] = Entry(name, MachineRequest(), OFFER, 1, 300)
        if made:
            entry.instance, entry.ready = Instance(name, name, OFFER.zone, Phase.RUNNING), True
            entry.created_at, entry.ran_until, entry.expires_at = NOW, NOW, NOW + 1000 * HOUR
        self.sky.fleet.follow_the_store()
        controller = self.sky.fleet.controllers[name]

        async def heartbeat(prefix, upload, stops):
            await controller.link.ready()
            self.hours_left[name] = min(stop["after"] for stop in stops) / HOUR
            return {}

        controller.link.trouble, controller.link.heartbeat = None, heartbeat
        return controller

    def trial(self, serial, sweep="sweep-1"):
        return replace(samples.job(serial, sweep=sweep), needs=Requirements((("sky", None),), terms=self.terms))

    def launch(self, serial, instance, bill=None):
        job = lifecycle.placed(self.trial(serial), Allocation("sky", instance, cpus=1))
        job = self.active[job.id] = replace(job, launches=(replace(job.live, bill=bill),))
        self.announce(None, job)
        return job.id, job.live

    def reason(self, job):
        """Why it is not placed, or None if it is."""
        (queue := Queue()).add(job)
        pools = self.costs.withhold({"sky": Pool(self.sky.machines(), market=self.sky.provisioner.market())})
        return place(queue, pools, Usage()).reasons.get(job.needs)


@pytest.fixture
def story(tmp_path, monkeypatch):
    backend = SimpleNamespace(offers=lambda: [OFFER], disk_price=lambda *_: 0, image=lambda *_: "ubuntu", notice=None)
    backend.bucket = SimpleNamespace(upload=lambda prefix: Upload("bucket", {}, NOW + 1000 * HOUR))

    async def call(access, work):
        return work(backend)

    async def rest(_):
        pass

    monkeypatch.setattr(time, "time", lambda: NOW)
    monkeypatch.setattr(Access, "call", call)
    monkeypatch.setattr(Access, "public_key", lambda _: "ssh-ed25519 key")
    for owner, name in [(InstanceController, "_live"), (Survey, "_keep_asking"), (CloudLink, "_keep_connected")]:
        monkeypatch.setattr(owner, name, rest)

    def run(events, **options):
        async def main():
            core = Core(tmp_path, **options)
            await core.sky.provisioner.offers()
            await events(core)

        asyncio.run(main())

    return run


def test_a_trial_is_admitted_once_the_other_machines_allow_for_its_own(story):
    async def events(core):
        await core.machine("a").heartbeat.renew()
        core.launch(1, "a")
        core.machine("b", made=False)
        await core.costs.admit(*core.launch(2, "b"))
        assert core.hours_left == {"a": 5}

    story(events, sweep_budget=10)


@pytest.mark.parametrize("end", ["it answers", "it is gone"])
def test_a_silent_machine_holds_back_new_trials_of_its_sweep_and_nothing_else(story, end):
    async def events(core):
        silent = core.machine("a")
        core.machine("b")
        core.launch(1, "a")
        silent.link.trouble = "no route to host"
        assert "a may still spend the rest of the budget" in core.reason(core.trial(3))
        assert core.reason(core.trial(4, sweep=None)) is None
        with pytest.raises(NotSent, match="no route to host"):
            await core.costs.admit(*(second := core.launch(2, "b")))
        assert not any(job.live.stop for job in core.active.values())
        if end == "it answers":
            silent.link.trouble = None
        else:
            silent.hear(replace(silent.entry.instance, phase=Phase.GONE))
        await core.costs.admit(*second)
        assert core.reason(core.trial(3)) is None

    story(events, sweep_budget=10)


def test_with_no_budget_a_silent_machine_holds_nothing_back(story):
    async def events(core):
        core.machine("a").link.trouble = "no route to host"
        core.launch(1, "a")
        assert core.reason(core.trial(2)) is None
        (new := core.machine("b", made=False)).ask()
        await core.costs.admit(*core.launch(2, "b"))
        await new._buy()
        assert new.entry.blueprint

    story(events)


def test_a_machine_that_cannot_store_its_deadline_counts_as_silent_until_it_does(story):
    async def fail(*_):
        raise Trouble("its disk is full")

    async def events(core):
        full = core.machine("a")
        core.machine("b")
        core.launch(1, "a")
        sound, full.link.heartbeat = full.link.heartbeat, fail
        with pytest.raises(NotSent, match="its disk is full"):
            await core.costs.admit(*core.launch(2, "b"))
        assert "its disk is full" in core.reason(core.trial(3))
        full.link.heartbeat, core.replans[:] = sound, []
        await full.heartbeat.renew()
        assert core.replans
        assert core.reason(core.trial(3)) is None

    story(events, sweep_budget=10)


def test_a_provider_makes_no_machine_until_its_others_allow_for_it(story):
    async def events(core):
        link = core.machine("a").link
        link.trouble = "no route to host"
        (new := core.machine("b", made=False)).ask()
        assert "a may still spend" in core.sky.provisioner.market().unavailable
        with pytest.raises(NotSent, match="a may still spend"):
            await new._buy()
        assert not new.entry.blueprint
        link.trouble = None
        await new._buy()
        assert new.entry.blueprint
        assert core.hours_left == {"a": 5}

    story(events, budget=10)


@pytest.mark.parametrize("budget", ["budget", "sweep_budget"])
def test_a_new_core_counts_the_time_since_a_machine_was_last_seen(story, budget):
    async def events(core):
        machine = core.machine("a")
        machine.entry.created_at = machine.entry.ran_until = NOW - 4 * HOUR
        core.launch(1, "a", Bill(0, 1, NOW - 4 * HOUR))
        await machine.heartbeat.renew()
        assert core.hours_left == {"a": 6}

    story(events, **{budget: 10})


def test_a_launch_is_billed_and_keeps_its_share_while_the_record_of_machines_is_lost(story):
    async def events(core):
        core.record.is_known, core.record.trouble = False, "machines.json cannot be read"
        job_id, launch = core.launch(1, "a", Bill(0, 1, NOW - 4 * HOUR))
        assert core.active[job_id].live.bill.rate == 1
        assert core.costs.deadlines[launch.name][0] == NOW + 6 * HOUR
        with pytest.raises(NotSent, match="cannot be read"):
            await core.costs.admit(*core.launch(2, "b"))

    story(events, sweep_budget=10)


def test_no_launch_is_judged_gone_as_the_record_of_machines_is_put_back(story, monkeypatch):
    async def events(core):
        async def read_nothing(link, work):
            if not core.record.is_known:
                core.record.is_known = True
                core.machine("a")

        monkeypatch.setattr(CloudLink, "archive", read_nothing)
        core.record.is_known = False
        seen = await core.sky.observe("a", ["j1.1", "j2.1"])
        assert [each.presence for each in seen.values()] == [Presence.UNKNOWN] * 2

    story(events)


def test_a_machine_takes_no_job_until_it_is_on_record_as_ready(story):
    """The next core would take it to have no job, and so neither stop one there nor count its spending."""

    async def events(core):
        core.launch(1, (machine := core.machine("a")).entry.name)
        machine.entry.ready, machine.link.heartbeat = False, mock.AsyncMock(return_value={"booted": True})
        with mock.patch.object(core.record, "save", side_effect=OSError("No space")), contextlib.suppress(OSError):
            await machine._step()
        assert not machine.is_up
        await machine._step()
        assert machine.is_up

    story(events)
