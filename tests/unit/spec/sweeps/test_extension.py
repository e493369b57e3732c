import pytest

from monkey.common.errors import UsageError
from monkey.spec.sweeps.extension import More, extend
from monkey.spec.sweeps.plan import Goal, Plan
from monkey.spec.sweeps.space import choose_points, parse_axis


def axes(**texts):
    return {name: parse_axis(name, text) for name, text in texts.items()}


def added(existing, plan=None, rows=({},), trials=None, **texts):
    grown = extend(plan or Plan(len(existing)), existing, More(list(rows), axes(**texts), trials))
    return [tuple(point.values()) for point in grown.points]


def test_listed_points_keep_their_pairs():
    existing = [{"model": "a", "lr": "0.1", "seed": "0"}, {"model": "b", "lr": "0.2", "seed": "0"}]
    assert added(existing, seed="0..1") == [("a", "0.1", "1"), ("b", "0.2", "1")]
    assert added(existing, rows=[{"lr": "1e-1", "model": "a"}, {"lr": "1e-1", "model": "c"}]) == [("c", "0.1", "0")]


def test_numbers_are_compared_exactly_and_a_sweep_s_own_spellings_stay_apart():
    assert added([{"seed": str(2**60)}], seed=f"{2**60 + 1},{2**60}.0") == [(str(2**60 + 1),)]
    assert added([{"n": "1"}], n="0.5,5e-1") == [("0.5",)]
    existing = [{"version": "1.1", "seed": "0"}, {"version": "1.10", "seed": "0"}]
    assert added(existing, seed="1") == [("1.1", "1"), ("1.10", "1")]


def test_a_switch_takes_any_word_for_true():
    assert added([{"amp": "true"}], Plan(1, switches={"amp": "--amp"}), amp="yes,off") == [("false",)]


@pytest.mark.parametrize(("text", "gained"), [("uniform(0,1)", 5), ("1..7", 3), ("randint(1,100)", 5)])
def test_a_random_search_draws_only_new_points(text, gained):
    existing = choose_points([{}], axes(x=text), 4, seed=1)
    new = added(existing, Plan(4, seed=1, sampled=axes(x=text)), trials=5)
    assert len({*new} - {(point["x"],) for point in existing}) == len(new) == gained


def test_a_random_search_that_was_stored_without_its_ranges_needs_them_again():
    with pytest.raises(UsageError, match="no ranges"):
        added([{"x": "0.5"}], trials=2)
    assert len(added([{"x": "0.5"}], trials=2, x="uniform(0,1)")) == 2


def test_the_space_of_tpe_only_widens():
    plan = Plan(4, axes(lr="loguniform(1e-3,1e-2)", opt="sgd"), goal=Goal("loss", maximize=False))
    grown = extend(plan, [], More(axes=axes(lr="loguniform(5e-3,1)", opt="adam"), trials=6))
    assert (grown.plan.trials, grown.plan.space) == (10, axes(lr="loguniform(1e-3,1)", opt="sgd,adam"))
    for text in ("0", "uniform(1,2)", "fast"):
        with pytest.raises(UsageError, match="same kind"):
            added([], plan, trials=1, lr=text)


def test_a_sweep_cannot_grow_past_the_limit():
    with pytest.raises(UsageError, match="at most 100,000"):
        added([{"n": "0"}], Plan(99_999), n="1,2")
