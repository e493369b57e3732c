"""Where each sample goes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import monkey
from monkey.train.results import Sample


@contextmanager
def monitor(experiment: str, port: int | None) -> Iterator[Callable[[Sample], None]]:
    yield lambda sample: monkey.log({name: value for name, value in vars(sample).items() if value is not None})
