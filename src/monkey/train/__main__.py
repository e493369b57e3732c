"""`python -m monkey.train` is `monkey train` for a job, where the rest of Monkey need not be installed."""

import sys

from monkey import MonkeyError
from monkey.train.command import train

try:
    train(prog_name="monkey train")
except (MonkeyError, OSError) as error:
    print(f"monkey: {error}", file=sys.stderr)
    sys.exit(getattr(error, "exit_status", 1))
