"""Run the named contenders, or all, one at a time. Exits 1 if one could not be measured."""

import argparse
import signal
import sys
import time
from collections.abc import Iterator

from benchmarks import report
from benchmarks.bench import Bench, compile_monkey
from benchmarks.peers import contenders
from benchmarks.peers.contenders import NAMES, Outcome
from benchmarks.peers.drivers.clocks import JOBS
from benchmarks.report import Figure, seconds, size


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that they work")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in NAMES]:
        parser.error(f"there is no contender {unknown[0]!r}; choose from {', '.join(NAMES)}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
    compile_monkey()
    outcomes = []
    try:
        for name in options.names or NAMES:
            print(f"{name} ...", end=" ", file=sys.stderr, flush=True)
            began = time.monotonic()
            outcomes.append(contenders.run(name, Bench(options.quick)))
            print(seconds(time.monotonic() - began), file=sys.stderr)
    finally:
        for table in (_bulk, _delays, _idle):
            print("", *report.columns(list(table(outcomes))), sep="\n")
        print("", ", ".join(f"{o.name} {o.results.version}" for o in outcomes if o.results.version), sep="\n")
        print(report.hardware(), *(f"{each.name} {each.trouble}" for each in outcomes if each.trouble), sep="\n")
        if options.quick:
            print("With --quick the sizes are too small to compare.")
    return int(any(each.trouble for each in outcomes))


def _bulk(outcomes: list[Outcome]) -> Iterator[list[str]]:
    yield [f"{JOBS:,} JOBS ON 2 SLOTS", "AS", "TIME", "xargs -P2 -n1", "MULTIPLE", ""]
    for outcome in outcomes:
        for run in outcome.results.bulk:
            ours, xargs = (Figure([each * JOBS for each in run[key]]) for key in ("each", "xargs"))
            multiple, scaled = f"{ours.median / xargs.median:.1f}", f"scaled from {run['jobs']}" * (run["jobs"] < JOBS)
            yield [outcome.name, run["how"], str(ours), seconds(xargs.median), multiple, scaled]


def _delays(outcomes: list[Outcome]) -> Iterator[list[str]]:
    titles = {"api": "API", "api, rested": "API, AFTER A REST", "cli": "COMMAND", "help": "--help", "list": "LISTING"}
    yield ["TO FIRST INSTRUCTION; COMMANDS", *titles.values()]
    for outcome in outcomes:
        if samples := outcome.results.samples:
            yield [outcome.name, *(str(Figure(samples[key])) if key in samples else "-" for key in titles)]


def _idle(outcomes: list[Outcome]) -> Iterator[list[str]]:
    yield ["IDLE", "PROCESSES", "RESIDENT", "PROPORTIONAL", "OF A CORE"]
    for outcome in outcomes:
        if idle := outcome.idle:
            yield [outcome.name, str(idle.processes), size(idle.resident), size(idle.proportional), f"{idle.load:.1%}"]


if __name__ == "__main__":
    sys.exit(main())
