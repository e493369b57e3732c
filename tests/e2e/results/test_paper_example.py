"""The example that goes from nothing to a table and a figure, with fewer trials and epochs."""

import re
import subprocess

import pytest

from tests.e2e.digits import copy_example


@pytest.mark.timeout(600)  # It downloads the digits.
def test_the_mnist_example_makes_its_table_and_figure(monkey):
    copy_example(monkey)
    monkey.write("job.yml", "data: [{path: data}]")  # This Python has NumPy, so no environment need be built.
    env = {**monkey.env, "RATES": "0.03", "SEEDS": "1,2"}
    done = subprocess.run(
        ["sh", "paper.sh", "--epochs", "2"], cwd=monkey.project, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr + monkey.story()
    table = (monkey.project / "paper/table.tex").read_text()
    found = dict(re.findall(r"^(\w+) +& 0\.03 +& (?:\\textbf\{)?(0\.\d+) \$\\pm\$ 0\.\d+", table, re.MULTILINE))
    assert sorted(found) == ["adam", "momentum", "sgd"], table
    assert 0.6 < float(found["sgd"]) < float(found["momentum"]) < 1
    assert (monkey.project / "paper/curves.pdf").read_bytes().startswith(b"%PDF")
