"""`fit`. It finds what mistakes it can before Ray is started, which takes seconds."""

import contextlib
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path

from monkey import UsageError
from monkey.train.driver.cluster import ray_cluster
from monkey.train.driver.scratch import scratch
from monkey.train.extras import require
from monkey.train.results import Result, Sample
from monkey.train.servers.zookeeper import find_zookeeper
from monkey.train.settings import PRESETS, Kills, Plan, Strategy, Task

require("torch", "ray", "numpy")


def fit(
    task: Task,
    strategy: Strategy | str = "SYNC_CHECKPOINTING",
    *,
    workers: int = 2,
    steps: int | None = None,
    duration: float | None = None,
    seed: int = 0,
    kills: Kills | None = None,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    zookeeper: str | None = None,
    threads: int = 1,
    gpus: float = 0,
    experiment: str | None = None,
    metrics_port: int | None = 8081,
    sample_interval: float = 2,
    on_sample: Callable[[Sample], None] | None = None,
) -> Result:
    """Train until the model has taken `steps` steps, or for `duration` seconds, whichever comes first.

    `strategy` may be the name of a preset. With `checkpoint_dir` the run saves there, and resumes from what it finds
    there. `threads` and `gpus` are for each worker. `experiment` labels the metrics and the result.
    """
    if isinstance(strategy, str):
        if strategy not in PRESETS:
            raise UsageError(f"There is no preset {strategy!r}. Choose from {', '.join(PRESETS)}.")
        experiment, strategy = experiment or strategy, PRESETS[strategy]
    experiment = experiment or f"{strategy.consistency}+{strategy.recovery}"
    plan = Plan(experiment, strategy, workers, steps, duration, seed, kills or Kills(), threads, gpus, sample_interval)
    if strategy.recovery == "chain":
        require("kazoo")
        from monkey.train.servers.membership import try_zookeeper

        if zookeeper:
            try_zookeeper(zookeeper)
        else:
            find_zookeeper()

    import torch

    from monkey.train.driver.checkpoints import Checkpoint, Disk
    from monkey.train.servers.learner import Learner
    from monkey.train.workers.evaluator import Evaluator

    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        evaluator, learner = Evaluator(task, seed), Learner(task, seed)
        start, disk = Checkpoint(learner.state()), None
        if checkpoint_dir is not None or strategy.recovery == "disk":
            folder = stack.enter_context(scratch()).folder if checkpoint_dir is None else Path(checkpoint_dir)
            disk = Disk(folder, {"seed": str(seed), **learner.settings()}, commits=checkpoint_dir is not None)
            stack.callback(disk.close)
            start = disk.read(like=start.state) or start
        if start.state.step:
            is_done = start.state.step >= (steps or math.inf) or start.seconds >= (duration or math.inf)
            rest = " It has trained for as long as was asked, so it is only evaluated." * is_done
            print(f"Resuming from step {start.state.step}, in {checkpoint_dir}.{rest}", file=sys.stderr)
        stack.enter_context(ray_cluster())

        from monkey.train.driver.run import run
        from monkey.train.monitoring.sinks import monitor

        report = stack.enter_context(monitor(experiment, metrics_port))
        return run(task, plan, start, disk, evaluator, zookeeper, [report, on_sample] if on_sample else [report])
