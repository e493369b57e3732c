"""The dashboard's search gives the same answers from either database."""

import pytest

from monkey.core.jobs.details import Details
from monkey.core.store import search
from monkey.core.store.db.changes import Changes
from monkey.core.store.search.words import BadSearch
from monkey.spec.sweeps.plan import Goal
from tests.unit.core.samples import ended, job, running, sweep

JOBS = [
    ("Alpha", {"lr": "1e-1", "amp": True, "opt": "adam"}, {"loss": 0.5, "lr": 0.004, "val \U0001f600": 1}),
    ("beta", {"lr": "0.02", "amp": "False", "opt": "sgd", 'a"b': "3", "weight-decay": "0.1"}, {"loss": 1e-300}),
    ("Gamma 100%", {"lr": "auto", "nul \0": "half \udcff", "big": "1e999999"}, {"loss": "NaN"}),
    ("delta", {"lr": "10", "amp": "true", "loss": "mse", "path": "C:\\u0000"}, {"loss": 10}),
    ("epsilon", {}, {}),
]
FOUND = {
    "lr=0.1": [1],
    "lr>0.05": [4, 1],
    "lr != 0.1": [4, 3, 2],
    "lr=auto": [3],
    "loss<1e-200": [2],
    "loss=nan": [3],
    "amp=true": [4, 1],
    "amp=false": [2],
    "opt!=sgd": [1],
    "lr=0.004": [],  # Job 1 printed that, and was given another.
    "metric:lr=0.004": [1],
    "param:loss=mse": [4],
    "loss=mse loss>5": [4],
    "weight_decay=0.1": [2],
    "state=succeeded": [2],
    "state!=queued": [2],
    "name=alpha project=p1": [1],
    "sweep=1 owner=xxx": [3],
    "train " * 13: [5, 4, 3, 2, 1],
    "big<1": [],
    "'a\"b'=3": [2],
    "'val \U0001f600'=1": [1],
    "XXX": [3],
    "ALPHA": [1],
    "TRAIN.PY %": [3],
    "_": [],
    "\0": [],
    "\0=\udcff": [],
    "' OR 1=1 --": [],
    "succeeded": [2],
}
SORTED = {
    "name": [1, 2, 4, 5, 3],
    "-owner": [5, 2, 4, 1, 3],
    "metric:loss": [2, 1, 4, 5, 3],
    "-metric:loss": [4, 1, 2, 5, 3],
    "param:lr": [2, 1, 4, 3, 5],
    "-param:lr": [4, 1, 2, 3, 5],
    "-rank:loss": [4, 1, 2, 3, 5],
    "-param:opt": [2, 1, 5, 4, 3],
    "param:\0": [5, 4, 3, 2, 1],
    "runtime": [2, 5, 4, 3, 1],
    "cost": [5, 4, 3, 2, 1],
}


def fill(db):
    changes = Changes(specs={"spec": "{}"}, sweeps={"sweep-1": sweep()})
    for number, (name, params, metrics) in enumerate(JOBS, 1):
        made = job(number, sweep="sweep-1", trial=number)
        changes.jobs[made.id] = (None, ended(running(made)) if number == 2 else made)
        changes.new[made.id] = Details(
            name, f"p{number % 2}", "xyz"[number % 3] * 3, ["train.py"], "spec", params=params, metrics=metrics
        )
    db.write(changes)


def numbers(db, **asked):
    return [int(each[1:]) for each in search.Search(**asked).find(db)[0]]


def test_words_comparisons_and_orders(db):
    fill(db)
    assert {q: numbers(db, q=q) for q in FOUND} == FOUND
    assert {sort: numbers(db, sort=sort) for sort in SORTED} == SORTED
    assert numbers(db, project="p0", state="queued", provider="lab") == [4]
    assert search.projects(db) == ["p0", "p1"]


@pytest.mark.parametrize("q", ["loss<abc", "loss>=nan", "a " * 51])
def test_a_search_that_can_mean_nothing_is_refused(db, q):
    with pytest.raises(BadSearch):
        numbers(db, q=q)


def test_the_leader_has_the_best_finite_value(db):
    fill(db)
    assert search.leader(db, "sweep-1", Goal("loss", maximize=True)) == {"id": "j4", "metric": "loss", "value": 10}
    assert search.leader(db, "sweep-1", None) == {"id": "j2", "metric": "loss", "value": 1e-300}
    assert db.tally("sweep-1") == {"queued": 4, "succeeded": 1}
