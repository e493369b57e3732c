"""Runs the named scenarios on one real Ray, and writes each result to NAME.json."""

import json
import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

from monkey import MonkeyError
from monkey.train import Kills, Strategy, fit
from monkey.train.driver.cluster import ray_cluster
from tests.train import tiny

STEPS = 40
TWICE = Kills(server_at_steps=[7, 22], worker_at_steps=[12], down=1)


def freezing(pid_file):
    """A schedule, since that runs in the head: the first to reach step 7 stops, and its successor wakes it."""

    def schedule(step):
        if step == 7 and not pid_file.exists():
            pid_file.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGSTOP)
        if step == 12:
            os.kill(int(pid_file.read_text()), signal.SIGCONT)
        return tiny.decay(step)

    return schedule


class Unwelcome:
    def __reduce__(self):
        return __import__, ("only_on_the_driver",)


def play(name):
    task, kills = tiny.task(), TWICE
    consistency, _, recovery = name.partition("+")
    if name == "brief":
        consistency, recovery, kills = "sync", "chain", Kills(server_at_steps=[7], worker_at_steps=[38], down=1000)
    if name == "frozen":
        consistency, recovery, kills = "sync", "chain", None
        task = replace(task, schedule=freezing(Path("frozen.pid").resolve()))
    if name == "unwelcome":
        consistency, recovery, kills, task = "sync", "none", None, replace(task, loss=Unwelcome(), test_data=None)
    strategy = Strategy(consistency, recovery, checkpoint_interval=5)
    try:
        result = fit(task, strategy, steps=STEPS, seed=tiny.SEED, kills=kills, metrics_port=None)
    except MonkeyError as error:
        return {"error": str(error)}
    return {**result.to_json(), "is_exact": tiny.weights(result.model) == tiny.weights(tiny.plain_loop(STEPS))}


if __name__ == "__main__":
    with ray_cluster():
        for name in sys.argv[1:]:
            Path(f"{name}.json").write_text(json.dumps(play(name)))
