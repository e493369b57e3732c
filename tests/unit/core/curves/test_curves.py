import math
from pathlib import Path

from monkey.agent.metrics.batch import LOGGED, PRINTED, Batch
from monkey.core.curves import read_curves, read_latest, thinned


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


def test_streams_of_the_first_version_read_as_they_did():
    """The recorder of commit cc40ba8 wrote these, for a job whose printed step starts again with each epoch."""
    paths = [str(Path(__file__).with_name(f"first_version.{attempt}.metrics")) for attempt in (1, 2)]
    found = read_curves(paths)
    assert {
        name: (curve.source, list(zip(curve.steps, curve.values, strict=True))) for name, curve in found.items()
    } == {
        "loss": ("output", [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5)]),
        "acc": ("monkey.log", [(0, 0.1), (1, 0.2), (2, 0.5), (3, 0.6)]),
    }
    assert list(found["acc"].ends.values()) == [2, 3]
    metrics, params, _ = read_latest(paths[0], 0, {})
    assert (read_latest(paths[1], 0, metrics)[0], params) == ({"loss": 5, "acc": 0.6}, {"lr": 0.1})
