import os
import subprocess
import uuid
from collections.abc import Iterator

import pytest

from monkey.providers.cloud.aws.backend import AwsBackend
from monkey.providers.cloud.backend import Account, Blueprint
from tests.lab import require
from tests.lab.aws import AwsLab


@pytest.fixture(scope="session")
def _aws_lab() -> Iterator[AwsLab]:
    require("aws")
    with AwsLab() as lab:
        yield lab


@pytest.fixture(scope="session")
def public_key(tmp_path_factory):
    path = tmp_path_factory.mktemp("key") / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text().strip()


@pytest.fixture
def lab(_aws_lab):
    """The test's own thread is in the lab's network, which has no route out."""
    _aws_lab.ec2.vms.boots = False
    with _aws_lab.box.network():
        yield _aws_lab
    _aws_lab.reset()


@pytest.fixture
def connect(lab):
    """A backend of a core that is the test's own. An option of None is left out."""
    own = os.urandom(4).hex()

    def connect(core=own, environ=None, **options):
        options = {name: value for name, value in (lab.settings | options).items() if value is not None}
        return AwsBackend(Account(core, "aws", options, lab.env | (environ or {})))

    return connect


@pytest.fixture(scope="session")
def _ready(_aws_lab, public_key):
    backend = AwsBackend(Account("ready", "aws", _aws_lab.settings, _aws_lab.env))
    _aws_lab.box.call(backend.set_up, public_key, print)
    return backend, _aws_lab.box.call(backend.offers)


@pytest.fixture
def backend(_ready, lab):
    """Set up already, and shared."""
    return _ready[0]


@pytest.fixture
def offer(_ready):
    def offer(name="c6a.large", zone="a", spot=True):
        (found,) = [each for each in _ready[1] if (each.machine_type, each.zone[-1], each.spot) == (name, zone, spot)]
        return found

    return offer


@pytest.fixture
def blueprint(offer):
    def blueprint(offer=offer(), **changes):  # noqa: B008
        plain = {"name": "monkey-1", "token": str(uuid.uuid4()), "image": "ami-0a000002", "boot_script": "#!/bin/sh\n"}
        return Blueprint(**plain | {"offer": offer, "lifetime": 3600} | changes)

    return blueprint
