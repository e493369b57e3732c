"""Run the named benchmarks, or all, and print one table. Exits 1 if one could not finish; a miss is only reported."""

import argparse
import signal
import sys
import traceback
from pathlib import Path

from benchmarks import report
from benchmarks.bench import Bench, Skipped, compile_monkey
from benchmarks.registry import BENCHMARKS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that they work")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where `files` keeps its data for the next run")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(BENCHMARKS)}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up
    compile_monkey()

    rows, notes, status = [], [], 0
    for name in options.names or BENCHMARKS:
        print(f"{name} ...", file=sys.stderr, flush=True)
        try:
            for row in BENCHMARKS[name](Bench(options.quick, options.keep)):
                rows.append(row)
        except Skipped as reason:
            notes.append(f"Skipped {name}: {reason}.")
        except Exception:
            traceback.print_exc()
            notes.append(f"{name} could not finish; its error is above.")
            status = 1
    if options.quick:
        notes.append("With --quick the sizes are too small to hold against the targets.")
    print("", *report.table(rows), "", report.hardware(), *notes, sep="\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
