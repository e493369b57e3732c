"""What is particular to Google Cloud, through the real command."""

import shutil
from pathlib import Path

import pytest

from monkey.spec.job.job_file import load_job_file
from tests.harness import Monkey, until
from tests.lab import require
from tests.lab.gcp import COMPUTE_AND_STORAGE, GcpLab

pytestmark = pytest.mark.xdist_group("gcp")


@pytest.fixture(scope="module")
def lab():
    require("ssh")
    with GcpLab() as lab:
        yield lab


@pytest.fixture
def monkey(lab, tmp_path):
    with Monkey(tmp_path, lab) as monkey:
        yield monkey
    lab.reset(everything=True)


def add(monkey, lab, *without, **how):
    flags = [f"--{key}={value}" for key, value in lab.settings.items() if key not in without]
    return monkey("provider", "add", "gcp", "--yes", "--idle-timeout=1s", *flags, **how)


def test_init_offers_machine_types_with_their_prices(monkey, lab):
    def answer(*types, status=0):
        return monkey("init", input="\n" * 4 + "".join(f"{each}\n" for each in types), status=status).stderr

    def chosen():
        return [(each.name, each.options) for each in load_job_file(str(monkey.project / "job.yml")).providers]

    monkey.set_providers({"name": "gcp", **lab.settings})
    short, whole = answer("all", "n1-standard-8+2xt4").split("list them all")[:2]
    assert ["e2-standard-4", "4", "16G", "-", "$0.03", "$0.12"] in [line.split() for line in short.splitlines()]
    assert "1 x NVIDIA L4" in short
    assert "t2a-standard-1" in whole and "t2a" not in short
    assert chosen() == [("gcp", {"machine_type": "n1-standard-8+2xt4"})]
    assert "did you mean `e2-standard-4`?" in answer("e2-standart-4", status=2)

    monkey.set_providers(
        {"name": "gcp", **lab.settings, "credentials": "lost.json", "region": "us-central1", "zone": None}
    )
    assert "Cannot list the machine types of gcp" in answer()
    assert chosen() == []


@pytest.mark.soak
def test_a_gcloud_login_runs_a_job_whose_machine_holds_no_secret_of_the_account(monkey, lab, tmp_path):
    login = lab.login_file(COMPUTE_AND_STORAGE)
    shutil.copy(login, tmp_path / "application_default_credentials.json")
    assert "within an hour" in add(monkey, lab, "credentials", env={"CLOUDSDK_CONFIG": str(tmp_path)}).stderr
    monkey.write("greeting", "hello")
    job = monkey.submit("-p", "gcp", "--persist", "out", "sh", "-c", "mkdir -p out; cp greeting out/; cat greeting")
    monkey("wait", job)
    assert monkey("logs", job).stdout == "hello"
    (name,) = lab.made()
    assert lab.google.faults.made("storage.xml.PUT")
    kept = b"".join(file.read_bytes() for top in ("/home", "/var") for file in files(lab.host(name).path(top)))
    assert not any(account.refresh_token.encode() in kept for account in lab.google.accounts.values())
    until(lambda: not lab.alive(), "the machine to go", explain=monkey.story)


def files(folder: Path):
    return [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
