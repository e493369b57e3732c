"""What each strategy keeps and loses, with deaths at exact points of a call."""

import json
import os
import signal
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


def test_kills_by_the_clock_count_from_each_restart(run):
    samples = []
    kills = Kills(times=2, after=0.05, down=0.1)
    result = run(strategy("sync", "object_store"), steps=400, kills=kills, on_sample=samples.append)
    first, second = result.outages
    assert first.start >= 0.05
    assert first.restarted >= first.start + 0.1
    assert second.start >= first.restarted + 0.05
    assert samples == result.timeline


def test_a_run_that_ends_before_its_kill_counts_none(run):
    result = run("SYNC_CHECKPOINTING", steps=None, duration=0.1, kills=Kills(times=2, after=1000))
    assert (result.kills, result.stall_seconds, result.worker_busy_during) == (0, [], None)
    assert result.seconds >= 0.1


class TestWorkers:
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


class TestResuming:
    @pytest.mark.parametrize("recovery", ["disk", "chain", "stateless"])
    def test_a_preempted_run_saves_and_goes_on_from_there(self, run, stand_in, tiny, undisturbed, tmp_path, recovery):
        stand_in.at("before", "compute", 15, lambda _: os.kill(os.getpid(), signal.SIGTERM))
        with pytest.raises(SystemExit, match="143"):
            run(strategy("sync", recovery), checkpoint_dir=tmp_path)
        result = run(strategy("sync", recovery), checkpoint_dir=tmp_path)
        assert (result.resumed_from_step, result.updates_applied) == (7, 13)
        assert tiny.weights(result.model) == undisturbed
        assert os.listdir(tmp_path) == ["checkpoint.pt"]

    def test_a_finished_run_has_nothing_left_to_do(self, run, tiny, tmp_path):
        first = run("ASYNC_CONTROL", steps=None, duration=0.1, checkpoint_dir=tmp_path)
        again = run("ASYNC_CONTROL", steps=None, duration=0.1, checkpoint_dir=tmp_path)
        assert again.updates_applied == 0
        assert tiny.weights(again.model) == tiny.weights(first.model)

    def test_the_last_checkpoint_is_committed_when_it_is_whole(self, run, tiny, tmp_path, monkeypatch):
        steps = []
        read = lambda: steps.append(tiny.torch.load(tmp_path / "checkpoint.pt")["state"]["step"])  # noqa: E731
        monkeypatch.setattr("monkey.checkpoint", read)
        run(strategy("sync", "disk"), steps=12, checkpoint_dir=tmp_path)
        assert steps[-1] == 12

    def test_a_write_that_fails_leaves_the_last_checkpoint(self, run, tiny, tmp_path):
        run("SYNC_CONTROL", steps=3, checkpoint_dir=tmp_path)
        (tmp_path / "checkpoint.partial").symlink_to("/dev/full")
        with pytest.raises(MonkeyError, match="Cannot write"):
            run("SYNC_CONTROL", checkpoint_dir=tmp_path)
        assert run("SYNC_CONTROL", checkpoint_dir=tmp_path).resumed_from_step == 3

    def test_a_checkpoint_that_does_not_fit_is_refused_and_kept(self, run, tiny, tmp_path):
        run("SYNC_CONTROL", steps=1, checkpoint_dir=tmp_path)
        path = tmp_path / "checkpoint.pt"
        saved = path.read_bytes()
        for change in ({"model": tiny.nn.Linear(4, 2)}, {"optimizer": tiny.torch.optim.SGD}):
            with pytest.raises(UsageError, match="another model or optimiser"):
                run("SYNC_CONTROL", replace(tiny.task(), **change), checkpoint_dir=tmp_path)
        assert path.read_bytes() == saved
        for damaged in (saved[:1000], b"", b"text"):
            path.write_bytes(damaged)
            with pytest.raises(UsageError, match="damaged"):
                run("SYNC_CONTROL", checkpoint_dir=tmp_path)
