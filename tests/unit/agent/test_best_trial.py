"""How a runner on Slurm finds a sweep's best trial with no core."""

import json
import os

import pytest

from monkey.agent.engines import results
from monkey.agent.metrics.batch import _pack
from monkey.agent.site.layout import Site
from monkey.agent.site.order import Order


@pytest.fixture
def site(tmp_path):
    return Site(str(tmp_path))


def finish(site, job, *attempts, first=1, **goal):
    """A trial succeeds, having reported these values of `loss` in each attempt of its last launch."""
    launch = site.launch(f"{job}.1")
    for number, values in enumerate(attempts, first):
        os.makedirs(os.path.dirname(path := launch.stream_path(number, 0, "metrics")), exist_ok=True)
        line = {"v": 2, "source": "output", "points": {"loss": [[0, 1, len(values)], _pack(values)]}, "params": {}}
        with open(path, "w") as file:
            print(json.dumps(line), file=file)
    order = Order(launch.name, job, first, [], "", goal="loss", goal_is_high=False, **goal)
    results.record(launch, order, {"attempt": number, "ending": {"cause": "exited", "code": 0}}, {"output": "out"})


def winner(site, **known):
    return results.winner(site, {"trials": ["a", "b", "c"], "known": known, "source": ".", "metric": "loss"})


@pytest.mark.parametrize(("is_best", "expected"), [(True, "a"), (False, "b")])
def test_it_goes_by_the_goal(site, is_best, expected):
    finish(site, "a", [0.1, float("nan")], goal_is_best=is_best)
    finish(site, "b", [0.5, 0.4], goal_is_best=is_best)
    assert winner(site) == expected


def test_of_equals_the_first_wins_be_it_known_to_the_core_or_not(site):
    finish(site, "b", [0.5])
    assert (winner(site, a=-0.5), winner(site, c=-0.5), winner(site, c=-0.4)) == ("a", "b", "c")


def test_it_chooses_nothing_if_a_value_that_may_have_been_redone_would_decide(site):
    finish(site, "a", [0.2], [0.4], goal_is_best=True)
    assert (winner(site, b=-0.5), winner(site, b=-0.3), winner(site, b=-0.1)) == ("a", None, "b")
    finish(site, "c", [0.9], first=2, goal_is_best=True)
    assert winner(site, b=-0.1) is None
