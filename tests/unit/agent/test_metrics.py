import math
import struct

import pytest

from monkey.agent.metrics import logged, tensorboard
from monkey.agent.metrics.batch import LOGGED, PRINTED, Batch
from monkey.agent.metrics.printed import Printed
from monkey.core.curves import read_curves, thinned


def printed(text, *patterns):
    batch = Batch(PRINTED)
    Printed(patterns).read(text, batch)
    return {
        name: [(None if math.isnan(s) else s, v) for s, v in zip(*column, strict=True)]
        for name, column in batch.columns.items()
    }


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("loss: 0.3 acc=0.9.", {"loss": [(None, 0.3)], "acc": [(None, 0.9)]}),
        ("Epoch 3/10 - Train Loss: 1e-3, val/acc:0.5", {"train_loss": [(3, 1e-3)], "val/acc": [(3, 0.5)]}),
        ("{'loss': -inf, 'epoch': 0.5}", {"loss": [(0.5, -math.inf)], "epoch": [(0.5, 0.5)]}),
        ("epoch 1 step=20 \x1b[1mloss\x1b[0m=tensor(2., grad_fn=<X>)", {"loss": [(20, 2)]}),
        ("1/2 [00:01<00:01, loss=3]\r2/2 [00:02<00:00, loss=2]", {"loss": [(None, 3), (None, 2)]}),
        (
            "cuda:0 t.py:12 http://h:80/?a=1 --lr=0.1 took: 3s v=1.2.3 at: 12:30 on: 2026-01-02 KeyError: 0 x: info",
            {},
        ),
    ],
)
def test_metrics_in_ordinary_output(line, found):
    assert printed(line) == found


def test_a_pattern_replaces_the_usual_search():
    assert printed("at 7 reward is 2.5 loss: 1", r"at (?P<step>\d+) reward is (?P<reward>\S+)") == {
        "reward": [(7, 2.5)]
    }
    assert printed("<<f1 0.5>>", r"<<(\w+) (\S+)>>") == {"f1": [(None, 0.5)]}


def test_half_written_lines_wait_and_stumps_are_dropped(tmp_path):
    path, batch = tmp_path / "metrics", Batch(LOGGED)
    path.write_bytes(
        b'{"step": 1, "a": 1}\r\n\nnoise\n{"step": 2, "a": 0.{"step": 3, "a": nan, "n": {"b": "2"}}\n{"step": 4, "a": 4'
    )
    offset = logged.read(str(path), 0, batch, final=False)
    assert batch.columns["a"][0] == [1, 3]
    assert math.isnan(batch.columns["a"][1][1])
    assert batch.columns["n/b"] == ([3], [2])
    with open(path, "ab") as file:
        file.write(b"5}")
    logged.read(str(path), offset, batch, final=True)
    assert batch.columns["a"][1][2:] == [45]


def field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


def event(step, value, at=100.0):
    data = b"\x09" + struct.pack("<d", at) + bytes([0x10, step]) + field(5, field(1, field(1, b"loss") + value))
    return struct.pack("<QI", len(data), 0) + data + bytes(4)


def test_event_files_give_scalars_in_both_encodings(tmp_path):
    path, batch = tmp_path / "validation" / "events.out.tfevents.1", Batch(LOGGED)
    path.parent.mkdir()
    simple, tensor = b"\x15" + struct.pack("<f", 0.3), field(8, b"\x08\x01" + field(4, struct.pack("<f", 0.25)))
    whole = event(1, simple, at=1.0) + event(2, simple) + event(3, tensor) + event(4, field(4, b"an image"))
    path.write_bytes(whole + event(5, simple)[:-6])
    assert tensorboard.read(str(path), 0, 50.0, batch) == len(whole)
    assert batch.columns == {"validation/loss": ([2, 3], [0.3, 0.25])}


def stream(path, points, source=LOGGED, **more):
    batch = Batch(source)
    for step, value in points:
        batch.add("m", step, value)
    with open(path, "ab") as file:
        file.write(batch.line(**more))
    return str(path)


def points_of(paths):
    curve = read_curves(paths)["m"]
    return list(zip(curve.steps, curve.values, strict=True))


def test_a_resumed_attempt_replaces_the_steps_that_it_repeats(tmp_path):
    first = stream(tmp_path / "1", [(1, 10), (2, 20), (3, 30), (4, 40)], resumed=False)
    assert points_of([first, stream(tmp_path / "2", [(3, 31)], resumed=True)]) == [(1, 10), (2, 20), (3, 31)]
    assert points_of([first, stream(tmp_path / "3", [(math.nan, 5)], resumed=True)])[-2:] == [(4, 40), (5, 5)]
    assert points_of([first, stream(tmp_path / "4", [(math.nan, 5)], resumed=False)]) == [(0, 5)]


def test_even_and_uneven_steps_join_and_rewind_across_lines(tmp_path):
    for steps in ([0, 10, 20], [30, 40, 55], [60.5, 61.5, 62.5], [math.nan]):
        first = stream(tmp_path / "1", [(step, 1) for step in steps])
    assert [step for step, _ in points_of([first])] == [0, 10, 20, 30, 40, 55, 60.5, 61.5, 62.5, 63.5]
    paths = [first, stream(tmp_path / "2", [(20, 2), (21, 2), (22, 2)], resumed=True)]
    assert points_of(paths) == [(0, 1), (10, 1), (20, 2), (21, 2), (22, 2)]
    assert read_curves(paths)["m"].steps[3] == 21


def test_what_is_logged_outranks_what_is_printed(tmp_path):
    stream(tmp_path / "1", [(1, 0.1)], PRINTED)
    assert points_of([stream(tmp_path / "1", [(1, 0.123)])]) == [(1, 0.123)]


def test_thinning_keeps_spikes_and_gaps(tmp_path):
    odd = {1234: 99.0, 1235: math.nan, 7777: -99.0}
    curve = read_curves([stream(tmp_path / "1", [(n, odd.get(n, n % 7)) for n in range(10_000)])])["m"]
    kept = set(thinned(curve, 50))
    assert kept >= {0, *odd, 9999}
    assert len(kept) <= 52


def test_steps_that_restart_each_epoch_are_not_rewound_by_a_resume(tmp_path):
    first = stream(tmp_path / "1", [(0, 1), (1, 2), (math.nan, 3)], PRINTED, resumed=False)
    second = stream(tmp_path / "2", [(0, 4), (1, 5)], PRINTED, resumed=True)
    assert points_of([first, second]) == [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5)]
