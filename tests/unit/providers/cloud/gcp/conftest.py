"""The backend against the stand-in, from a thread that is in the lab's network and so has no route out."""

import functools
import uuid

import pytest
from cryptography.hazmat.primitives import serialization

from monkey.providers.cloud.backend import Account, Blueprint
from monkey.providers.cloud.gcp import api
from monkey.providers.cloud.gcp.backend import GcpBackend
from tests.lab import require
from tests.lab.gcp import GcpLab

_load_key = functools.cache(serialization.load_pem_private_key)  # which takes longer than most of these tests
_offers = {}


@pytest.fixture(scope="session")
def _google():
    require("ssh")
    with GcpLab(machines=False) as lab:
        yield lab


@pytest.fixture
def lab(_google, monkeypatch):
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setattr("requests.sessions.get_environ_proxies", lambda *_, **__: {})
    monkeypatch.setattr(api._RETRY, "backoff_factor", 0)
    monkeypatch.setattr(serialization, "load_pem_private_key", _load_key)
    with _google.inside():
        yield _google
    _google.reset(everything=True)


@pytest.fixture
def connect(lab):
    """Makes a backend with the lab's settings. None takes one away."""

    def backend(core="c0ffee", provider="gcp", environ=None, **changes):
        options = {key: value for key, value in (lab.settings | changes).items() if value is not None}
        return GcpBackend(
            Account(core, provider, options, {"CLOUDSDK_CONFIG": lab.env["CLOUDSDK_CONFIG"]} | (environ or {}))
        )

    return backend


@pytest.fixture
def gcp(connect):
    """A backend that has been set up."""
    backend = connect()
    backend.set_up("", lambda _: None)
    return backend


@pytest.fixture
def blueprint(gcp):
    if not _offers:
        _offers.update({(offer.machine_type, offer.zone, offer.spot): offer for offer in gcp.offers()})

    def make(name="m1", machine_type="e2-standard-2", zone="us-east1-b", spot=True, **more):
        offer = _offers[machine_type, zone, spot]
        fields = {"image": gcp.image(None, offer), "boot_script": "#!/bin/sh\n", "lifetime": 3600}
        return Blueprint(name, str(uuid.uuid4()), offer, **fields | more)

    return make
