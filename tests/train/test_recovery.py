"""What each strategy keeps and loses, with deaths at exact points of a call."""

import json
import time
from dataclasses import replace

import pytest

from monkey import MonkeyError, UsageError
from monkey.train import PRESETS, Kills, Strategy

pytestmark = pytest.mark.xdist_group("train")

UPDATE = {"chain": "update", "stateless": "advance"}


def strategy(consistency, recovery, **more):
    return Strategy(consistency, recovery, checkpoint_interval=5, **more)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_learns_through_a_kill(run, preset):
    result = run(preset, steps=40, kills=Kills(server_at_steps=[5], down=0))
    assert (result.experiment, result.kills, result.steps) == (preset, 1, 40)
    assert result.final_accuracy > 0.8 > result.timeline[0].accuracy
    assert json.loads(json.dumps(result.to_json(), allow_nan=False))["stall_seconds"] == result.stall_seconds


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(
    ("recovery", "lost"), [("none", 7), ("disk", 2), ("object_store", 2), ("chain", 0), ("stateless", 0)]
)
def test_a_synchronous_run_ends_as_a_plain_loop_does(run, stand_in, tiny, undisturbed, recovery, lost, when):
    stand_in.at(when, UPDATE.get(recovery, "apply"), 8)
    result = run(strategy("sync", recovery))
    assert len(stand_in.fired) == 1
    assert [(each.step_before, each.updates_lost, each.injected) for each in result.outages] == [(7, lost, False)]
    assert result.kills == 0
    assert tiny.weights(result.model) == undisturbed


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("recovery", ["chain", "stateless"])
def test_each_gradient_is_applied_exactly_once(run, stand_in, recovery, when):
    stand_in.at(when, UPDATE[recovery], 8)
    result = run(strategy("async", recovery))
    assert len(result.outages) == 1
    assert (result.updates_lost, result.gradients_lost) == (0, 0)
    assert result.gradients_applied == result.gradients_computed >= 20


@pytest.mark.parametrize("when", ["before", "after"])
def test_the_weights_show_each_gradient_once_through_a_chains_failover(run, stand_in, tiny, when):
    stand_in.at(when, "update", 8)
    result = run("ASYNC_CHAIN_REPLICATION", tiny.tally())
    assert len(result.outages) == 1
    assert sorted(result.model.counts[result.model.counts != 0].tolist()) == [1] * 20


def test_the_weights_show_each_gradient_of_a_backlog_once_and_damped(run, tiny):
    result = run(strategy("async", "stateless", backlog=3), tiny.tally(), kills=Kills(server_at_steps=[5], down=0.5))
    shares = result.model.counts[result.model.counts != 0]
    assert len(shares) == result.gradients_computed > 25
    assert 0 < shares.min() < 0.5
    assert shares.max() == 1
    assert shares.sum() < 20 + 9


def test_a_server_that_is_merely_slow_does_not_damp_the_run(run, tiny):
    result = run("ASYNC_RELAXED_CONSISTENCY", tiny.tally(), workers=4, steps=40)
    assert result.model.counts.sum().item() == pytest.approx(result.gradients_computed, rel=0.1)


@pytest.mark.parametrize(("reduction", "share"), [("mean", 0.5), ("sum", 1)])
def test_a_synchronous_step_takes_the_mean_or_the_sum(run, tiny, reduction, share):
    counts = run("SYNC_CONTROL", replace(tiny.tally(), reduction=reduction), steps=3).model.counts
    assert counts[counts != 0].tolist() == [share] * 6


def test_an_asynchronous_run_falls_back_to_its_checkpoint(run, stand_in):
    stand_in.at("after", "apply", 14)
    result = run(strategy("async", "object_store"))
    assert [(each.step_before, each.step_after) for each in result.outages] == [(13, 10)]
    assert (result.updates_applied, result.updates_lost) == (23, 3)
    assert result.gradients_lost > 3


def test_workers_go_on_through_an_outage_only_under_relaxed_consistency(run):
    kills = Kills(server_at_steps=[5], down=0.5)
    relaxed = run(strategy("async", "stateless", backlog=3), kills=kills)
    one = sum(tensor.numpy().nbytes for tensor in relaxed.model.layers.state_dict().values())
    assert relaxed.backlog_peak > 3
    assert relaxed.backlog_peak_bytes == 3 * one
    assert relaxed.gradients_applied == relaxed.gradients_computed > relaxed.updates_applied
    assert relaxed.stall_seconds[0] >= 0.5
    assert run(strategy("async", "object_store"), kills=kills).backlog_peak <= 2


def test_kills_by_the_clock_count_from_each_restart(run, stand_in):
    samples = []
    for count in range(1, 60):  # so that the steps outlast the kills on any machine
        stand_in.at("before", "apply", count, lambda _: time.sleep(0.01))
    kills = Kills(times=2, after=0.05, down=0.1)
    result = run(strategy("sync", "object_store"), steps=30, kills=kills, on_sample=samples.append)
    first, second = result.outages
    assert first.start >= 0.05
    assert first.restarted >= first.start + 0.1
    assert second.start >= first.restarted + 0.05
    assert samples == result.timeline


def test_a_run_that_ends_before_its_kill_counts_none(run):
    result = run("SYNC_CHECKPOINTING", steps=None, duration=0.1, kills=Kills(times=2, after=1000))
    assert (result.kills, result.stall_seconds, result.worker_busy_during) == (0, [], None)
    assert result.seconds >= 0.1


def test_a_run_whose_time_is_up_does_not_wait_out_an_outage(run):
    result = run("ASYNC_RELAXED_CONSISTENCY", steps=None, duration=0.5, kills=Kills(times=1, after=0, down=10**6))
    assert (result.kills, result.gradients_lost) == (1, 0)


def test_more_than_ray_has_is_refused(run):
    with pytest.raises(UsageError, match="would not hold 1000 workers"):
        run("SYNC_CONTROL", workers=1000)
    with pytest.raises(UsageError, match="more than Ray's 0"):
        run("SYNC_CONTROL", gpus=1)


class TestWorkers:
    def test_a_factory_that_draws_at_random_gives_each_the_same_data(self, run, tiny):
        task = replace(tiny.task(), data=lambda: tiny.torch.utils.data.random_split(tiny.Noisy(), [32, 32])[0])
        disturbed = run("SYNC_CONTROL", task, steps=6, kills=Kills(worker_at_steps=[2]))
        assert tiny.weights(disturbed.model) == tiny.weights(run("SYNC_CONTROL", task, steps=6).model)

    def test_the_batch_of_one_that_dies_is_computed_again(self, run, stand_in, tiny, undisturbed):
        stand_in.at("before", "compute", 5)
        stand_in.at("after", "compute", 20)
        result = run("SYNC_CONTROL", kills=Kills(worker_at_steps=[15]))
        assert result.worker_deaths == 3
        assert tiny.weights(result.model) == undisturbed

    def test_an_asynchronous_run_loses_nothing_with_them(self, run, stand_in):
        result = run("ASYNC_CONTROL", kills=Kills(worker_at_steps=[3, 3]))
        assert (result.worker_deaths, result.gradients_applied, result.gradients_lost) == (2, 20, 0)

    def test_a_batch_that_kills_every_worker_ends_the_run(self, run, stand_in):
        for count in range(3, 7):
            stand_in.at("before", "compute", count)
        with pytest.raises(MonkeyError, match="4 workers died on batch 2"):
            run("SYNC_CONTROL", workers=1)

    def test_an_error_in_the_users_code_is_shown_and_not_retried(self, run, stand_in, tiny):
        with pytest.raises(MonkeyError, match="ZeroDivisionError"):
            run("SYNC_CONTROL", replace(tiny.task(), loss=lambda *_: 1 / 0, test_data=None))
        assert len(stand_in.actors) == 3


def test_a_server_that_always_dies_ends_the_run(run, stand_in):
    for count in range(1, 7):
        stand_in.at("before", "apply", count)
    with pytest.raises(MonkeyError, match="6 servers died"):
        run("SYNC_CHECKPOINTING")
