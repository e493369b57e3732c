"""The samples of libraries are cut down from what they really print."""

import subprocess
import sys

import pytest

from monkey.agent.runner.error_line import find

BAR = " 50%|█████     | 5/10 [00:01<00:01,  4.20it/s, loss=0.3]"
TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 3, in <module>\n    main()\n'
HYDRA = "\n\nSet the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.\n"
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."


def of_rank(rank, exception):
    return "".join(f"[rank{rank}]: {line}\n" for line in (TRACEBACK + exception).splitlines())


def torchrun(last):
    worker = "[0]:\n  host      : localhost\n  error_file: <N/A>\n  traceback : {}\n"
    return (
        "E1230 23:37:26.1 204 torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: 1)\n"
        f"{TRACEBACK}torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n{'=' * 60}\ntrain.py FAILED\n"
        + worker.format("Signal 15 (SIGTERM) received by PID 7") * 40
        + f"Root Cause (first observed failure):\n{worker.format(last)}{'=' * 60}\n"
    )


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("try: {}['a']\nexcept KeyError as e: raise ValueError('no lr') from e", "ValueError: no lr"),
        ("class Diverged(Exception): pass\nraise Diverged('at 3\\nsee: above')", "Diverged: at 3"),
        ("assert 0", "AssertionError"),
        ("x = (", "SyntaxError: '(' was never closed"),
        ("raise ExceptionGroup('all', [OSError('disk')])", "OSError: disk"),
        ("raise RuntimeError('In Linear:\\n\\tsize mismatch')", "RuntimeError: In Linear: size mismatch"),
        ("import atexit; atexit.register(lambda: 1 / 0); raise KeyError(1)", "KeyError: 1"),
        (
            "import argparse; argparse.ArgumentParser('t.py').parse_args(['-x'])",
            "t.py: error: unrecognized arguments: -x",
        ),
        ("print('loading'); raise SystemExit('no data in data/')", "no data in data/"),
        (
            "import subprocess; subprocess.run(['sh', '-c', 'nope'], check=True, executable='/bin/sh')",
            "nope: not found",
        ),
    ],
)
def test_what_python_prints(code, line):
    done = subprocess.run([sys.executable, "-uIS", "-c", code], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert find(done.stdout.decode()).replace("command not", "not").endswith(line)


@pytest.mark.parametrize(
    ("output", "line"),
    [
        (f"{BAR}{TRACEBACK}\x1b[1;35mKeyError\x1b[0m: 'a'\n" + f"\r{BAR}" * 500, "KeyError: 'a'"),
        (f"\r{BAR}bash: line 1: 7 Killed  python train.py\n\r{BAR}", "bash: line 1: 7 Killed python train.py"),
        (f"{TRACEBACK}{OUT_OF_MEMORY}\n" + "wandb: Run summary: error 0.3\n" * 50, OUT_OF_MEMORY),
        (
            of_rank(1, OUT_OF_MEMORY) + of_rank(0, "RuntimeError: Connection closed by peer") + torchrun("To enable"),
            OUT_OF_MEMORY,
        ),
        (torchrun("Signal 9 (SIGKILL) received by PID 8"), "a worker ended: Signal 9 (SIGKILL) received by PID 8"),
        (
            f"{TRACEBACK}FileNotFoundError: Caught FileNotFoundError in DataLoader worker process 0.\n"
            f"Original {TRACEBACK}FileNotFoundError: 'a.png'\n",
            "FileNotFoundError: 'a.png'",
        ),
        (f"Error executing job with overrides: []\n{TRACEBACK}KeyError: 'x'\n    full_key: x{HYDRA}", "KeyError: 'x'"),
        (f"Could not find 'model/z'\n\nAvailable options in 'model':\n\ta{HYDRA}", "Could not find 'model/z'"),
        (
            "cp: cannot stat 'a': No such file or directory\ncleaning up\n",
            "cp: cannot stat 'a': No such file or directory",
        ),
        ("a.c:1:2: error: no x\nmake: *** [all] Error 1\nsrun: error: n1: task 0: Exited", "a.c:1:2: error: no x"),
        (
            f"{TRACEBACK}OSError: retrying\n" + "epoch 1, error: 0.1\n" * 40 + "loss is NaN\n",
            "its last line was: loss is NaN",
        ),
        (
            f"{TRACEBACK}OSError: ignored\nrun.sh: line 4: pyton: command not found\n",
            "run.sh: line 4: pyton: command not found",
        ),
        ("ValueError: " + "x" * 999, "ValueError: " + "x" * 385 + "..."),
        (f"\r{BAR}\n", None),
        ("epoch 3 loss 0.2\n", None),
        ("", None),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_what_libraries_and_shells_print(output, line):
    assert find(output) == line
