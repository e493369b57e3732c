"""`monkey provider add`, which needs no core, and the edits of providers.yml behind it and `remove`."""

import json

import pytest
from click.testing import CliRunner

from monkey.cli.group import cli
from monkey.common.errors import UsageError
from monkey.spec.providers import providers_edit
from monkey.spec.providers.providers_file import load_providers

BY_HAND = """\
# mine
providers:
    # the laptop
    -   name: local   # small
        cpus: 2

        before:
        - echo hi
    # the cluster
    - {name: hpc, type: slurm}

# the end
"""
LAB = {"name": "lab", "type": "ssh", "hosts": ["a", "me@b"]}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("MONKEY_HOME", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "providers.yml"


def add(*words, status=0, answers=None):
    result = CliRunner().invoke(cli, ["provider", "add", *words], input=answers, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def names(file):
    return [spec.name for spec in load_providers(str(file))]


def test_the_first_hosts_become_the_default_and_local_stays(file):
    assert json.loads(add("ssh", "--yes", "--name", "lab", "--hosts", "a", "--json").stdout)["default"]
    add("ssh", "--yes", "--name", "second", "--hosts", "b")
    add("local", "--yes", "--cpus", "2")
    assert names(file) == ["lab", "local", "second"]
    assert "already" in add("local", "--yes", status=2).stderr
    add("local", "--yes", "--replace", "--default")
    assert names(file) == ["local", "lab", "second"]


def test_each_key_is_a_flag_and_text_stays_text(file, tmp_path):
    (tmp_path / "config").touch()
    line = 'export A="x: #y", é'
    flags = "--hosts a,me@b --hosts null --ssh_config config --lost-after 2m --gpus [1] --max-jobs 3 --path ~/s"
    add("ssh", "--yes", *flags.split(), "--before", line, "--before", "true")
    spec = load_providers(str(file))[0]
    assert (spec.max_jobs, spec.before) == (3, (line, "true"))
    assert spec.options == {
        "hosts": [{"host": "a"}, {"host": "me@b"}, {"host": "null"}],
        "ssh_config": f"{tmp_path}/config",
        "lost_after": 120,
        "gpus": [1],
        "path": "~/s",
    }


def test_the_interview_offers_the_aliases_of_the_ssh_config(file, tmp_path):
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/config").write_text("Host one two # three\n  HostName x\nHost *.lab !no\nInclude more*\n")
    (tmp_path / ".ssh/more.conf").write_text("host=four\nInclude config\n")
    assert "   1  one\n   2  two\n   3  four\nHosts" in add("ssh", answers="lab\n3, 1 other\n/scratch\n").stderr
    hosts = [{"host": name} for name in ("four", "one", "other")]
    assert load_providers(str(file))[0].options == {"hosts": hosts, "path": "/scratch"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("ssh --yes", "--hosts"),
        ("ssh", "--yes"),
        ("ssh --yes --hosts a,a", "listed twice"),
        ("ssh --yes --hosts a --name a/b", "cannot name a provider"),
        ("ssh --yes --hosts a --lost-after soon", "monkey: `lost_after`"),
        ("ssh --yes --hosts a --group gpu", "--inventory"),
        ("ssh --yes --inventory absent", "there is no file"),
        ("shh", "Choose from ssh, "),
    ],
)
def test_a_mistake_writes_nothing(file, words, message):
    assert message in add(*words.split(), status=2).stderr
    assert not file.exists()


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_adding_and_removing_leaves_the_users_file_as_it_was(file, first, newline):
    real = file.with_name("dotfile")
    real.write_text(BY_HAND, newline=newline)
    file.symlink_to(real)
    providers_edit.add(str(file), LAB, first=first)
    assert names(real) == (["lab", "local", "hpc"] if first else ["local", "hpc", "lab"])
    assert "    # the laptop\n    -   name: local" in real.read_text()
    providers_edit.remove(str(file), "lab")
    assert real.read_bytes() == BY_HAND.replace("\n", newline).encode()
    providers_edit.remove(str(file), "local")
    assert "# the cluster\n    - {name: hpc" in real.read_text()
    assert names(file) == ["hpc"]


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only this",
        "---\nproviders:  # none\n",
        "providers: []\n",
        "providers:\n- local",
        "providers:\n  -\n    name: local\nx-note: 1\n",
        '\ufeff{"providers": [{"name": "local"}]}',
        "providers: [local,\n  ]",
    ],
)
def test_any_usual_layout_can_be_edited(file, text, first):
    file.write_text(text)
    providers_edit.add(str(file), LAB, first=first)
    assert names(file) == (["lab", "local"] if first else ["local", "lab"])
    providers_edit.remove(str(file), "local")
    assert names(file) == ["lab"]
    providers_edit.remove(str(file), "lab")
    assert names(file) == ["local"]


def test_an_edit_that_would_change_another_provider_is_refused(file):
    file.write_text(text := "providers:\n  - &a {name: a, type: local}\n  - {<<: *a, name: b}\n")
    with pytest.raises(UsageError, match="by hand"):
        providers_edit.remove(str(file), "a")
    assert file.read_text() == text
