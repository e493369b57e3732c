"""`monkey train`. It is here, and not with the other commands, so that it is shipped into jobs with the library."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from monkey.train.results import Result, Sample
from monkey.train.settings import PRESETS, Kills, Strategy

_DURATION = 120
_COUNT, _SECONDS = click.IntRange(min=1), click.FloatRange(min=0)


def _option(name: str, **settings: Any) -> Any:
    """Spelt with underscores or with dashes."""
    spellings = dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"])
    return click.option(*spellings, name, show_default="default" in settings, **settings)


@click.command()
@_option(
    "experiment",
    required=True,
    type=click.Choice(list(PRESETS)),
    metavar="NAME",
    help=f"The strategy: {', '.join(PRESETS)}.",
)
@_option(
    "model",
    default="DEBUG",
    metavar="DEBUG|IMAGENET|module:factory",
    help="The model. A factory is a function that returns a Task.",
)
@_option("data", metavar="DIR", help="The model's data. A factory gets it as its argument.")
@_option("workers", type=_COUNT, default=2, metavar="N", help="The number of processes that compute gradients.")
@_option(
    "duration",
    type=_SECONDS,
    metavar="S",
    help=f"The seconds to train once every process is ready; {_DURATION} unless --steps is given.",
)
@_option("steps", type=_COUNT, metavar="N", help="Train until the model has taken this many steps.")
@_option(
    "seed", type=click.IntRange(min=0), default=0, metavar="N", help="The seed of the weights, the batches and dropout."
)
@_option(
    "kill_times",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="How often to kill the server, with SIGKILL. In a chain that is the head.",
)
@_option(
    "server_kill_timeout",
    type=_SECONDS,
    default=30,
    metavar="S",
    help="The seconds from the start, and from each restart, to the kill.",
)
@_option(
    "server_recovery_timeout",
    type=_SECONDS,
    default=10,
    metavar="S",
    help="The seconds from a kill to the restart. They are cut short when the run's time is up.",
)
@_option(
    "checkpoint_dir",
    metavar="DIR",
    help="Save here, and resume from here. Without it, `disk` recovery uses a temporary folder.",
)
@_option(
    "checkpoint_interval",
    type=_COUNT,
    default=Strategy.checkpoint_interval,
    metavar="N",
    help="The steps between checkpoints.",
)
@_option(
    "replication_interval",
    type=_COUNT,
    default=Strategy.replication_interval,
    metavar="N",
    help="The steps between copies down the chain.",
)
@_option(
    "zookeeper",
    metavar="HOST:PORT",
    help="Use this ZooKeeper in place of a private one, or several with commas between.",
)
@_option("threads", type=_COUNT, default=1, metavar="N", help="PyTorch's threads in each process.")
@_option(
    "gpus",
    type=click.FloatRange(min=0),
    default=0,
    metavar="N",
    help="The GPUs of each worker, which may be a fraction. Servers stay on the CPU. This has never run on a GPU.",
)
@_option(
    "metrics_port",
    type=click.IntRange(0, 65535),
    default=8081,
    metavar="N",
    help="The port for Prometheus, or 0 for none.",
)
@_option(
    "output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write the result to this file, as JSON.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on stdout.")
def train(
    experiment: str,
    model: str,
    data: str | None,
    duration: float | None,
    steps: int | None,
    kill_times: int,
    server_kill_timeout: float,
    server_recovery_timeout: float,
    checkpoint_interval: int,
    replication_interval: int,
    metrics_port: int,
    output: Path | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Train a PyTorch model through failures, on Ray.

    Runs a parameter server and workers, kills the server as often as asked, and tells what each kill cost.
    """
    if duration is not None and steps is not None:
        raise click.UsageError("Give --duration or --steps, not both.")
    if output and not os.access(output if output.exists() else output.parent, os.W_OK):
        raise click.UsageError(f"Cannot write {output}. Make its folder, or name another file.")
    kills = Kills(times=kill_times, after=server_kill_timeout, down=server_recovery_timeout)
    intervals = {"checkpoint_interval": checkpoint_interval, "replication_interval": replication_interval}

    from monkey.train.fitting import fit
    from monkey.train.models import load_task

    with _stdout_to_stderr() if as_json else contextlib.nullcontext():
        task = load_task(model, data)
        click.echo("Starting Ray, the workers and the server.", err=True)
        result = fit(
            task,
            replace(PRESETS[experiment], **intervals),  # type: ignore[arg-type]
            steps=steps,
            duration=_DURATION if duration is None and steps is None else duration,
            kills=kills,
            experiment=experiment,
            metrics_port=metrics_port or None,
            on_sample=_show,
            **rest,
        )
    if result.kills < kill_times:
        click.echo(f"Training ended after {result.kills} of the {kill_times} kills.", err=True)
    text = json.dumps(result.to_json(), indent=2)
    click.echo(text if as_json else _summary(result))
    if output:
        output.write_text(f"{text}\n")


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Ray prints there, and so may the user's model."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


def _show(sample: Sample) -> None:
    # Not as name=value, which a job's log would be read for, beside the metrics that are logged already.
    scores = [f"{sample.accuracy:.1%} right"] if sample.accuracy is not None else []
    lost = [f"{sample.updates_lost} lost"] if sample.updates_lost else []
    click.echo(", ".join([f"{sample.time:6.1f} s", f"{sample.step} steps", *scores, *lost]), err=True)


def _summary(result: Result) -> str:
    resumed = f", resumed from step {result.resumed_from_step}" if result.resumed_from_step else ""
    rows = {
        "Experiment": result.experiment,
        "Accuracy": "not measured" if result.final_accuracy is None else f"{result.final_accuracy:.4f}",
        "Loss": "not measured" if result.final_loss is None else f"{result.final_loss:.4f}",
        "Steps": f"{result.steps} after {result.seconds:.1f} s{resumed}",
        "Updates": f"{result.updates_applied} applied, {result.updates_lost} lost",
        "Gradients": f"{result.gradients_computed} computed, {result.gradients_lost} lost",
        "Kills": str(result.kills) + "".join(f", stalled {each:.2f} s" for each in result.stall_seconds),
        "Used": f"{result.cpu_seconds:.0f} s of CPU, {result.peak_memory_bytes / 2**20:.0f} MiB at most",
    }
    return "\n".join(f"{name:<11} {value}" for name, value in rows.items())
