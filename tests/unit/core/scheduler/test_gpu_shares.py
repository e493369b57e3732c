"""Several jobs on one GPU."""

from dataclasses import replace

import pytest

from monkey.core.jobs.model import Allocation
from monkey.core.scheduler.fit import Pool, impossible
from monkey.core.scheduler.usage import Usage
from monkey.providers.contract import Capabilities, Gpu, Machine
from monkey.spec.checks import gpus_or_share
from tests.unit.core.samples import job
from tests.unit.core.scheduler.test_placement import decide

ONE, TWO = (Machine("h", 64, 1 << 40, tuple(map(Gpu, range(count)))) for count in (1, 2))


def given(amounts, *machines, **how):
    """For each job, its GPU or why it waits."""
    jobs = [job(serial, resources={"gpus": amount, "memory": serial}) for serial, amount in enumerate(amounts, 1)]
    return [each if isinstance(each, str) else each.gpus[0] for each in decide(jobs, *machines, **how)]


def share(index, amount, instance="h"):
    return Allocation("lab", instance, gpus=(index,), gpu_share=amount)


@pytest.mark.parametrize(("typed", "count"), [("1/3", 3), (1 / 3, 3), ("0.33", 3), ("0.34", 2), (0.1, 10), ("1/7", 7)])
def test_shares_add_up_exactly(typed, count):
    *placed, last = given([gpus_or_share(typed)[0]] * (count + 1), ONE)
    assert placed == [0] * count and "0 of 1 GPU free" in last


def test_whole_numbers_stay_counts():
    assert [repr(gpus_or_share(each)[0]) for each in ("2", 1.0, "0.0", "a100:2/2")] == ["2", "1", "0", "1"]


@pytest.mark.parametrize("wrong", ["1.5", "3/2", "0.001", "-0.5", "1/0", "nan", "half", "a100:", 1e-9, True])
def test_what_is_neither_a_count_nor_a_share_is_refused(wrong):
    with pytest.raises(ValueError, match="write a count like 2"):
        gpus_or_share(wrong)


def test_a_share_goes_to_the_fullest_gpu_that_has_room_on_any_machine():
    assert given([0.5, 0.6, 0.4, 0.5], TWO) == [0, 1, 1, 0]
    small, large = replace(ONE, name="small"), replace(TWO, name="large")
    (found,) = decide([job(resources={"gpus": 0.5})], small, large, held=[share(1, 0.5, "large")])
    assert (found.instance, found.gpus, found.gpu_share) == ("large", (1,), 0.5)


def test_a_whole_gpu_is_never_shared():
    assert given([1, 0.25, 0.25], TWO) == [0, 1, 1]
    assert "0 of 1 GPU free" in given([1, 0.25], ONE)[1]
    assert "and 0.75 of a shared one" in given([0.25, 1], ONE)[1]


@pytest.mark.parametrize("ahead", [1, 0.9])
def test_the_emptiest_gpu_drains_for_a_job_that_is_ahead(ahead):
    _, passing, kept_out = given([ahead, 0.5, 0.25], TWO, held=[share(0, 0.25), share(1, 0.5)])
    assert passing == 1 and "making room for" in kept_out


def test_a_shared_gpu_counts_once_towards_max_gpus_and_drains_for_it_too():
    *placed, last = given([0.5] * 3, TWO, max_gpus=1)
    assert placed == [0, 0] and "1 of its max_gpus of 1" in last
    assert "is ahead" in given([0.5, 1, 0.25], TWO, max_gpus=1)[2]


def test_a_gpu_is_free_once_its_last_sharer_has_gone():
    usage = Usage()
    for sign, left in ((+1, [0]), (+1, [0]), (+1, [0]), (-1, [0]), (-1, [0]), (-1, [])):
        usage.count(share(0, 1 / 3), sign)
        assert usage.of("lab", "h").gpus == usage.of("lab").gpus == left
    assert not usage.of("lab").parts and not usage.shares["", "lab"].gpus


def test_an_engine_is_passed_over():
    pool = Pool([Machine("hpc", engine="slurm")], capabilities=Capabilities(engine="slurm"))
    assert "lab cannot share a GPU" in impossible(job(resources={"gpus": 0.5}).needs, {"lab": pool})
