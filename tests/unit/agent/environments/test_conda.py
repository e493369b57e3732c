"""What is recorded of a conda environment, what of that holds elsewhere, and finding conda itself."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from monkey.agent.environments import conda_tool, pins
from monkey.agent.runner import runtime

CHANNEL = "https://conda.example.org/main"


def test_condas_packages_are_pinned_though_they_name_the_folder_of_their_build(tmp_path):
    for name in ("six-1.16", "mine-1"):
        (folder := tmp_path / f"env/lib/python3.11/site-packages/{name}.dist-info").mkdir(parents=True)
        (folder / "direct_url.json").write_text('{"url": "file:///home/conda/work"}')
    (records := tmp_path / "env/conda-meta").mkdir()
    url = "https://me:password@conda.example.org/main/noarch/six-1.16-py_0.conda"
    record = {
        "depends": ["zlib >=1"],
        "files": ["lib/python3.11/site-packages/six-1.16.dist-info/METADATA"],
        "url": url,
    }
    (records / "six-1.16-py_0.json").write_text(json.dumps(record))
    for name in ("zlib", "libgcc"):
        (records / f"{name}-1-0.json").write_text("{}")
    (records / "history").write_text("# update specs: ['six=1.16', 'removed', 'zlib', 'libgcc']\n")
    described = runtime.describe_prefix(f"{tmp_path}/env", str(tmp_path))
    assert pins.requirements(described) == {"six": "1.16"}
    assert described["conda"] == ["libgcc-1-0", f"{CHANNEL}/noarch/six-1.16-py_0.conda", "zlib-1-0"]
    assert described["conda_asked"] == ["six"]


@pytest.mark.parametrize(
    ("first", "is_foreign"),
    [
        ({"platform": ["linux", "x86_64", "glibc 2.17"]}, False),
        ({"platform": ["linux", "x86_64", "glibc 2.39"]}, True),
        ({"platform": ["darwin", "arm64", ""]}, True),
        ({"conda": [f"{CHANNEL}/noarch/a-1-0.conda", f"{CHANNEL}/linux-64/b-1-0.conda"]}, False),
        ({"conda": [f"{CHANNEL}/osx-arm64/b-1-0.conda"]}, True),
    ],
)
def test_another_platform_keeps_the_versions_and_not_the_builds(monkeypatch, first, is_foreign):
    monkeypatch.setattr(runtime, "platform_of", lambda: ["linux", "x86_64", "glibc 2.36"])
    notes, order = [], SimpleNamespace(pins={"packages": {"torch": "2.5.1+cu124"}, **first})
    found = pins.for_this_machine(SimpleNamespace(order=order, note=notes.append))
    assert found["packages"]["torch"] == ("2.5.1" if is_foreign else "2.5.1+cu124")
    assert bool(notes) == bool(found.get("is_foreign")) == is_foreign


@pytest.mark.parametrize(
    "start_up",
    [
        """__conda_setup="$('{root}/bin/conda' 'shell.bash' 'hook' 2> /dev/null)\"""",
        '. "$HOME/apps/etc/profile.d/conda.sh"',
        'apps=~/apps; export CONDA_EXE="$apps/bin/conda"',
    ],
)
def test_conda_activates_where_only_an_interactive_shell_knows_it(tmp_path, monkeypatch, start_up):
    root = tmp_path / "apps"
    for folder in ("bin", "etc/profile.d"):
        (root / folder).mkdir(parents=True)
    (root / "bin/conda").write_text(f'#!/bin/sh\n[ "$1" = info ] && echo {root} || echo "ran $*"\n')
    (root / "bin/conda").chmod(0o755)
    (root / "etc/profile.d/conda.sh").write_text("conda() { ACTIVE=$2; }")
    (tmp_path / ".bashrc").write_text(f"case $- in *i*) ;; *) return;; esac\n{start_up.format(root=root)}\n")
    (tmp_path / ".bash_profile").write_text("PATH=/usr/bin:/bin; . ~/.bashrc")
    monkeypatch.setenv("HOME", str(tmp_path))
    env, script = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}, "conda list\nconda activate e && echo $ACTIVE"
    argv = ["bash", "-ec", conda_tool.definitions(script, env) + script]
    assert subprocess.check_output(argv, env=env, stdin=subprocess.DEVNULL, text=True) == "ran list\ne\n"
