"""Every metric is taken at the chosen step, or else is marked."""

import json
import math
import os

import pytest

from monkey.agent.metrics.batch import LOGGED, TENSORBOARD, WANDB, Batch
from monkey.core.curves import moments, packed, read_curves
from tests.unit.agent.metrics.reading import Job

NAN = math.nan


def stream(path, source=LOGGED, **metrics):
    """A line for each point. A metric is a list of steps and values."""
    with open(path, "ab") as file:
        for name, points in metrics.items():
            for step, value in points:
                batch = Batch(source)
                batch.add(name, step, value)
                file.write(batch.line())
    return [str(path)]


def at_best(paths, name="test", leader="val"):
    curves = read_curves(paths)
    return moments.value_at(curves[name], curves[leader], moments.best_index(curves[leader].values, maximize=True))


def test_the_first_of_the_best_wins_and_nan_never_does():
    assert moments.best_index([NAN, 1, 3, 3, math.inf], maximize=True) == 2
    assert moments.best_index([NAN, 1, -math.inf, 1], maximize=False) == 1
    assert moments.best_index([NAN, NAN], maximize=True) is None


VAL = [(0, 0.1), (10, 0.9), (20, 0.5), (30, 0.4)]
CASES = {
    "the same steps": (VAL, [(0, 1), (10, 2), (20, 3), (30, 4)], (2, None)),
    "more steps": (VAL, [(n, n) for n in range(31)], (10, None)),
    "fewer steps": (VAL, [(0, 1), (20, 3)], (1, "earlier")),
    "steps between": (VAL, [(5, 1), (11, 2), (25, 3), (35, 4)], (1, "earlier")),
    "only later": (VAL, [(20, 3), (30, 4)], (None, "later")),
    "once at the end": (VAL, [(30, 4)], (4, "once")),
    "once, with no step": (VAL, [(NAN, 4)], (4, "once")),
    "once, at a step 0 that means nothing": ([(0, 0.9), (1, 0.1)], [(0, 4)], (4, "once")),
    "once, and the last is best": ([(0, 0.1), (1, 0.9)], [(1, 4)], (4, None)),
    "only when it improves": ([*VAL, (40, 0), (50, 0)], [(0, 1), (10, 2)], (2, None)),
    "epochs beside batches": ([(1, 0.1), (2, 0.9), (3, 0.2)], [(n, n) for n in range(300)], (None, "clock")),
    "epochs beside their last batches": ([(1, 0.1), (2, 0.9), (3, 0.2)], [(99, 1), (199, 2), (299, 3)], (2, "order")),
    "no steps": ([(NAN, 0.1), (NAN, 0.9), (NAN, 0)], [(NAN, 1), (NAN, 2), (NAN, 3)], (2, None)),
    "no steps, and other counts": ([(NAN, 0.1), (NAN, 0.9), (NAN, 0)], [(NAN, 1), (NAN, 2)], (None, "clock")),
    "a step that both repeat": ([(0, 0), (1, 0.9), (1, 0.2)], [(1, 2), (1, 3)], (2, None)),
    "a step that one repeats": (VAL, [(0, 1), (10, 2), (10, 3), (30, 4)], (3, "repeated")),
    "a count that starts again": ([(0, 0), (1, 0), (0, 0), (1, 0.9)], [(0, 1), (1, 2), (0, 3), (1, 4)], (4, None)),
}


@pytest.mark.parametrize(("val", "test", "expected"), CASES.values(), ids=CASES)
def test_what_is_taken_at_the_best_step(tmp_path, val, test, expected):
    assert at_best(stream(tmp_path / "1", val=val, test=test)) == expected


def test_two_calls_of_wandb_log_in_a_row_are_paired(tmp_path):
    points = {"val": [(5, 0.1), (12, 0.9), (19, 0.2)], "test": [(6, 1), (13, 2), (20, 3)]}
    assert at_best(stream(tmp_path / "1", WANDB, **points)) == (2, "order")
    assert at_best(stream(tmp_path / "2", TENSORBOARD, **points)) == (1, "earlier")


def test_what_is_printed_once_an_epoch_is_of_that_epoch(tmp_path):
    job = Job(tmp_path)
    for epoch, val in enumerate([0.1, 0.9, 0.2], 1):
        job.print(f"epoch {epoch} val_acc: {val}\n" + f"epoch {epoch} loss: 0.5\n" * 3)
        job.print(f"epoch {epoch} test_acc: 0.{epoch}\n")
    assert at_best(job.end().paths, "test_acc", "val_acc") == (0.2, None)
    assert list(moments.named_steps(read_curves(job.paths)["test_acc"])) == [1, 2, 3]


def test_what_is_reported_before_its_epoch_is_named_is_not_taken_from_the_next(tmp_path):
    job = Job(tmp_path)
    for epoch, val in enumerate([0.1, 0.9, 0.2, 0.3], 1):
        rows = [*({"loss": epoch + batch / 10} for batch in range(3)), {"test_acc": epoch / 10}]
        rows.append({"epoch": epoch, "val_acc": val})
        job.write("metrics.jsonl", "".join(json.dumps(row) + "\n" for row in rows), "a")
    paths = job.end().paths
    assert [at_best(paths, name, "val_acc") for name in ("test_acc", "loss")] == [(0.2, "order"), (2.2, "earlier")]


def test_a_step_that_a_resumed_job_made_again_counts_as_it_was_made_last(tmp_path):
    def calls(*points):
        return "".join(json.dumps({"step": step, "val": val, "test": test}) + "\n" for step, val, test in points)

    job = Job(tmp_path).call(calls((1, 0.1, 1), (2, 0.99, 2))).end(1)
    assert at_best(job.start().call(calls((2, 0.5, 3), (3, 0.4, 4))).end().paths) == (3, None)


def test_the_best_so_far_skips_nan(tmp_path):
    curve = read_curves(stream(tmp_path / "1", m=list(enumerate([NAN, 2, 1, NAN, 3]))))["m"]
    assert str(list(moments.best_so_far(curve, maximize=True).values)) == "[nan, 2.0, 2.0, 2.0, 3.0]"
    assert str(list(moments.best_so_far(curve, maximize=False).values)) == "[nan, 2.0, 1.0, 1.0, 1.0]"


def test_a_packed_copy_is_used_only_while_it_is_whole_and_current(tmp_path, monkeypatch):
    paths = stream(tmp_path / "1", a=[(n, n / 7) for n in range(50)], b=[(n * 2, -n) for n in range(50)])
    copy = tmp_path / "1.packed"

    def check():
        expected = read_curves(paths, ["b"])["b"]
        assert vars(packed.read(paths, ["b"], is_final=True)["b"]) | {"ends": 0} == vars(expected) | {"ends": 0}

    packed.read(paths, is_final=False)
    assert not copy.exists()
    check()
    with monkeypatch.context() as patch:
        patch.setattr(packed, "read_curves", None)
        check()
    stream(tmp_path / "1", b=[(100, 7)])
    check()
    whole = copy.read_bytes()
    for damaged in (b"", b"[]\n", whole[:-8], whole[:-8] + bytes(8)):
        copy.write_bytes(damaged)
        check()
        assert copy.read_bytes() == whole
    os.unlink(copy)
    copy.mkdir()
    check()
    assert sorted(os.listdir(tmp_path)) == ["1", "1.packed"]
