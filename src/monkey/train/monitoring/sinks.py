"""Where a run's samples go: to Monkey's metrics, and to Prometheus."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator

import monkey
from monkey.train.results import Sample


@contextlib.contextmanager
def monitor(experiment: str, port: int | None) -> Iterator[Callable[[Sample], None]]:
    """Yields what to call with each sample. With no port, nothing is served."""
    with contextlib.ExitStack() as serving:
        exporter = None
        if port:
            from monkey.train.monitoring.exporter import Exporter

            exporter = serving.enter_context(Exporter(experiment, port))

        def report(sample: Sample) -> None:
            _log(sample)
            if exporter:
                exporter.latest = sample

        yield report


def _log(sample: Sample) -> None:
    values = {name: value for name, value in dataclasses.asdict(sample).items() if value is not None}
    values["model_step"] = values.pop("step")
    monkey.log(values, step=sample.step + sample.updates_lost)  # the model's own step falls back after a failure
