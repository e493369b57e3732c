"""What follows from the declaration of an option."""

from dataclasses import fields

import pytest

from monkey.agent.site.order import Order
from monkey.cli.flags import given
from monkey.cli.run.run import run
from monkey.client.project.root import find_project
from monkey.client.submit.options import apply, revision_of, spec_of
from monkey.common.errors import UsageError
from monkey.spec.job import job_file
from monkey.spec.job.declaration import declared
from monkey.spec.job.options import Changes, RetryOptions, RunOptions, Settings
from monkey.spec.job.submission import Environment

OPTIONS = declared(RunOptions, Settings)
STORED = [each.name for each in fields(Settings) if OPTIONS[each.name].check]


@pytest.fixture
def spec_with(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def spec_with(text, *words):
        (tmp_path / "job.yml").write_text(text)
        options, project = given(run.make_context("run", list(words)).params), find_project()
        return spec_of(options, project, apply(options, project), Environment(), None)

    return spec_with


@pytest.mark.parametrize("name", STORED)
def test_a_setting_comes_from_its_flag_or_else_from_its_key(spec_with, name):
    option = OPTIONS[name]
    text = f"name: a\n{option.key}: 7" if option.key else ""
    assert getattr(spec_with(""), name) == getattr(Settings(), name)
    if option.key:
        assert getattr(spec_with(text), name) == 7
        with pytest.raises(UsageError, match=f"job.yml:2: `{option.key}`: .*write"):
            spec_with(text.replace("7", "many"))
    if option.flags:
        assert getattr(spec_with(text, option.flags[0], "9"), name) == 9
        with pytest.raises(UsageError, match=f"^{option.flags[0]}: .*too large"):
            spec_with(text, option.flags[0], "9" * 12)


def test_a_terminal_ports_and_a_shell_s_resources_reach_the_spec(spec_with):
    spec = spec_with("ports: [6006, 80]", "-t", "--port", "8888", "--port", "80", "--in", "abc")
    assert (spec.tty, spec.ports, spec.in_job) == (True, (6006, 80, 8888), "abc")


@pytest.mark.parametrize("wrong", ["0", "65536", "http", "-1", "1.5"])
def test_a_port_is_a_number_from_1_to_65535(spec_with, wrong):
    with pytest.raises(UsageError, match=r"^--port: .* from 1 to 65535"):
        spec_with("", "--port", wrong)
    with pytest.raises(UsageError, match=r"job.yml:1: .* from 1 to 65535"):
        spec_with(f"ports: {wrong}")


def test_a_check_takes_the_value_that_it_gave():
    check = OPTIONS["timeout"].check
    assert check(check("0.01ms")) == pytest.approx(1e-5)


@pytest.mark.parametrize("name", [name for name in STORED if name in declared(RetryOptions)])
def test_a_retry_changes_a_setting_that_it_takes(spec_with, name):
    assert name in Changes.__annotations__
    assert getattr(spec_with("").revised(revision_of({name: 9})), name) == 9


def test_each_declared_key_is_one_that_job_yml_takes():
    keys = {*job_file.KEYS, *(f"{name}.{below}" for name, key in job_file.KEYS.items() for below in key.keys)}
    assert {option.key for option in OPTIONS.values() if option.key} <= keys


def test_the_order_has_a_field_for_all_that_is_sent_to_the_runner(spec_with):
    assert Order("launch", "job", 1, ["true"], "code", **spec_with("grace: 7").for_runner()).grace == 7
