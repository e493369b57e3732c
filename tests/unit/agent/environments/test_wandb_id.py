"""Which `wandb.init()` of a later attempt continues which run, with a stand-in that prints what it is given."""

import subprocess
import sys
import textwrap

import pytest

from monkey.agent.environments import HOOK_FOLDER

WANDB = """
import os, types
def init(id=None, resume=None, **more):
    if id and os.getenv("DELETED"):
        raise RuntimeError("409")
    print(id, resume, os.getenv("WANDB_GIT_COMMIT"), flush=True)
    return types.SimpleNamespace(id=id, config={}, log=print)
log = print
"""


@pytest.fixture
def attempt(tmp_path):
    """Runs a script as the job's next attempt, and returns the id, `resume` and commit of each of its runs."""
    (tmp_path / "wandb.py").write_text(WANDB)
    numbers = iter(range(1, 9))

    def run(script, line="exec $PY t.py", **more):
        (control := tmp_path / str(number := next(numbers))).mkdir()
        (tmp_path / "t.py").write_text(f"import os, time, wandb\nlater = {number > 1}\n{textwrap.dedent(script)}")
        job = {"JOB_ID": "j", "ATTEMPT": str(number), "CONTROL": control, "PROJECT": tmp_path, "PERSIST": "."}
        env = {f"MONKEY_{name}": value for name, value in {**job, "GIT_COMMIT": "abc"}.items()}
        env |= {"PYTHONPATH": HOOK_FOLDER, "PY": sys.executable, **more}
        said = subprocess.check_output(line, shell=True, cwd=tmp_path, env=env, text=True, start_new_session=True)
        return [each.split() for each in said.splitlines()]

    return run


def ids(runs):
    return [run[0] for run in runs]


def test_separate_calls_stay_separate_and_each_goes_on(attempt):
    script = """
        def train(): wandb.init(name=f"run-{time.time_ns()}", config={"port": os.getpid()}, id=None)
        train()
        train()
        wandb.init()
        """
    first, second = attempt(script), attempt(script)
    assert ids(first) == ids(second) and len(set(ids(first))) == 3
    assert (first[0][1:], second[0][1:]) == (["None", "abc"], ["allow", "abc"])
    assert not set(ids(attempt(script, MONKEY_JOB_ID="other"))) & set(ids(first))
    assert not set(ids(attempt(script, MONKEY_PERSIST=""))) & set(ids(first))


@pytest.mark.parametrize(
    "script",
    [
        "for k, _ in [(0, 0), (1, 0)][later:]:\n    wandb.init()",
        "if not later: wandb.init()\nwandb.init()",
        "k = int(later)\nwhile k < 2:\n    wandb.init(config={'fold': k}); k += 1",
    ],
)
def test_a_script_that_skips_a_finished_run_goes_on_with_the_next(attempt, script):
    first = ids(attempt(script))
    assert ids(attempt(script)) == first[1:] != first[:1]


def test_the_programs_of_a_shell_script_are_told_apart_by_their_arguments(attempt):
    first = ids(attempt("wandb.init()", "$PY t.py --seed 1; $PY t.py --seed 2; true"))
    assert ids(attempt("wandb.init()", "$PY t.py --seed 2 --resume last.pt; true")) == first[1:] != first[:1]


def test_the_scripts_own_choice_stands_and_a_deleted_run_is_replaced(attempt):
    assert ids(attempt("wandb.init(id='own'); wandb.init(resume='never')")) == ["own", "None"]
    assert ids(attempt("wandb.init()", WANDB_SWEEP_ID="s")) == ["None"]
    assert ids(attempt("wandb.init()", DELETED="1")) == ["None"]
