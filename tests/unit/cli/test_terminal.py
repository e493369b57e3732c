import os
import sys

import pytest
from click.testing import CliRunner

from monkey import __version__
from monkey.cli import terminal
from monkey.cli.group import cli


def test_a_long_transfer_draws_a_bar_in_a_terminal(monkeypatch):
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "w") as stderr, monkeypatch.context() as patched:
        patched.setattr(sys, "stderr", stderr)
        patched.setattr(terminal, "_WORTH_A_BAR", 0)
        patched.setenv("TERM", "xterm")
        with terminal.Terminal().progress("data [x]") as progress:
            progress(1_000_000, 4_000_000)
            shown = b""
            while b"1.0/4.0 MB" not in shown:
                shown += screen.read(4096)
    assert b"data [x]" in shown


def test_a_pipe_gets_no_bar():
    with terminal.Terminal().progress("data") as progress:
        assert progress is None


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("--version", 0, __version__),
        ("--help", 0, "completion"),
        *((f"completion {shell}", 0, "_MONKEY_COMPLETE") for shell in ("bash", "zsh", "fish")),
        ("core status", 0, "No core is running"),
        ("core stop --json", 0, '"running": false'),
        ("lgos abc", 2, "Did you mean `monkey logs`?"),
        ("python train.py", 2, "monkey run python train.py"),
        ("wait", 2, "--all"),
        ("wait abc --timeout soon", 2, "--timeout"),
        ("list jobs --state done", 2, "succeeded"),
        ("run --env TOKEN true", 2, "--secret TOKEN"),
    ],
)
def test_what_needs_no_core_starts_none(tmp_path, words, status, said):
    result = CliRunner().invoke(cli, words, env={"MONKEY_HOME": f"{tmp_path}/home"})
    assert result.exit_code == status and said in result.output
    assert not (tmp_path / "home").exists()
