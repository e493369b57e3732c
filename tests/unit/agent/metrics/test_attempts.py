import json
import math

import pytest

from monkey.agent.metrics.batch import read_lines, unpack_steps
from tests.unit.agent.metrics.reading import Job

EPOCHS, STEPS = 3, 4

# What a script reports at each step and after each epoch, and where to.
STYLES = {
    "epoch and step": ("print", "epoch {e} step {s} loss {v}", "epoch {e} val_acc: {v}"),
    "counted from one": ("print", "Epoch [{E}/3], Step [{S}/4], Loss: {v}", "Validation accuracy: {v}"),
    "under a heading": ("print", "step {s} loss: {v}", "val_acc: {v}\nEpoch {next}"),
    "named as it ends": ("print", "step {s} loss: {v}", "epoch {E} val_acc: {v}"),
    "no epoch": ("print", "step {s} loss: {v}", "val_acc: {v}"),
    "no step": ("print", "epoch {e} loss: {v}", "epoch {e} val_acc: {v}"),
    "neither": ("print", "loss: {v}", "val_acc: {v}"),
    "global step": ("print", "epoch {e} step {g} loss {v}", "epoch {e} val_acc: {v}"),
    "monkey.log": ("call", '{{"epoch": {e}, "step": {s}, "loss": {v}}}', '{{"epoch": {e}, "val_acc": {v}}}'),
    "monkey.log, no epoch": ("call", '{{"step": {s}, "loss": {v}}}', '{{"val_acc": {v}}}'),
    "a file": ("write", "{e},{s},{v},", "{e},,,{v}"),
}


def train(job, style, epochs, *, stop_at=None, noise=0.0):
    how, at_step, at_epoch = STYLES[style]
    lines = [f"Epoch {epochs[0]}"] * (style == "under a heading") + ["epoch,step,loss,val_acc"] * (how == "write")
    for e in epochs:
        for s in range(STEPS + 1):
            if (e, s) == stop_at:
                break
            g = e * STEPS + s
            value = round(1 / (3 + g) + noise, 6)
            lines.append(
                (at_epoch if s == STEPS else at_step).format(e=e, E=e + 1, s=s, S=s + 1, g=g, v=value, next=e + 1)
            )
    for line in lines:
        job.write("log.csv", line + "\n", "a") if how == "write" else getattr(job, how)(line + "\n")
        job.look()
    return job.end()


def results(job):
    return {name: points for name, points in job.curves.items() if name != "epoch"}


@pytest.mark.parametrize("style", STYLES)
def test_an_interrupted_job_has_the_curves_of_one_left_alone(tmp_path, style):
    alone = results(train(Job(tmp_path), style, range(EPOCHS)))
    assert sorted(map(len, alone.values())) == [EPOCHS, EPOCHS * STEPS]
    for epoch, step, saved in [(1, 0, 1), (1, 2, 1), (2, 3, 2), (2, 3, 1), (0, 3, 0), (1, 3, 0)]:
        job = train(Job(tmp_path / f"{epoch}{step}{saved}"), style, range(epoch + 1), stop_at=(epoch, step))
        assert results(train(job.start(), style, range(saved, EPOCHS))) == alone, (epoch, step, saved)


@pytest.mark.parametrize("style", [style for style in STYLES if style not in ("neither", "monkey.log, no epoch")])
def test_the_same_holds_of_a_job_whose_numbers_differ_each_time(tmp_path, style):
    job = train(Job(tmp_path / "a"), style, range(2), stop_at=(1, 2))
    job = train(job.start(), style, range(1, 3), stop_at=(2, 3), noise=0.001)
    found, alone = results(train(job.start(), style, [2], noise=0.002)), results(train(Job(tmp_path), style, range(3)))
    assert {name: [step for step, _ in found[name]] for name in found} == {
        name: [step for step, _ in alone[name]] for name in alone
    }


def test_the_stream_has_no_step_that_is_not_counted_from_the_start(tmp_path):
    job = train(train(Job(tmp_path), "epoch and step", [0, 1]).start(), "epoch and step", [2])
    first, second = (
        [step for line, _ in read_lines(path) for step in unpack_steps(line["points"].get("loss", [""])[0])]
        for path in job.paths
    )
    assert (json.dumps(first), all(map(math.isnan, second))) == ("[0.0, 1.0, 2.0, 3.0, NaN, NaN, NaN, NaN]", True)
