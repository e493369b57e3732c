"""PyTorch and Ray come from the lab, and are imported only by the process that runs these tests."""

import sys
from importlib import import_module

import pytest

from tests.lab import require
from tests.lab.paths import CACHE


@pytest.fixture(scope="session")
def tiny():
    require("train")
    sys.path.append(str(CACHE / "frameworks"))
    return import_module("tests.train.tiny")


@pytest.fixture
def stand_in(tiny, monkeypatch):
    return import_module("tests.train.standin").StandIn(monkeypatch)


@pytest.fixture(scope="session")
def zookeeper(tiny):
    from monkey.train.servers.zookeeper import private_zookeeper

    with private_zookeeper("127.0.0.1") as address:
        yield address


@pytest.fixture
def run(tiny, stand_in, zookeeper, monkeypatch):
    """`fit` on the stand-in for Ray, with real PyTorch and a real ZooKeeper. Its books must balance."""
    from monkey.train import fit

    monkeypatch.setattr("monkey.train.servers.membership._SESSION", 10)  # or a stall of the machine would be an outage

    def run(strategy, task=None, **options):
        options = {"steps": 20, "seed": tiny.SEED, "zookeeper": zookeeper, "metrics_port": None, **options}
        result = fit(task or tiny.task(), strategy, **options)
        assert result.steps == (result.resumed_from_step or 0) + result.updates_applied - result.updates_lost
        assert result.updates_lost == sum(outage.updates_lost for outage in result.outages)
        assert result.gradients_computed == result.gradients_applied + result.gradients_lost
        assert len(result.stall_seconds) == result.kills
        assert not any(actor.is_alive for actor in stand_in.actors.values())
        return result

    return run


@pytest.fixture(scope="session")
def undisturbed(tiny):
    return tiny.weights(tiny.plain_loop(20))
