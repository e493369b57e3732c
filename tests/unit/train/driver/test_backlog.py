import numpy
import pytest

from monkey.train.driver.backlog import Backlog, Update, damping
from monkey.train.state import Gradient, Held


def update(index, basis=0, name="w"):
    array = numpy.eye(100)[index]
    array.flags.writeable = False  # as in Ray's store
    return Update([Held(Gradient({name: array}, {"mean": numpy.array(index)}), reference=object())], basis)


def drained(backlog):
    while backlog:
        yield backlog.first
        backlog.acknowledge()


def test_it_stays_within_its_limit_and_holds_each_gradient_once():
    backlog = Backlog(4)
    for index in range(100):
        backlog.add(update(index))
    assert (backlog.peak, backlog.peak_bytes) == (100, 4 * 808)
    updates = list(drained(backlog))
    assert [each.count for each in updates] == [1, 1, 1, 97]
    assert sum(each.parts[0].value.parameters["w"] for each in updates).tolist() == [1] * 100


def test_the_update_that_is_with_the_server_is_never_added_to():
    backlog, first = Backlog(2), update(0)
    for each in (first, update(1), update(2)):
        backlog.add(each)
    assert backlog.first.count == 1


def test_a_sum_is_sent_by_value_with_the_mean_basis_and_the_newest_buffers():
    backlog = Backlog(2)
    for each in (update(0), update(1, basis=10), update(2, basis=20, name="other"), update(3, basis=60)):
        backlog.add(each)
    _, merged = drained(backlog)
    gradient = merged.parts[0].argument
    assert (merged.basis, gradient.buffers["mean"], set(gradient.parameters)) == (30, 3, {"w", "other"})


def test_a_fresh_gradient_counts_in_full_and_a_stale_one_less():
    assert [damping(staleness, 1, tolerance=4) for staleness in (0, 4, 8, 40)] == pytest.approx([1, 1, 0.25, 0.01])


def test_a_sum_weighs_what_its_gradients_would_one_by_one():
    assert 50 * damping(2, 50, 4) == pytest.approx(sum(damping(2 + later, 1, 4) for later in range(50)))


def test_no_backlog_outweighs_a_few_fresh_gradients():
    assert 8 < 100_000 * damping(0, 100_000, tolerance=4) < 9
