import pytest

from monkey.train.monitoring.run_stats import RunStats
from monkey.train.state import State


def at(step):
    return State(step, 2 * step, {}, {})


@pytest.fixture
def stats():
    """Resumed at step 100, and ten steps on."""
    stats = RunStats(at(100), workers=2)
    for step in range(101, 111):
        stats.acknowledged(step - 100, at(step))
    return stats


def test_a_fall_back_is_counted_and_the_outage_lasts_until_the_next_update(stats):
    outage = stats.failed(10.5, injected=True)
    stats.recovered(at(104))
    stats.acknowledged(21, at(105))
    stats.acknowledged(22, at(106))
    assert (outage.start, outage.end, outage.step_before, outage.step_after) == (10.5, 21, 110, 104)
    assert (stats.updates_applied, stats.updates_lost, outage.updates_lost) == (12, 6, 6)
    assert (stats.gradients_processed, stats.gradients_applied, stats.gradients_lost) == (24, 12, 12)


def test_an_update_that_survived_unacknowledged_is_counted_as_applied(stats):
    stats.failed(10.5, injected=False)
    stats.recovered(at(111))
    assert (stats.updates_applied, stats.updates_lost) == (11, 0)


def test_a_computation_is_shared_among_the_spans_that_it_crosses(stats):
    stats.computed(now=3, seconds=2, loss=1)
    stats.computed(now=10, seconds=10, loss=3)
    assert [stats.busy(span) for span in ((0, 2), (2, 4), (10, 12), (5, 5))] == [0.75, 0.75, 0, None]
    assert stats.busy((10, 12), under_way=2) == 0.5
    assert [stats.take_train_loss(), stats.take_train_loss()] == [2, None]
