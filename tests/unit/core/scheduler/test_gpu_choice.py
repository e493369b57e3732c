"""Which GPUs a job is given, and what a full disk does to its placement."""

from dataclasses import replace

import pytest

from monkey.core.jobs.model import Allocation
from monkey.core.scheduler import default_gpu
from monkey.core.scheduler.fit import Pool, impossible, new_machine_lack
from monkey.core.scheduler.usage import Usage
from monkey.core.store.db import rows
from monkey.providers.contract import Gpu, Machine
from monkey.providers.provisioning.market import Market
from monkey.providers.provisioning.offers import PriceList
from monkey.spec.job.gpu_rules import ALL, GpuRules
from monkey.spec.providers.provider import ProviderSpec
from tests.unit.core.samples import job, machine
from tests.unit.core.scheduler.test_placement import BOTH, decide
from tests.unit.providers.cloud import test_provisioner

FOUR = tuple(Gpu(index, f"GPU-{index}abc", "T4") for index in range(4))
HOME = Machine("here", 8, 16 << 30, FOUR, facts={"is_home": True})
OTHER = Machine("there", 8, 16 << 30, FOUR)


def asks(serial=1, *, gpus=0, nodes=1, places=(("lab", None),), **rules):
    plain = job(serial, places=places, resources={"gpus": gpus, "nodes": nodes})
    return replace(plain, needs=replace(plain.needs, gpu_rules=GpuRules(**rules)))


@pytest.mark.parametrize(
    ("bound", "granted"), [("2,3", (2, 3)), ("3, 1", (3, 1)), ("GPU-2a,GPU-0abc", (2, 0)), ("1,1,2,-1,0", (1, 2))]
)
def test_a_bound_names_gpus_by_index_or_uuid_in_its_own_order(bound, granted):
    assert decide([asks(gpus=2, env_bound=bound)], OTHER)[0].gpus == granted


def test_the_shells_bound_holds_only_on_its_own_machine_and_the_jobs_outranks_it():
    assert decide([asks(gpus=1, shell_bound="2,3")], HOME)[0].gpus == (2,)
    assert decide([asks(gpus=1, shell_bound="2,3")], OTHER)[0].gpus == (0,)
    assert decide([asks(gpus=1, shell_bound="2,3", env_bound="1")], HOME)[0].gpus == (1,)


def test_a_job_waits_within_its_bound_and_is_refused_beyond_it():
    *_, last = decide([asks(n, gpus=1, shell_bound="2,3") for n in range(3)], HOME)
    assert "here has 0 of 2 GPUs free within the shell's CUDA_VISIBLE_DEVICES=2,3" in last
    why = impossible(asks(gpus=1, shell_bound="").needs, {"lab": Pool([HOME])})
    assert "here has 0 GPUs within the shell's CUDA_VISIBLE_DEVICES=''" in why


def test_no_machine_is_bought_whose_gpus_the_bound_would_leave_out():
    assert "leaves too few" in new_machine_lack(
        asks(gpus=1, env_bound="3").needs, "aws", Market(ProviderSpec("aws", "aws"), PriceList())
    )
    assert not new_machine_lack(
        asks(gpus=2, env_bound="1,0,5").needs, "aws", Market(ProviderSpec("aws", "aws"), PriceList())
    )


def test_the_default_gpu_is_given_where_there_are_some_and_else_none():
    plain, engine = machine("plain"), Machine("hpc", engine="slurm")
    assert decide([asks(default="one")], plain, OTHER) == [Allocation("lab", "there", gpus=(0,))]
    assert decide([asks(default="one")], plain) == [Allocation("lab", "plain")]
    assert decide([asks(default="one")], engine) == [Allocation("lab", "hpc")]
    assert decide([asks(default="one")], OTHER, max_gpus=0) == [Allocation("lab", "there")]
    assert decide([asks(default="one", shell_bound="")], HOME) == [Allocation("lab", "here")]
    first, second = decide([asks(n, default="one", places=BOTH) for n in (1, 2)], machine(gpus=["T4"]), spare=[engine])
    assert (first.gpus, second) == ((0,), Allocation("spare", "hpc"))


def test_the_default_gpu_is_waited_for_but_not_behind_a_broken_driver():
    _, second = decide([asks(n, default="one") for n in (1, 2)], machine(gpus=["T4"]), machine("plain"))
    assert second == "waiting for 1 CPU, 1 GPU: h1 has 0 of 1 GPU free"
    silent = machine(known=False, facts={"has_gpus": True})
    assert "h1 is starting" in decide([asks(default="one")], silent)[0]
    broken = replace(silent, facts={"has_gpus": True, "gpu_trouble": "nvidia-smi failed"})
    assert decide([asks(default="one")], broken) == [Allocation("lab", "h1")]
    offer = default_gpu.offer(asks(default="undecided").needs, {"lab": Pool([broken])}, Usage())
    assert offer == {"machines": [], "on_request": [], "passed_over": ["nvidia-smi failed"], "is_early": False}


def test_each_member_of_a_gang_gets_the_default_gpu_if_all_can():
    (both,) = decide([asks(nodes=2, default="one")], HOME, OTHER)
    assert [each.gpus for each in (both, *both.peers)] == [(0,), (0,)]
    (neither,) = decide([asks(nodes=2, default="one")], HOME, machine())
    assert [each.gpus for each in (neither, *neither.peers)] == [(), ()]


def test_a_holder_is_named_and_a_job_that_insists_takes_an_idle_gpu_first():
    host = replace(OTHER, gpus=(replace(FOUR[0], busy=True, holder="ann's python (pid 7)"), FOUR[1]))
    assert "GPU 0 by ann's python (pid 7); --use-busy-gpus" in decide([asks(gpus=2)], host)[0]
    first, second, third = decide([asks(n, gpus=1, use_busy=True) for n in range(3)], host)
    assert (first.gpus, second.gpus) == ((1,), (0,))
    assert third.endswith("0 of 2 GPUs free")
    assert decide([asks(gpus=1, use_busy=True)], replace(host, gpus=host.gpus[:1]), HOME)[0].instance == "here"


def test_the_rules_are_stored_with_a_job():
    needs = asks(default="one", env_bound="2", use_busy=True).needs
    assert rows.read_needs(rows.needs_text(needs)) == needs


def with_disk(name, free):
    return machine(name, cpus=1, facts={"disk_free": free})


def test_a_nearly_full_host_takes_no_job_while_another_has_room_on_its_disk():
    first, second = decide([job(1), job(2)], with_disk("full", 200 << 20), with_disk("roomy", 50 << 30))
    assert first.instance == "roomy"
    assert "full has only 200M of disk free" in second


def test_small_disks_are_used_if_there_is_no_other_until_they_are_full():
    hosts = with_disk("h1", 200 << 20), with_disk("h2", 300 << 20)
    assert {each.instance for each in decide([job(1), job(2)], *hosts)} == {"h1", "h2"}
    assert "h1 has only 1M of disk free" in decide([job(1)], with_disk("h1", 1 << 20))[0]


def test_a_cloud_machine_whose_disk_is_full_is_passed_over_for_a_new_one(tmp_path):
    cloud = test_provisioner.Cloud(tmp_path, max_instances=9).load()
    cloud.buy()
    roomy = cloud.machine
    cloud.machine = lambda entry: replace(roomy(entry), facts={"disk_free": 200 << 20})
    cloud.buy(serial=2)
    assert len(cloud.store.entries) == 2


@pytest.mark.parametrize(("count", "limit", "granted"), [(2, None, 2), (8, None, 4), (ALL, None, 4), (ALL, 3, 3)])
def test_a_launchers_count_is_given_as_far_as_a_machine_has_it(count, limit, granted):
    assert len(decide([asks(default="one", count=count)], OTHER, max_gpus=limit)[0].gpus) == granted


def test_a_host_that_is_slow_to_answer_may_yet_have_a_gpu_but_holds_up_no_other():
    def offer(*machines):
        return default_gpu.offer(asks(default="undecided").needs, {"lab": Pool(list(machines))}, Usage())

    slow = Machine("slow", known=False)
    assert ([each["name"] for each in offer(slow)["machines"]], offer(slow)["is_early"]) == (["slow"], False)
    assert not offer(slow, machine("plain"))["machines"]
    assert offer(replace(slow, facts={"is_dialling": True}), machine("plain"))["is_early"]
    down = replace(slow, trouble="slow is unreachable")
    assert offer(down, machine("plain"))["passed_over"] == ["slow is unreachable"]
