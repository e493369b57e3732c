"""`monkey core start --database`, and `monkey core move`, `backup` and `restore`."""

import sys
import time
from typing import Any

import click

from monkey.cli.common import json_option, note, print_json
from monkey.common.errors import MonkeyError
from monkey.common.units import format_size, plural


def _url(given: str) -> str:
    """`-` keeps a password out of the shell's history, and out of the list of processes."""
    if given != "-":
        return given
    typed: str = click.prompt("URL", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()
    return typed.strip()


def use_database(given: str) -> None:
    from monkey.agent import files
    from monkey.client.connection import maintenance

    home, url = maintenance.own_home(), _url(given)
    if (files.read_json(home.database_file) or {}).get("url") != url:
        _tell_of_the_old(maintenance.change_database(home, "use", url)["kept"])


def _tell_of_the_old(kept: str | None) -> None:
    if kept:
        note(f"The SQLite file is kept as {kept}. Remove it when you like.")


@click.command()
@click.argument("url")
@json_option
def move(url: str, as_json: bool) -> None:
    """Move this home's history to PostgreSQL, or back.

    URL is postgresql://USER:PASSWORD@HOST/NAME, or - to read that from standard input, or `sqlite`. The core stops
    meanwhile, and running jobs go on. It is safe to repeat.
    """
    from monkey.client.connection import maintenance

    done = maintenance.change_database(maintenance.own_home(), "move", _url(url))
    jobs = plural(done["jobs"], "job")
    note(f"Moved {jobs} to {done['database']}." if done["moved"] else f"Already in {done['database']}, with {jobs}.")
    _tell_of_the_old(done["kept"])
    if as_json:
        print_json(done)


@click.command()
@click.argument("folder")
@click.option("--no-secrets", is_flag=True, help="Leave out jobs' secrets and shell variables, and all keys.")
@json_option
def backup(folder: str, no_secrets: bool, as_json: bool) -> None:
    """Copy the history, files, logs, checkpoints and settings to a folder, while the core runs.

    Given the folder of an earlier backup, it copies only what is new.
    """
    from monkey.client.connection import maintenance

    done = maintenance.perform(maintenance.own_home(), "backup", folder=folder, secrets=not no_secrets)
    note(f"Backed up {plural(done['jobs'], 'job')} to {done['folder']} ({format_size(done['size'])}).")
    if done["secrets"]:
        note("It holds secrets and keys, and only you can read it. Keep it so, or use --no-secrets.")
    if count := done["outputs_elsewhere"]:
        note(f"Not in it: the outputs of {plural(count, 'job')}, which are still on the machines that made them.")
    _finish(done, as_json, "the home")


@click.command()
@click.argument("folder")
@click.option(
    "--trial", is_flag=True, help="Restore only the history and results, to look at while the original runs on."
)
@json_option
def restore(folder: str, trial: bool, as_json: bool) -> None:
    """Fill an empty home from a backup."""
    from monkey.client.connection import maintenance

    home = maintenance.own_home()
    maintenance.perform(home, "check_restore", folder=folder)  # so that a forgotten MONKEY_HOME stops no core
    with maintenance.core_stopped(home):
        done = maintenance.perform(home, "restore", folder=folder, trial=trial)
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(done["made_at"]))
    note(f"Restored {plural(done['jobs'], 'job')} to {done['home']}, as of {when}.")
    if trial:
        note("It has no providers or secrets, and its unfinished jobs are cancelled here alone.")
    else:
        note("The next command starts its core, which takes up the unfinished jobs. The old core must be gone by then.")
    if not (trial or done["secrets"]):
        note("The backup has no secrets or keys, so jobs that must start or resume will fail. `monkey rerun` those.")
    _finish(done, as_json, "the backup")


def _finish(done: dict[str, Any], as_json: bool, source: str) -> None:
    if as_json:
        print_json(done)
    if damaged := done["damaged"]:
        count = plural(len(damaged), "snapshot")
        raise MonkeyError(f"All was copied but {count}, with files that are missing or damaged in {source}.")


COMMANDS = (move, backup, restore)
