"""What a batch script's --no-requeue and --nodes mean to the core."""

from dataclasses import replace

from monkey.agent.engines.attempts import is_spent
from monkey.agent.site.order import Cause, Order
from monkey.core.jobs.lifecycle import moves
from monkey.core.jobs.model import State, Stop
from monkey.core.scheduler.fit import Pool, impossible
from monkey.core.scheduler.room import Quota, Room
from monkey.core.scheduler.usage import Usage
from monkey.core.store.db.rows import needs_text, read_needs
from tests.unit.core.samples import ended, job, lost, machine, running


def with_needs(plain, **needs):
    return replace(plain, needs=read_needs(needs_text(replace(plain.needs, **needs))))


def test_no_requeue_allows_no_second_attempt_except_after_a_pause():
    once = running(with_needs(job(), runs_once=True))
    for over in (ended(once, Cause.SIGNALLED, checkpointed=True), lost(once)):
        assert over.state is State.FAILED and "--no-requeue" in over.reason
    assert ended(moves.stop(once, Stop.PAUSE), Cause.STOPPED).state is State.PAUSED
    order, ending = Order("j.1", "j", 1, ["true"], "", runs_once=True), {"ending": {"cause": Cause.SIGNALLED}}
    assert is_spent(order, [{"started_at": 1, **ending}]) and not is_spent(order, [ending])


def test_max_gpus_counts_every_node():
    needs, usage = with_needs(job(resources={"gpus": 2}), allocation=2).needs, Usage()
    cluster = machine(cpus=0, engine="slurm")
    assert "max_gpus 3" in impossible(needs, {"lab": Pool([cluster], max_gpus=3)})
    room = Room(Quota("lab", Pool([cluster], max_gpus=7), usage), cluster, usage)
    usage.count(room.allocate(needs), 1)
    assert room.obstacle(needs) == "lab has 4 of its max_gpus of 7 in use"
