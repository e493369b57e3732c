"""The `monkey` command. Each module here parses, calls the client and prints, and imports the rest only when run."""

import gc
import os
import sys

from monkey.cli import overview
from monkey.common.home import Home


def main() -> None:
    gc.set_threshold(50_000)  # the imports that are most of a command's time make no garbage
    if sys.argv[1:] in (["--help"], ["-h"]):
        print(overview.text())  # without click, which takes far longer to import than this to print
        return
    submits_here = sys.argv[1:2] in (["run"], ["sweep"]) and not os.environ.get("MONKEY_CORE")
    if submits_here and not os.path.exists((home := Home.default()).core_record):
        from monkey.client.connection.launcher import start_ahead

        start_ahead(home)
    from monkey.cli.group import cli

    cli(prog_name="monkey")
