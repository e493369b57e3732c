import json
import subprocess
import sys

import pytest

from tests.harness import Monkey
from tests.lab import SshLab, require

SCRIPT = """
import json, os, time
import monkey

class Tensor:
    def item(self):
        return 0.5

monkey.init({"lr": 0.1, "where": os})
start = int(open("out/step").read()) if os.path.exists("out/step") else 0
for step in range(start, 6):
    monkey.log(step=step, loss=step + int(os.environ["MONKEY_ATTEMPT"]) / 10, t=Tensor(), odd=float("nan"))
    print(f"step {step} loss: 99 printed={step} val_acc=7")
    with open("out/log.csv", "a") as file:
        file.write("step,val/acc\\n" * (step == 0) + f"{step},{step}\\n")
    if step == 1:
        open("out/step", "w").write("2")
        monkey.checkpoint()
    if step == 4 and start == 0:
        time.sleep(1000)
with open(os.environ["MONKEY_METRICS"], "a") as file:
    file.write('{"other": -Infinity}\\n{"cut": 1')
"""


@pytest.fixture(params=["local", "ssh"])
def anywhere(request, tmp_path):
    if request.param == "local":
        with Monkey(tmp_path) as monkey:
            yield monkey
        return
    require("ssh")
    with SshLab(hosts=1) as lab, Monkey(tmp_path, lab) as monkey:
        monkey.set_providers(
            {"name": "lab", "type": "ssh", "hosts": ["h1"], "ssh_config": lab.ssh_config, "python": lab.python38}
        )
        yield monkey


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def test_every_source_comes_out_right_across_a_preemption(anywhere):
    monkey = anywhere
    monkey.write("t.py", SCRIPT)
    job = monkey.submit("--persist", "out", "python3", "t.py", "--size", "3")
    monkey.until(job, lambda info: info["metrics"].get("loss") == 4.1, "a live metric")
    monkey("preempt", "--hard", job)
    info = monkey.until_state(job, "succeeded")
    assert info["metrics"] == {"loss": 5.2, "t": 0.5, "odd": "NaN", "printed": 5, "other": "-Infinity", "val/acc": 5}
    assert {key: info["params"][key] for key in ("size", "lr")} == {"size": "3", "lr": 0.1}
    curves = json.loads(monkey("metrics", job, "--json").stdout, parse_constant=refuse)
    assert curves["loss"] == {
        "count": 6,
        "steps": [0, 1, 2, 3, 4, 5],
        "values": [0.1, 1.1, 2.2, 3.2, 4.2, 5.2],
        "unit": "step",
        "source": "monkey.log",
        "file": None,
        "line": None,
    }
    assert (curves["val/acc"]["values"], curves["val/acc"]["file"]) == ([0, 1, 2, 3, 4, 5], "out/log.csv")
    assert monkey.json("metrics", job, "val_acc") == {"val_acc": curves["val/acc"]}
    assert curves["printed"]["values"] == [0, 1, 2, 3, 4, 5]
    assert monkey("metrics", job, "loss", "--csv").stdout.splitlines()[:2] == ["step,loss", "0,0.1"]
    drawing = monkey("metrics", job).stdout
    assert "loss: 5.2 at step 5" in drawing
    assert "guessed from the output: step 5 loss: 99 printed=5" in drawing
    assert any("\u2800" < each <= "\u28ff" for each in drawing)


def test_output_metrics_can_be_turned_off_or_given_a_pattern(monkey):
    line = "echo 'loss: 1 reward is 2'"
    assert monkey.info(monkey.run("--no-output-metrics", line))["metrics"] == {}
    monkey.write("job.yml", r"metrics: {pattern: 'reward is (?P<reward>\S+)'}")
    assert monkey.info(monkey.run(line))["metrics"] == {"reward": 2}
    assert "names no metric" in monkey("run", "--metric-pattern", "x", "true", status=2).stderr


def test_a_row_of_the_csv_is_one_moment(monkey):
    job = monkey.run("""echo '{"step": 1, "loss": 5}' > $MONKEY_METRICS; echo Epoch 1 acc: 0.5; echo f1: 0.25""")
    assert monkey("metrics", job, "loss", "acc", "f1", "--csv").stdout.split()[1:] == ["1,,0.5,0.25", "1,5.0,,"]
    assert "acc: 0.5 at epoch 1" in monkey("metrics", job).stdout


def test_real_tensorboard_files_and_numpy_scalars(monkey):
    monkey.write(
        "t.py",
        """
        import monkey, numpy
        from tensorboardX import SummaryWriter
        with SummaryWriter("runs/a") as writer:
            for step in (1, 2):
                writer.add_scalar("train/loss", 0.3 / step, step)
                writer.add_scalars("acc", {"val": 0.25 * step}, step)
        monkey.log(a=numpy.float32(0.5), b=numpy.int64(3), whole=numpy.zeros(3))
        """,
    )
    job = monkey.run("python", "t.py")
    assert monkey.info(job)["metrics"] == {"train/loss": 0.15, "acc/val": 0.5, "a": 0.5, "b": 3}
    assert "left out a ndarray" in monkey.log(job)


WANDB = """
import types

class Config(dict):
    def update(self, values):
        super().update(values)

def init(config):
    run = types.SimpleNamespace(id="a", config=Config(config), log=lambda data, step=None: print("sent", len(data)))
    globals().update(log=run.log, config=run.config)
    return run
"""


def test_what_a_script_gives_wandb(monkey):
    """With a stand-in, since the lab has no W&B."""
    monkey.write("wandb.py", WANDB)
    monkey.write(
        "t.py",
        """
        import wandb
        run = wandb.init(config={"lr": 0.1, "model": {"depth": 2}, "api_key": "abcd"})
        wandb.config.update({"lr": 0.2})
        wandb.log({"loss": 0.5, "picture": object()}, step=10)
        run.log({"loss": 0.25, "val": {"acc": 0.9}}, 20)
        """,
    )
    job = monkey.run("python", "t.py")
    assert monkey.info(job)["params"] == {"lr": 0.2, "model.depth": 2}
    assert {name: each["steps"] for name, each in monkey.json("metrics", job).items()} == {
        "loss": [10, 20],
        "val/acc": [20],
    }
    assert monkey.log(job) == "sent 2\nsent 2\n"


def test_folds_that_a_resumed_script_skips_keep_their_own_wandb_curves(warm):
    warm.write("wandb.py", WANDB.replace("init(config)", "init(config, id=None, resume=None)").replace('"a"', "id"))
    script = """
        import os, wandb
        for fold in range(3):
            start = int(open(str(fold)).read()) if os.path.exists(str(fold)) else 0
            if start < 4:
                wandb.init(config={})
            for step in range(start, 4):
                wandb.log({"loss": 10 * fold + step}, step=step)
                open(str(fold), "w").write(str(step + 1))
                assert (fold, step, os.environ["MONKEY_ATTEMPT"]) != (1, 1, "1")
        """
    warm.write("t.py", script)
    curves = warm.json("metrics", warm.run("--retries", 1, "python", "t.py"))
    assert {name: each["values"] for name, each in curves.items()} == {
        "wandb-0/loss": [0, 1, 2, 3],
        "wandb-1/loss": [10, 11, 12, 13],
        "loss": [20, 21, 22, 23],
    }


def test_logging_outside_a_job_does_nothing(tmp_path):
    code = "import monkey; monkey.init({'a': 1}); monkey.log(step=1, a=2); print(monkey.checkpoint())"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr, list(tmp_path.iterdir())) == ("False\n", "", [])
