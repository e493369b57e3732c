"""Commands that should feel instant."""

import sys
from collections.abc import Iterator

from benchmarks.bench import Bench, directly, duration
from benchmarks.report import Figure, Row


def measure(bench: Bench) -> Iterator[Row]:
    with bench.monkey() as monkey:

        def python(code: str) -> Figure:
            return bench.repeat(lambda: duration(directly, monkey, sys.executable, "-c", code))

        floor = {"python -c pass": python("pass"), "import click": python("import click")}
        yield Row("monkey --help", bench.repeat(lambda: duration(monkey, "--help")), floor, 0.1)

        count = bench.pick(100, 3)
        monkey.python(f"import monkey\nfor _ in range({count}): monkey.run(['true'])")
        monkey("wait", "--all")
        yield Row(f"monkey list jobs, of {count}", bench.repeat(lambda: duration(monkey, "list", "jobs")), floor, 0.2)
