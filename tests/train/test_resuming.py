"""A whole run that stops, and goes on from its `checkpoint_dir`."""

import os
import signal
from dataclasses import replace

import pytest

from monkey import MonkeyError, UsageError
from monkey.train import Strategy

pytestmark = pytest.mark.xdist_group("train")


@pytest.mark.parametrize(
    ("recovery", "number", "ending"),
    [
        ("disk", signal.SIGTERM, SystemExit),
        ("chain", signal.SIGTERM, SystemExit),
        ("stateless", signal.SIGINT, KeyboardInterrupt),
    ],
)
def test_an_interrupted_run_saves_and_goes_on(run, stand_in, tiny, undisturbed, tmp_path, recovery, number, ending):
    stand_in.at("before", "compute", 15, lambda _: signal.raise_signal(number))
    with pytest.raises(ending):
        run(Strategy("sync", recovery, checkpoint_interval=5), checkpoint_dir=tmp_path)
    result = run(Strategy("sync", recovery, checkpoint_interval=5), checkpoint_dir=tmp_path)
    assert (result.resumed_from_step, result.updates_applied) == (7, 13)
    assert tiny.weights(result.model) == undisturbed
    assert os.listdir(tmp_path) == ["checkpoint.pt"]


def test_a_finished_run_has_nothing_left_to_do(run, tiny, tmp_path):
    first = run("ASYNC_CONTROL", steps=None, duration=0.1, checkpoint_dir=tmp_path)
    again = run("ASYNC_CONTROL", steps=None, duration=0.1, checkpoint_dir=tmp_path)
    assert again.updates_applied == 0
    assert tiny.weights(again.model) == tiny.weights(first.model)


def test_the_last_checkpoint_is_committed_when_it_is_whole(run, tiny, tmp_path, monkeypatch):
    steps = []
    path = tmp_path / "checkpoint.pt"
    monkeypatch.setattr("monkey.checkpoint", lambda: steps.append(tiny.torch.load(path)["state"]["step"]))
    run(Strategy("sync", "disk", checkpoint_interval=5), steps=12, checkpoint_dir=tmp_path)
    assert steps[-1] == 12


def test_a_write_that_fails_leaves_the_last_checkpoint(run, tiny, tmp_path):
    run("SYNC_CONTROL", steps=3, checkpoint_dir=tmp_path)
    (tmp_path / "checkpoint.partial").symlink_to("/dev/full")
    with pytest.raises(MonkeyError, match="Cannot write"):
        run("SYNC_CONTROL", checkpoint_dir=tmp_path)
    assert run("SYNC_CONTROL", checkpoint_dir=tmp_path).resumed_from_step == 3


def test_a_checkpoint_that_does_not_fit_is_refused_and_kept(run, tiny, tmp_path):
    run("SYNC_CONTROL", steps=1, checkpoint_dir=tmp_path)
    path = tmp_path / "checkpoint.pt"
    saved = path.read_bytes()
    for change, seed, message in [
        ({"model": tiny.nn.Linear(4, 2)}, tiny.SEED, "another model"),
        ({"optimizer": tiny.torch.optim.SGD}, tiny.SEED, "the optimiser AdamW, not SGD"),
        ({"optimizer": tiny.torch.optim.AdamW}, tiny.SEED, "lr 0.02, not 0.001"),
        ({}, 4, "seed 3, not 4"),
    ]:
        with pytest.raises(UsageError, match=message):
            run("SYNC_CONTROL", replace(tiny.task(), **change), seed=seed, checkpoint_dir=tmp_path)
    assert path.read_bytes() == saved
    for damaged in (saved[:1000], b"", b"text"):
        path.write_bytes(damaged)
        with pytest.raises(UsageError, match="damaged"):
            run("SYNC_CONTROL", checkpoint_dir=tmp_path)


def test_a_server_that_dies_as_it_is_asked_for_the_last_state_is_made_up_for(run, stand_in, tmp_path):
    stand_in.at("before", "state", 1)
    result = run(Strategy("sync", "disk", checkpoint_interval=5), steps=12, checkpoint_dir=tmp_path)
    assert (result.steps, result.updates_lost) == (12, 2)


def test_numpy_numbers_and_bfloat16_come_back_from_disk(run, tiny, tmp_path):
    torch = tiny.torch
    data = torch.utils.data.TensorDataset(*torch.ones(2, 8, 2, dtype=torch.bfloat16))
    task = replace(
        tiny.task(),
        model=lambda: tiny.nn.Linear(2, 2).bfloat16(),
        data=data,
        test_data=data,
        loss=tiny.nn.functional.mse_loss,
        schedule=lambda step: tiny.numpy.cos(step / 10),
    )
    run("SYNC_CONTROL", task, steps=3, checkpoint_dir=tmp_path)
    resumed = run("SYNC_CONTROL", task, steps=6, checkpoint_dir=tmp_path)
    assert (resumed.resumed_from_step, resumed.final_accuracy) == (3, None)
    assert torch.equal(resumed.model.weight, run("SYNC_CONTROL", task, steps=6).model.weight)
