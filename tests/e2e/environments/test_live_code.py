"""A job imports local code as it was submitted, wherever that code lies."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import wheels
from tests.harness import Monkey, files_in
from tests.lab import SshLab, require

pytestmark = pytest.mark.xdist_group("live-code")

BACKEND = '[build-system]\nrequires = []\nbuild-backend = "wheels"\nbackend-path = ["."]\n'
# As setuptools writes it for a project with no src folder.
FINDER = """
import importlib.util, sys
MAPPING: dict[str, str] = {mapping!r}
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py") if name in MAPPING else None
def install():
    sys.meta_path.append(Finder)
"""


def make_venv(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (site,) = folder.glob("lib/*/site-packages")
    return site, {"PATH": f"{folder}/bin:{os.environ['PATH']}"}


def test_every_kind_of_editable_install_is_frozen(warm, tmp_path):
    monkey, repository = warm, warm.project
    site, env = make_venv(tmp_path / "venv")
    places = ["above", "common/src/sibling", "exp/own", "exp/src/strict", "plain/on_path", "../main/src/checkout"]
    modules = [monkey.write(f"{place}/__init__.py", "V = 'submitted'") for place in places]
    modules.append(monkey.write("above/_version.py", "V = 'submitted'"))
    for path, text in {"exp/job.yml": "name: x", "common/setup.py": "", "common/data/set": "data"}.items():
        monkey.write(path, text)
    monkey.write(".gitignore", "build/\ndata/\n_version.py\n")
    monkey.git("init")

    (site / "__editable___top_finder.py").write_text(FINDER.format(mapping={"above": f"{repository}/above"}))
    (site / "__editable__.top.pth").write_text("import __editable___top_finder; __editable___top_finder.install()")
    (site / "plain.pth").write_text(f"{repository}/common/src\n{repository}/exp\n{repository}/../main/src\n")
    links = repository / "exp/build/__editable__.strict-1-py3-none-any"
    (links / "strict").mkdir(parents=True)
    (links / "strict/__init__.py").symlink_to(repository / "exp/src/strict/__init__.py")
    (site / "__editable__.strict-1.pth").write_text(f"{links}\n")
    installed = set(site.iterdir())

    monkey.write(
        "exp/scripts/t.py",
        """
        import pathlib, above._version, checkout, on_path, own, sibling, strict
        print({each.V for each in (above, above._version, checkout, on_path, own, sibling, strict)})
        common = pathlib.Path(sibling.__file__).parents[2]
        print((common / "data/set").read_text())
        (common / "result").write_text("kept")
        """,
    )
    monkey.write("exp/run.sh", 'export PYTHONPATH=".:../plain"\npython scripts/t.py')
    gate = monkey.gate()
    first = monkey.submit(gate.wait)
    job = monkey.submit("--after", first, "sh run.sh && false", cwd="exp", env=env)
    for module in modules:
        module.write_text("V = 'edited'")
    gate.open()
    monkey.until_state(job, "failed")
    assert monkey.log(job) == "{'submitted'}\ndata\n"
    assert list(files_in(monkey.output(job)).values()) == ["kept"]
    assert set(site.iterdir()) - {site / "__pycache__"} == installed

    again = monkey("rerun", job).stdout.strip()
    monkey.until_state(again, "failed")
    assert monkey.log(again) == "{'submitted'}\ndata\n"
    monkey("retry", job, "--latest-code")
    monkey.until_logged(job, "{'edited'}")
    assert monkey.json("diff", again, job)["files"]["../common/src/sibling/__init__.py"] == "changed"


def check_a_sibling_is_installed(monkey):
    """Its build writes a module into the source tree, as setuptools-scm does."""
    backend = Path(wheels.__file__).read_text() + "\nPath('src/mine/_version.py').write_text('N = 7')\n"
    monkey.write("../common/wheels.py", backend)
    monkey.write("../common/pyproject.toml", BACKEND)
    monkey.write("requirements.txt", "--no-index\n-e ../common\n")
    for word in ("first", "edited"):
        monkey.write("../common/src/mine/__init__.py", f"from ._version import N\nprint({word!r}, N)")
        job = monkey.until_state(monkey.submit("python", "-c", "import mine"), "succeeded", timeout=200)["id"]
        assert monkey.log(job) == f"{word} 7\n"
        assert ("built in" in monkey("logs", job).stderr) == (word == "first")
    assert files_in(monkey.output(job)) == {}


def test_a_sibling_in_the_requirements_is_built_once_and_follows_edits(warm):
    warm.write("job.yml", "run: {env_type: pip}")
    check_a_sibling_is_installed(warm)


@pytest.mark.soak
def test_a_sibling_in_the_requirements_goes_to_a_host(tmp_path):
    require("ssh")
    with SshLab(hosts=1) as lab, Monkey(tmp_path, lab) as monkey:
        host = {"hosts": ["h1"], "python": lab.python38, "ssh_config": lab.ssh_config}
        monkey.set_providers({"name": "lab", "type": "ssh", **host})
        check_a_sibling_is_installed(monkey)
