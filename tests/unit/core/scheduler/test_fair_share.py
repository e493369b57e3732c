"""Sharing machines between users."""

from collections import Counter
from dataclasses import replace

from monkey.core.scheduler.fit import Pool
from monkey.core.scheduler.placement import place
from monkey.core.scheduler.queue import Queue
from monkey.core.scheduler.usage import Usage
from tests.unit.core.samples import job, machine


class Lab:
    def __init__(self, *machines):
        self.queue, self.usage, self.pools, self.serial = Queue(), Usage(), {"lab": Pool(list(machines))}, 0
        self.running = []

    def submit(self, owner, count=1, priority=0, on="lab", **resources):
        for _ in range(count):
            self.serial += 1
            fresh = job(self.serial, priority=priority, places=((on, None),), resources=resources)
            self.queue.add(replace(fresh, needs=replace(fresh.needs, owner=owner)))

    def place(self):
        starts = place(self.queue, self.pools, self.usage).starts
        for started, allocation in starts:
            self.queue.discard(started.id)
            self.usage.note_start(allocation)
            self.usage.count_all(allocation, +1)
            self.running.append(allocation)
        return [started for started, _ in starts]

    def owners(self):
        return [started.needs.owner for started in self.place()]

    def end_one(self):
        self.usage.count_all(self.running.pop(0), -1)


def test_free_cpus_are_split_whatever_the_age_and_priority():
    lab = Lab(machine(cpus=6))
    lab.submit("ann", 100, priority=99)
    lab.submit("bob", 100)
    lab.submit("cy", 1)
    assert Counter(lab.owners()) == {"ann": 3, "bob": 2, "cy": 1}


def test_a_newcomer_gets_what_frees_up_until_they_are_even():
    lab = Lab(machine(cpus=4))
    lab.submit("ann", 100)
    assert lab.owners() == ["ann"] * 4
    lab.submit("bob", 100)
    for _ in range(9):
        lab.end_one()
        lab.place()
        held = Counter(allocation.owner for allocation in lab.running)
        assert held["bob"] in (1, 2)
    assert held == {"ann": 2, "bob": 2}


def test_one_slot_goes_round():
    lab, order = Lab(machine(cpus=1)), []
    for owner in ("ann", "bob", "cy"):
        lab.submit(owner, 3)
    for _ in range(6):
        order += lab.owners()
        lab.end_one()
    assert order == ["ann", "bob", "cy"] * 2


def test_priority_orders_only_ones_own_jobs():
    lab = Lab(machine(cpus=3))
    lab.submit("ann", 2)
    lab.submit("bob", 2)
    lab.submit("bob", 2, priority=5)
    assert [(each.needs.owner, each.needs.priority) for each in lab.place()] == [("ann", 0), ("bob", 5), ("ann", 0)]


def test_a_gpu_counts_for_its_share_of_all_gpus():
    lab = Lab(machine(cpus=12, gpus=["T4"] * 4))
    lab.submit("ann", 20, gpus=1)
    lab.submit("bob", 20)
    assert Counter(lab.owners()) == {"ann": 3, "bob": 9}


def test_anothers_small_jobs_cannot_starve_a_large_one():
    lab = Lab(machine(cpus=4))
    lab.submit("ann", 100, priority=9)
    lab.place()
    lab.submit("bob", cpus=4)
    order = []
    for _ in range(4):
        lab.end_one()
        order += lab.owners()
    assert order == ["bob"]


def test_room_that_one_user_cannot_use_goes_to_another():
    lab = Lab(machine(cpus=4, gpus=["T4"], busy=[0]))
    lab.submit("ann", 5, gpus=1)
    lab.submit("bob", 5)
    assert lab.owners() == ["bob"] * 4


def test_every_member_of_a_gang_counts():
    lab = Lab(machine("h1", cpus=3), machine("h2", cpus=3))
    lab.submit("ann", 5, nodes=2)
    lab.submit("bob", 5)
    lab.place()
    assert {owner: lab.usage.shares[owner, "lab"].cpus for owner in ("ann", "bob")} == {"ann": 4, "bob": 2}


def test_what_waits_in_an_engine_is_not_held_against_its_owner_on_machines():
    lab = Lab(machine(cpus=8, gpus=["T4"] * 2))
    lab.pools["hpc"] = Pool([machine("login", cpus=0, engine="slurm")], max_jobs=20)
    lab.submit("bob", 9, gpus=1)
    lab.place()
    lab.submit("ann", 30, on="hpc", gpus=1, priority=1)
    assert lab.owners() == ["ann"] * 20
    lab.submit("ann", gpus=1)
    lab.end_one()
    assert lab.owners() == ["ann"]
    lab.submit("bob", on="hpc", gpus=1)
    lab.usage.count_all(lab.running.pop(1), -1)
    assert lab.owners() == ["bob"]
