"""`monkey provider add`."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from monkey.cli.common import client, json_option, note, only_on_the_cores_machine, print_json
from monkey.common.errors import UsageError


class _Types(click.Group):
    """A command for each type, whose flags are that type's keys in providers.yml."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        from monkey.client.setup import provider_forms as forms

        return forms.types()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        from monkey.client.setup import provider_forms as forms

        if not (form := forms.form_of(cmd_name)):
            if not ctx.resilient_parsing:
                ctx.fail(f"There is no type {cmd_name!r}. Choose from {', '.join(forms.types())}.")
            return None
        flags: list[click.Parameter] = [
            click.Option(
                [key, *dict.fromkeys([f"--{key.replace('_', '-')}", f"--{key}"])],
                multiple=key in forms.REPEATED,
                help=text,
            )
            for key, text in forms.keys(cmd_name).items()
        ]
        flags += [
            click.Option(["--default/--no-default"], default=None, help="Whether jobs go here unless told otherwise."),
            click.Option(["--replace"], is_flag=True, help="Replace a provider of the same name."),
            click.Option(["-y", "--yes"], is_flag=True, help="Ask nothing."),
        ]
        command = click.Command(cmd_name, params=flags, help=form.summary)
        command.callback = functools.partial(_add, cmd_name)
        return json_option(command)


@click.group(cls=_Types, subcommand_metavar="TYPE [OPTIONS]")
def add() -> None:
    """Write a provider into providers.yml, asking what it needs."""


def _add(kind: str, default: bool | None, replace: bool, yes: bool, as_json: bool, **flags: Any) -> None:
    from monkey.client.setup import provider_forms as forms
    from monkey.common.home import Home
    from monkey.spec.providers import providers_edit
    from monkey.spec.providers.providers_file import load_providers

    only_on_the_cores_machine()
    home, form, entry = Home.default(), forms.form_of(kind), {"name": kind, "type": kind}
    assert form
    home.create()
    leader = load_providers(home.providers_file)[0]
    for key in forms.keys(kind):
        if flags[key] not in (None, ()):
            forms.put(entry, key, flags[key])
    if not yes and flags["name"] is None:
        _ask("Name", kind, lambda answer: forms.put(entry, "name", answer))
    written = form.set_up and not replace and providers_edit.written_entry(home.providers_file, entry["name"], kind)
    if isinstance(written, dict):  # it is being repaired
        entry, replace = {**written, **entry}, True
    elif not yes:
        form.interview(entry, _ask)
    forms.verify(entry)
    if form.set_up:
        providers_edit.refuse_if_taken(home.providers_file, entry["name"], replace=replace)
        form.set_up(entry, note)
    first = form.leads and leader.type == "local" if default is None else default
    may_have_jobs = replace and any(map(os.path.exists, (home.database, home.database_file)))
    with _undone_if_the_core_refuses(home.providers_file) if may_have_jobs else contextlib.nullcontext():
        if not (written and providers_edit.read_entry(entry) in load_providers(home.providers_file)) or first:
            providers_edit.add(home.providers_file, entry, first=first, replace=replace)

    name, names = entry["name"], [each.name for each in load_providers(home.providers_file)]
    use = "`monkey run` now goes there" if names[0] == name else f"Use it with `monkey run -p {name}`"
    stay = "; `-p local` keeps a job here" if names[0] == name and "local" in names[1:] else ""
    done = f"Repaired {name} in" if isinstance(written, dict) else f"Added {name} to"
    note(f"{done} {home.providers_file}. {use}{stay}.\nNext: monkey provider check {name}")
    if as_json:
        spec = providers_edit.read_entry(entry)
        print_json({"name": name, "type": kind, "default": names[0] == name, "settings": spec.options})


@contextlib.contextmanager
def _undone_if_the_core_refuses(path: str) -> Iterator[None]:
    """It does if a host that has jobs would get a new folder."""
    from monkey.agent import files

    if not os.path.exists(path):
        yield
        return
    with open(path, "rb") as file:
        before = file.read()
    yield
    if trouble := client().get("core")["trouble"]:
        files.write_atomically(os.path.realpath(path), before)
        raise UsageError(f"Nothing was changed. {trouble}")


def _ask(question: str, default: str, take: Callable[[str], None]) -> None:
    while True:
        try:
            with contextlib.redirect_stdout(sys.stderr):  # input() writes the end of the prompt to stdout
                return take(click.prompt(question, default=default or None, err=True).strip())
        except UsageError as error:
            if not sys.stdin.isatty():  # asking again would take the answer meant for the next question
                raise
            note(str(error))
        except click.Abort:
            if sys.stdin.isatty():
                raise
            note("")
            raise UsageError("There is no terminal to answer questions. Add --yes, and give flags.") from None
