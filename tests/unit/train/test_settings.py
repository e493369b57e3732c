import subprocess
import sys

import pytest
from click.testing import CliRunner

from monkey import UsageError
from monkey.train import Kills, Strategy, Task
from monkey.train.command import train
from monkey.train.settings import Plan


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Strategy("sync", "zookeeper"), "one of none, disk, object_store, chain, stateless"),
        (lambda: Strategy(replication_interval=0), "`replication_interval` must be a whole number, 1 or more"),
        (lambda: Strategy(backlog=1), "2 or more"),
        (lambda: Kills(down=float("inf")), "`down` must be a number"),
        (lambda: Task(list, list, max, optimizer=object()), "`optimizer` must make one"),
        (lambda: Plan("", Strategy(), 2, None, None, 0, Kills()), "how long"),
    ],
)
def test_a_bad_setting_is_named(make, message):
    with pytest.raises(UsageError, match=message):
        make()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--steps", "1", "--duration", "1"], "not both"),
        (["--output", "absent/result.json"], "Cannot write"),
        (["--kill_times", "-1"], "not in the range"),
        (["--kill-times", "-1"], "not in the range"),
    ],
)
def test_the_command_refuses_bad_options_before_it_needs_pytorch(options, message):
    result = CliRunner().invoke(train, ["--experiment", "SYNC_CONTROL", *options])
    assert result.exit_code == 2
    assert message in result.output


def test_without_pytorch_the_command_says_how_to_get_it_and_spoils_no_result(tmp_path):
    earlier = tmp_path / "result.json"
    earlier.write_text("{}")
    code = "import sys; sys.modules['torch'] = None; from monkey.cli import main; main()"
    argv = [sys.executable, "-c", code, "train", "--experiment", "SYNC_CONTROL", "--output", earlier]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("monkey: Training needs torch")
    assert done.stderr.endswith("pip install 'monkey-runner[train]'\n")
    assert earlier.read_text() == "{}"
