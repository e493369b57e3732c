"""A job imports local code as it was submitted, wherever that code lies."""

import json
import os
import shutil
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
# As scikit-build-core and meson-python do, it comes first and knows each file.
OWN_FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == {name!r}:
            spec = importlib.util.spec_from_file_location(name, {path!r})
            spec.loader = Wrapper(spec.loader)
            return spec
class Wrapper:
    def __init__(self, loader):
        self.loader = loader
    def __getattr__(self, name):
        return getattr(self.loader, name)
def install(_):
    sys.meta_path.insert(0, Finder)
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


def test_code_is_frozen_however_the_job_reaches_it(warm, tmp_path):
    site, env = make_venv(tmp_path / "venv")
    project, above = warm.project, warm.project.parent
    places = ["lib/own", "lib/gone", "../beside/added", "../flit/linked", "../sk/scikit", "../me/meson", "../far/live"]
    modules = [warm.write(f"{place}/__init__.py", "V = 'submitted'") for place in places]
    warm.write("../flit/.gitignore", "private.py")
    warm.write("../flit/linked/private.py", "PASSWORD = 'open-sesame'")
    warm.write("../me/build/meson-info/intro-install_plan.json", json.dumps({"python": {str(modules[5]): {}}}))
    (site / "linked").symlink_to(above / "flit/linked")
    ends = {"scikit": f"{{'scikit': '{modules[4]}'}}", "meson": f"('MesonpyMetaFinder', '{above}/me/build')"}
    for module, (name, end) in zip(modules[4:], ends.items(), strict=False):
        (site / f"_{name}.py").write_text(f"{OWN_FINDER.format(name=name, path=str(module))}install({end})")
        (site / f"{name}.pth").write_text(f"import _{name}")
    warm.write(
        "t.py",
        f"""
        import os, sys
        sys.path += ["../beside", os.environ["PLACE"] + "/{project.name}/lib", os.environ["PLACE"] + "/far"]
        import own, gone, added, linked.private, scikit, meson, live
        print({{each.V for each in (own, gone, added, linked, scikit, meson)}}, len(linked.private.PASSWORD), live.V)
        """,
    )
    gate = warm.gate()
    job = warm.submit("--after", warm.submit(gate.wait), "PYTHONPATH=. python t.py", env={**env, "PLACE": str(above)})
    for module in modules[:-1]:
        module.write_text("V = 'edited'")
    shutil.rmtree(project / "lib/gone")
    gate.open()
    warm.until_state(job, "succeeded")
    assert warm.log(job) == "{'submitted'} 11 submitted\n"
    assert not [path for path in warm.home.glob("site/store/blobs/*/*") if b"open-sesame" in path.read_bytes()]


def test_a_module_that_could_not_be_frozen_fails_the_job_if_it_was_edited_meanwhile(warm):
    module = warm.write("../far/live/__init__.py", "V = 'submitted'")
    warm.write(
        "t.py",
        """
        import os, sys
        sys.path.append(os.environ["PLACE"])
        try:
            from live import V
        except Exception:
            V = "a default"
        print(V)
        """,
    )
    env, gate = {"PLACE": str(module.parents[1])}, warm.gate()
    first, after = warm.run("python3 t.py", env=env), ("--after", warm.submit(gate.wait))
    queued = warm.submit(*after, "python3 t.py", env=env)
    # What a job generates is no edit, whether that job or a later one imports it.
    made = {"PLACE": str(warm.project.parent / "made")}
    maker = warm.submit(*after, 'mkdir "$PLACE"; echo V = 1 > "$PLACE/live.py"; python3 t.py', env=made)
    later = warm.submit("--after", maker, "python3 t.py", env=made)
    script = warm.submit(*after, "python3", module)
    module.write_text("V = 'edited'")
    gate.open()
    for job in (queued, script, warm("rerun", first).stdout.strip()):
        assert f"{module} was edited after the submit" in warm.until_state(job, "failed")["reason"]
    warm("retry", queued, "--latest-code")
    warm.until_state(queued, "succeeded")
    assert warm.log(queued).endswith("edited\n")
    warm.until_state(later, "succeeded")
    assert warm.log(later).endswith("\n1\n")


def test_a_script_that_goes_to_the_projects_full_path_stays_in_the_jobs_copy(warm, tmp_path):
    (tmp_path / "link").symlink_to(warm.project)
    warm.write("sub/x")
    warm.write("t.sh", f"set -eux; cd {warm.project}; echo 1 > a; cd {tmp_path}/link/sub/; echo 2 > b; cd /usr; pwd")
    job = warm.run("bash", "t.sh")
    assert files_in(warm.output(job)) == {"a": "1\n", "sub/b": "2\n"}
    assert warm.log(job).endswith("+ cd /usr\n+ pwd\n/usr\n")


def test_a_full_path_to_a_program_means_the_jobs_copy_and_one_to_ignored_data_does_not(warm):
    project = warm.project
    warm.write(".gitignore", "data/")
    warm.write("data/x", "data")
    warm.write("sub/x")
    code = warm.write(
        "t.py",
        f"""
        import os, sys
        os.chdir("{project}/data")
        data = open("x").read()
        os.chdir("{project}/sub")
        open(sys.argv[1], "w").write("submitted " + data)
        """,
    )
    inner = warm.write("inner.sh", "echo submitted > c")
    warm.write(
        "t.sh",
        f"""
        #!/bin/sh
        set -eu; TOP={project}
        cd $TOP/data; cat x; cd "$TOP/sub"; python3 -u $TOP/t.py b; . {inner}; echo 'cd /' > "{project}/../kept"
        """,
    )
    gate = warm.gate()
    after = ("--after", warm.submit(gate.wait))
    commands = [("python3", code, "a"), ("sh", "t.sh"), ("sh", "-c", f"cd {project} && echo 1 > d && echo >> t.sh")]
    jobs = [warm.submit(*after, *command) for command in commands]
    for each in (code, inner):
        each.write_text("edited")
    gate.open()
    made = [files_in(warm.output(warm.until_state(job, "succeeded")["id"])) for job in jobs]
    assert made[:2] == [{"sub/a": "submitted data"}, {"sub/b": "submitted data", "sub/c": "submitted\n"}]
    assert (set(made[2]), os.listdir(project / "sub")) == ({"d", "t.sh"}, ["x"])
    done = warm("run", "-f", f"builtin cd {project}; python3 -c '' --root {project}")
    assert f"{project} holds more than the job gets" in done.stderr
    assert "not in the job's copy, so what it writes there is no output" in done.stdout


def test_what_is_written_to_a_full_path_is_in_the_users_folder_and_is_output(warm):
    project = warm.project
    warm.write(".gitignore", "results/")
    warm.write(".env", "HF_TOKEN=" + "abcd1234" * 4)
    warm.write("results/earlier", "kept")
    warm.write("t.sh", f"cp .env {project}/results/env; cat {project}/results/earlier > {project}/new/b")
    line = f"mkdir {project}/new; sh t.sh; f() {{ echo 1 > $2/a; }}; f --out {project}/results"
    done = warm("run", "-f", line)
    assert "own folder" not in done.stderr
    made = {"results/a": "1\n", "new/b": "kept"}
    assert files_in(warm.output(warm.jobs()[0]["id"])) == made
    assert files_in(project).items() >= {**made, "results/earlier": "kept"}.items()


def test_a_full_path_works_on_a_machine_that_lacks_it(warm):
    moved = warm.project.with_name("moved")
    warm.write("in.csv", "1")
    code = warm.write("t.py", "import shutil, sys; shutil.copy(*sys.argv[1:])")
    gate = warm.gate()
    command = ("python3", code, warm.project / "in.csv", warm.project / "out.csv")
    job = warm.submit("--after", warm.submit(gate.wait), *command)
    warm.project = warm.project.rename(moved)
    gate.open()
    warm.until_state(job, "succeeded")
    assert files_in(warm.output(job)) == {"out.csv": "1"}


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
