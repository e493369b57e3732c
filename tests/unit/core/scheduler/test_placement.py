from dataclasses import replace

import pytest

from monkey.core.jobs.model import Allocation
from monkey.core.scheduler.fit import Pool, could_run, impossible, matching_gpus
from monkey.core.scheduler.placement import place
from monkey.core.scheduler.queue import Queue
from monkey.core.scheduler.usage import Usage
from monkey.providers.contract import Machine
from tests.unit.core.samples import job, machine

BOTH = (("lab", None), ("spare", None))


def asks(serial, **resources):
    return job(serial, resources=resources)


def decide(jobs, *machines, held=(), spare=(), **limits):
    """For each job: its allocation, or why it waits."""
    queue, usage = Queue(), Usage()
    for each in jobs:
        queue.add(each)
    for allocation in held:
        usage.count(allocation, +1)
    decision = place(queue, {"lab": Pool(list(machines), **limits), "spare": Pool(list(spare))}, usage)
    decided = dict(decision.starts + decision.hopeless)
    return [decided.get(each) or decision.reasons[each.needs] for each in jobs]


def test_priority_goes_first_and_then_age():
    old, young, urgent = decide([job(1), job(2), job(3, priority=1)], machine(cpus=2))
    assert old == urgent == Allocation("lab", "h1")
    assert young == "waiting for 1 CPU: h1 has 0 of 2 CPUs free"


def test_fractions_of_a_cpu_add_up_exactly():
    *started, last = decide([asks(n, cpus=0.1) for n in range(11)], machine(cpus=1))
    assert started == [Allocation("lab", "h1", 0.1)] * 10
    assert "0 of 1 CPU free" in last


def test_memory_is_not_overbooked():
    assert "h1 has 6G of memory free" in decide([asks(n, memory=10 << 30) for n in (1, 2)], machine())[1]


def test_small_jobs_use_only_what_a_large_one_ahead_does_not_need():
    busy = [Allocation("lab", "h1", 1), Allocation("lab", "h2", 3)]
    _, first, second = decide([asks(1, cpus=4), job(2), job(3)], machine("h1"), machine("h2"), held=busy)
    assert first.instance == "h2"
    assert "h1 is making room for j1" in second


def test_a_cpu_job_passes_one_that_waits_for_a_gpu():
    held = [Allocation("lab", "h1", gpus=(0,))]
    assert decide([asks(1, gpus=1), job(2)], machine(gpus=["T4"]), held=held)[1] == Allocation("lab", "h1")


def test_the_gpus_that_are_kept_are_of_the_type_that_is_awaited():
    jobs = [asks(1, gpus=2, gpu_type="a100"), asks(2, gpus=1), asks(3, gpus=1)]
    mixed = machine(cpus=8, gpus=["A100", "A100", "T4", "T4"])
    _, first, second = decide(jobs, mixed, held=[Allocation("lab", "h1", gpus=(0,))])
    assert (first.gpus, second.gpus) == ((2,), (3,))


def test_a_job_that_waits_for_cpus_keeps_its_share_of_max_gpus():
    machines = machine("h1", gpus=["T4"] * 2), machine("h2", cpus=1, gpus=["T4"])
    _, small = decide([asks(1, cpus=4, gpus=2), asks(2, gpus=1)], *machines, held=[Allocation("lab", "h1")], max_gpus=2)
    assert "j1 is ahead" in small


def test_each_job_gets_its_own_gpu_and_none_that_someone_else_holds():
    *started, last = decide([asks(n, gpus=1) for n in range(4)], machine(gpus=["T4"] * 4, busy=[1]))
    assert [allocation.gpus for allocation in started] == [(0,), (2,), (3,)]
    assert "h1 has 0 of 4 GPUs free (1 held by other processes)" in last


def test_nothing_is_kept_for_a_job_that_waits_on_someone_elses_process():
    _, small = decide([asks(1, cpus=4, gpus=2), asks(2, gpus=1)], machine(gpus=["T4"] * 2, busy=[0]))
    assert small == Allocation("lab", "h1", gpus=(1,))


def test_gpu_jobs_are_packed_and_the_others_spread():
    machines = [machine(name, gpus=["T4"] * 2) for name in ("h1", "h2")]
    assert [allocation.instance for allocation in decide([asks(1, gpus=1), asks(2, gpus=1)], *machines)] == ["h1", "h1"]
    assert [allocation.instance for allocation in decide([job(1), job(2)], *machines)] == ["h1", "h2"]


@pytest.mark.parametrize(
    ("wanted", "name", "matches"),
    [
        ("a100", "NVIDIA A100-SXM4-80GB", True),
        ("A100-80GB", "NVIDIA A100-SXM4-80GB", True),
        ("rtx3090", "NVIDIA GeForce RTX 3090", True),
        ("a100-40gb", "NVIDIA A100-SXM4-80GB", False),
        ("a10", "NVIDIA A100-SXM4-80GB", False),
        ("t4", "Quadro T400", False),
    ],
)
def test_gpu_types(wanted, name, matches):
    assert bool(matching_gpus(machine(gpus=[name]), wanted)) is matches


def test_provider_limits():
    assert "lab is at its max_jobs of 1" in decide([job(1), job(2)], machine(), max_jobs=1)[1]
    _, second, no_gpu = decide([asks(1, gpus=1), asks(2, gpus=1), job(3)], machine(gpus=["T4"] * 2), max_gpus=1)
    assert "lab has 1 of its max_gpus of 1 in use" in second
    assert no_gpu == Allocation("lab", "h1")


def test_providers_are_tried_in_order():
    allocations = decide([job(n, places=BOTH) for n in (1, 2)], machine(cpus=1), spare=[machine("s1")])
    assert [allocation.provider for allocation in allocations] == ["lab", "spare"]


@pytest.mark.parametrize("connecting", [True, False])
def test_a_preferred_provider_is_passed_over_only_once_it_has_had_its_chance(connecting):
    silent = Machine("h1", known=False, trouble="no answer", connecting=connecting)
    (answer,) = decide([job(places=BOTH)], silent, spare=[machine("s1")])
    assert answer == ("no answer" if connecting else Allocation("spare", "s1"))


def test_a_pinned_job_waits_for_its_machine():
    pinned = job(places=(("lab", "h2"),))
    assert "h2 is unreachable" in decide([pinned], machine("h1"), machine("h2", trouble="h2 is unreachable"))[0]


def test_a_job_whose_provider_is_gone_waits_with_advice():
    assert "old is no longer in providers.yml" in decide([job(places=(("old", None),))], machine())[0]


def test_a_broken_driver_is_the_reason_given_and_stops_only_gpu_jobs():
    blind = machine(gpus=["T4"], busy=[0], known=False, facts={"gpu_trouble": "nvidia-smi failed"})
    gpu, cpu = decide([asks(1, gpus=1), job(2)], blind)
    assert gpu.endswith("nvidia-smi failed")
    assert cpu == Allocation("lab", "h1")


def test_a_job_that_every_machine_has_turned_down_is_hopeless():
    unfit = replace(job(), needs=replace(job().needs, unfit=(("lab", "h1", "has no /data to mount"),)))
    assert decide([unfit], machine("h1")) == ["h1 has no /data to mount"]
    assert decide([unfit], machine("h1"), machine("h2")) == [Allocation("lab", "h2")]


@pytest.mark.parametrize(
    ("resources", "lack"),
    [
        ({"cpus": 5}, "h1 has 4 CPUs"),
        ({"memory": 17 << 30}, "h1 has 16G of memory"),
        ({"gpus": 2}, "h1 has 1 GPU"),
        ({"gpus": 1, "gpu_type": "a100"}, "h1 has 0 a100 GPUs (only T4)"),
        ({"gpus": 3}, "lab has max_gpus 2"),
    ],
)
def test_what_can_never_fit(resources, lack):
    assert impossible(asks(1, **resources).needs, {"lab": Pool([machine(gpus=["T4"])], max_gpus=2)}).endswith(lack)


def test_a_machine_that_has_not_answered_is_ruled_neither_in_nor_out():
    needs, pools = asks(1, cpus=64).needs, {"lab": Pool([machine(), Machine("h2", known=False)])}
    assert impossible(needs, pools) is None
    assert not list(could_run(needs, pools))


def test_a_large_fleet_is_filled_over_several_rounds(monkeypatch):
    monkeypatch.setattr("monkey.core.scheduler.placement._LOOKS_TO_A_ROUND", 6)
    queue, pools = Queue(), {"lab": Pool([machine("h1"), machine("h2")])}
    for serial in range(5):
        queue.add(job(serial))
    first = place(queue, pools, Usage())
    for started, _ in first.starts:
        queue.discard(started.id)
    second = place(queue, pools, Usage())
    assert [[each.serial for each, _ in one.starts] for one in (first, second)] == [[0, 1, 2], [3, 4]]
    assert first.cut_short and not second.cut_short
