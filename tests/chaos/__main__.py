import argparse
import random
import shutil
import sys
import tempfile
import time

from tests import chaos
from tests.chaos.run import run
from tests.lab import missing

parser = argparse.ArgumentParser("python -m tests.chaos", description=chaos.__doc__)
parser.add_argument("--jobs", type=int, default=200, help="at least this many; more if the faults outlast them")
parser.add_argument("--faults", type=int, default=20, help="of each kind")
parser.add_argument("--steps", type=int, default=8, help="of each job, at 0.8 s a step")
parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="fixes the draw, but not the timing")
options = parser.parse_args()
if reason := missing("ssh"):
    sys.exit(reason)

began, folder = time.monotonic(), tempfile.mkdtemp(prefix="monkey-chaos-")


def say(text):
    print(f"{time.monotonic() - began:4.0f}s  {text}", file=sys.stderr)


say(f"seed {options.seed}, in {folder}")
counts, wrong = run(folder, say=say, **vars(options))
for what, count in counts.items():
    print(f"{count:6}  {what}")
print(*wrong, f"{'FAILED' if wrong else 'Passed'} in {time.monotonic() - began:.0f} s, seed {options.seed}", sep="\n")
sys.exit(f"The core's home is kept in {folder}") if wrong else shutil.rmtree(folder)
