"""`monkey attach`."""

import sys

import click

from monkey.cli.common import client, job_argument, outcome
from monkey.common.errors import MonkeyError


@click.command()
@job_argument
@click.option("--rank", type=int, default=0, metavar="N", help="Show the terminal of this member of a multi-node job.")
def attach(job: str, rank: int) -> None:
    """Come back to the terminal of a shell, or of a job that was run with --tty.

    It shows the screen as it stands, and exits with the command's status. Ctrl-] then d detaches, and leaves the job
    running. A job that is queued is waited for. Several terminals may be attached at once, and each can type.
    """
    from monkey.cli import console
    from monkey.client.results.logs import FINAL
    from monkey.client.shells import followed

    found = (connection := client()).get("job", job=job)
    letters = found["id"][-3:]
    if found["state"] in FINAL:
        raise MonkeyError(
            f"{outcome(found)}\nIts terminal is gone. `monkey logs {letters}` has what it showed, "
            f"and `monkey shell {letters}` lays out its files again."
        )
    if not found["tty"]:
        raise MonkeyError(
            f"{found['id']} has no terminal, since it was not run with --tty. `monkey logs -f {letters}` follows its "
            f"output, and `monkey shell {letters}` enters it."
        )
    console.require_terminal("`monkey attach`", f"`monkey logs -f {letters}` needs none.")
    with followed(found):
        sys.exit(console.attach(connection, found["id"], rank=rank, until_final=not found["idle_timeout"]))
