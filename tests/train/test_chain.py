"""The chain on a real ZooKeeper."""

import contextlib
import socket

import pytest

from monkey import MonkeyError, UsageError
from monkey.train import Kills, Strategy
from tests.harness import until

pytestmark = pytest.mark.xdist_group("train")

CHAIN = Strategy("sync", "chain")


def members(stand_in):
    """From head to tail."""
    joined = [each for each in stand_in.living("Replica") if each.instance._membership]
    joined[0].instance._chain.refresh()
    return [stand_in.actors[name] for name in joined[0].instance._chain.view.names]


def depose(actor):
    """As when its session expires: it hears of it, and joins again as the tail."""
    membership = actor.instance._chain
    place = next(each for each in membership.view.members if each[1] == actor.name)
    membership.evict(actor.name)
    until(lambda: place not in membership.view.members, "its place to go")


def test_the_chain_outlives_all_of_its_first_members(run, tiny, undisturbed):
    result = run(CHAIN, kills=Kills(server_at_steps=[2, 6, 10, 14], down=0))
    assert (result.kills, result.updates_lost) == (4, 0)
    assert result.zookeeper_writes >= 1 + 3 + 3
    assert result.zookeeper_reads > result.zookeeper_writes
    assert tiny.weights(result.model) == undisturbed


def test_training_goes_on_before_the_dead_head_is_replaced(run):
    result = run(CHAIN, kills=Kills(server_at_steps=[4, 8], down=1000))
    assert [(each.restarted, each.updates_lost) for each in result.outages] == [(None, 0)] * 2


def test_a_longer_interval_loses_what_was_not_yet_copied(run, stand_in, tiny, undisturbed):
    stand_in.at("before", "update", 8)
    result = run(Strategy("sync", "chain", replication_interval=4))
    assert [(each.step_before, each.step_after) for each in result.outages] == [(7, 4)]
    assert tiny.weights(result.model) == undisturbed


@pytest.mark.parametrize("place", [1, 2], ids=["middle", "tail"])
def test_an_acknowledged_update_has_passed_a_dead_member(run, stand_in, tiny, undisturbed, place):
    chain = []
    stand_in.at("before", "update", 5, lambda _: (chain.extend(members(stand_in)), chain[place].end()))
    stand_in.at("before", "update", 6)
    result = run(CHAIN)
    assert [(each.step_before, each.step_after) for each in result.outages] == [(5, 5)]
    assert tiny.weights(result.model) == undisturbed


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("consistency", ["sync", "async"])
def test_a_living_head_that_is_deposed_hands_over(run, stand_in, tiny, undisturbed, consistency, when):
    stand_in.at(when, "update", 6, depose)
    result = run(Strategy(consistency, "chain"))
    assert len(result.outages) == 1
    assert (result.updates_lost, result.gradients_lost) == (0, 0)
    assert len(stand_in.actors) == 5  # nobody was replaced
    assert consistency == "async" or tiny.weights(result.model) == undisturbed


def test_a_deposed_head_that_has_not_heard_changes_nothing(run, stand_in, tiny, undisturbed):
    seen = []

    def depose_unheard(head):
        _, middle, tail = members(stand_in)
        head.instance._chain.refresh = lambda: True
        head.instance._chain.evict(head.name)
        until(lambda: middle.instance._chain.view.head == middle.name, "the next to hear")
        chain.extend([middle, tail])

    chain = []
    stand_in.at("before", "update", 6, depose_unheard)
    stand_in.at("after", "update", 6, lambda head: seen.extend(each.instance._learner.step for each in (head, *chain)))
    result = run(CHAIN)
    assert seen == [6, 5, 5]
    assert [(each.step_before, each.step_after) for each in result.outages] == [(5, 5)]
    assert tiny.weights(result.model) == undisturbed


def test_nothing_is_lost_when_every_session_expires(run, stand_in, tiny, undisturbed):
    stand_in.at("before", "update", 6, lambda _: [depose(each) for each in reversed(members(stand_in))])
    result = run(CHAIN)
    assert result.outages and result.updates_lost == 0
    assert tiny.weights(result.model) == undisturbed


def test_a_member_that_missed_updates_does_not_lead_while_another_has_them(run, stand_in, tiny, undisturbed):
    def drop_out(head):
        away.extend(each.instance._chain for each in members(stand_in)[1:])
        for membership in away:
            names.append(membership._name)
            membership._name = None
            membership.evict(names[-1])
        until(lambda: head.instance._chain.view.names == [head.name], "the head to be alone")

    def come_back_as_the_head_is_deposed(head):
        for membership, name in zip(away, names, strict=True):
            membership._name = name
            membership.refresh()
        depose(head)

    away, names = [], []
    stand_in.at("before", "update", 4, drop_out)
    stand_in.at("before", "update", 9, come_back_as_the_head_is_deposed)
    result = run(CHAIN)
    assert [(each.step_before, each.step_after) for each in result.outages] == [(8, 8)]
    assert tiny.weights(result.model) == undisturbed


def test_a_member_that_cannot_take_its_copy_ends_the_run(run, stand_in):
    def fail(_):
        raise MemoryError

    stand_in.at("before", "replicate", 5, fail)
    with pytest.raises(MonkeyError, match="MemoryError"):
        run(CHAIN)


def test_when_all_die_the_loss_is_counted(run, stand_in, tiny, undisturbed, tmp_path):
    stand_in.at("before", "update", 8, lambda _: [each.end() for each in members(stand_in)])
    result = run(Strategy("sync", "chain", checkpoint_interval=5), checkpoint_dir=tmp_path)
    assert result.updates_lost == 2
    assert tiny.weights(result.model) == undisturbed


def test_a_run_hides_its_nodes_from_others_and_removes_them(run, stand_in, zookeeper):
    from kazoo.client import KazooClient
    from kazoo.exceptions import NoAuthError

    def look(head):
        path = head.instance._chain._path
        with contextlib.suppress(NoAuthError):
            listed.append(other.get_children(path))
        paths.append(path)

    listed, paths, other = [], [], KazooClient(zookeeper)
    other.start()
    try:
        stand_in.at("before", "update", 1, look)
        run(CHAIN, steps=2)
        assert not listed
        assert not other.exists(paths[0])
    finally:
        other.stop()
        other.close()


def test_without_zookeeper_the_message_says_how_to_get_it(run, monkeypatch, tmp_path):
    monkeypatch.setenv("ZOOKEEPER_HOME", str(tmp_path))
    with pytest.raises(MonkeyError, match="apt install zookeeper"):
        run(CHAIN, zookeeper=None)
    assert run("SYNC_CHECKPOINTING", zookeeper=None, steps=1).steps == 1


def test_a_wrong_address_is_named_before_ray_starts(run, monkeypatch):
    monkeypatch.setattr("monkey.train.fitting.ray_cluster", lambda: pytest.fail("Ray was started"))
    with pytest.raises(UsageError, match="no ZooKeeper address"):
        run(CHAIN, zookeeper="127.0.0.1:port")
    monkeypatch.setattr("monkey.train.servers.membership._TIMEOUT", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(MonkeyError, match=f"Cannot use the ZooKeeper at {address}"):
            run(CHAIN, zookeeper=address)
