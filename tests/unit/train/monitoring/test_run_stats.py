import pytest

from monkey.train.monitoring.run_stats import RunStats
from monkey.train.state import State


def at(step):
    return State(step, 2 * step, {}, {})


@pytest.fixture
def ledger():
    """Resumed at step 100, and ten steps on."""
    ledger = RunStats(at(100), workers=2)
    for step in range(101, 111):
        ledger.acknowledged(step - 100, at(step))
    return ledger


def test_a_fall_back_is_counted_and_the_outage_lasts_until_the_next_update(ledger):
    outage = ledger.failed(10.5, injected=True)
    ledger.recovered(at(104))
    ledger.acknowledged(21, at(105))
    ledger.acknowledged(22, at(106))
    assert (outage.start, outage.end, outage.step_before, outage.step_after) == (10.5, 21, 110, 104)
    assert (ledger.updates_applied, ledger.updates_lost, outage.updates_lost) == (12, 6, 6)
    assert (ledger.gradients_processed, ledger.gradients_applied, ledger.gradients_lost) == (24, 12, 12)


def test_an_update_that_survived_unacknowledged_is_counted_as_applied(ledger):
    ledger.failed(10.5, injected=False)
    ledger.recovered(at(111))
    assert (ledger.updates_applied, ledger.updates_lost) == (11, 0)


def test_a_computation_is_shared_among_the_spans_that_it_crosses(ledger):
    ledger.computed(now=3, seconds=2, loss=1)
    ledger.computed(now=10, seconds=10, loss=3)
    assert [ledger.busy(span) for span in ((0, 2), (2, 4), (10, 12), (5, 5))] == [0.75, 0.75, 0, None]
    assert ledger.busy((10, 12), under_way=2) == 0.5
    assert [ledger.take_train_loss(), ledger.take_train_loss()] == [2, None]
