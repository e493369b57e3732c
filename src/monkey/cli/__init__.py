"""The `monkey` command. Each folder here is a section of `monkey --help`, which `overview.py` lists.

A command parses its words, calls the client and prints. Only the module of the command that was asked for is loaded.
`group.py` turns an error into one message and an exit status.
"""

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
