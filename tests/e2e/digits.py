"""The MNIST example, as a job that a test can interrupt in mid-training on any machine."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

_EXAMPLE = Path(__file__).parents[2] / "examples/mnist"
_HELD = """
import builtins, os, signal, sys, time, mnist, monkey
def report(line, **how):
    builtins.print(line, **how)
    if line.startswith("epoch: 2") and os.environ["MONKEY_ATTEMPT"] == "1":
        {on_pausing}
        time.sleep(600)
mnist.print = report
{at_first}
mnist.main()
"""


def copy_example(monkey, *, at_first="pass", on_pausing="pass"):
    """With `held.py`, whose first attempt stands still after its second epoch. It runs these two lines of Python."""
    shutil.copytree(_EXAMPLE, monkey.project, dirs_exist_ok=True, ignore=shutil.ignore_patterns("data", "*output"))
    subprocess.run([*monkey.prefix, sys.executable, "download_data.py"], cwd=monkey.project, env=monkey.env, check=True)
    monkey.write("held.py", _HELD.format(at_first=at_first, on_pausing=on_pausing))


def weights(folder):
    with zipfile.ZipFile(folder / "output/model.npz") as model:
        return {name: model.read(name) for name in model.namelist()}
