"""`monkey init`."""

from __future__ import annotations

import contextlib
import csv
import itertools
import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import click

from monkey.common.errors import MonkeyError, UsageError

if TYPE_CHECKING:
    from pathlib import Path

    from monkey.client.setup.scaffold import Draft

T = TypeVar("T")

_NOTHING = "none"  # an empty answer takes the default, so clearing one needs a word
_CHEAPEST, _ALL = "cheapest", "all"


@click.command()
@click.option("-y", "--yes", is_flag=True, help="Take every default and ask nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print what was written as JSON.")
def init(yes: bool, as_json: bool) -> None:
    """Write a job.yml for the project in this folder.

    It asks a few questions. For a cloud it offers machine types, with their prices. An old file is kept as
    job.yml.old.N.
    """
    from dataclasses import asdict, replace
    from pathlib import Path

    from monkey.cli.common import provider_types
    from monkey.client.setup import scaffold
    from monkey.spec.providers.clouds import cloud_types

    types = provider_types()
    providers = list(types)
    try:
        root = Path.cwd()
        draft = scaffold.survey(root)
    except OSError as error:
        raise UsageError(f"cannot read this folder ({error.strerror}); change to your project's folder") from None
    if len(providers) > 1:
        draft = replace(draft, providers=(providers[0],))  # the others may cost money, so they are opted into
    if not yes:
        draft = _interview(draft, root, providers)
        used = draft.providers or (providers[0],)
        if chosen := {
            name: kind for name in used if types[name] in cloud_types() and (kind := _ask_machine_type(name))
        }:
            draft = replace(draft, providers=used, machine_types=chosen)

    path = root / "job.yml"
    kept = scaffold.save(draft, path)
    if kept:
        click.echo(f"Kept the old job.yml as {kept.name}.", err=True)
    click.echo("Wrote job.yml. Look it over, then try: monkey run -f python train.py", err=True)
    if as_json:
        click.echo(json.dumps({"path": str(path), "backup": str(kept) if kept else None, **asdict(draft)}))


def _interview(guess: Draft, root: Path, providers: list[str]) -> Draft:
    from monkey.client.setup.scaffold import Draft
    from monkey.spec.job.paths import check_overlaps, project_path

    def read_data(answer: str) -> tuple[str, ...]:
        paths = _split(answer, project_path)
        check_overlaps(paths, ())
        return paths

    def read_persist(answer: str) -> tuple[str, ...]:
        paths = _split(answer, project_path)
        check_overlaps(data, paths)
        return paths

    name = _ask("Job name", guess.name, str.strip) or guess.name
    env_type, env_file = _ask_environment(guess, root)
    data = _ask("Data folders, separated by commas", _join(guess.data), read_data)
    persist = _ask(
        "Folders to restore after an interruption, if not all that the job writes", _join(guess.persist), read_persist
    )
    chosen = guess.providers
    if len(providers) > 1:
        question = f"Providers, the preferred one first ({', '.join(providers)})"
        chosen = _ask(question, _join(chosen), lambda answer: _split(answer, _among(providers)))
    return Draft(name, env_type, env_file, data, persist, chosen)


def _ask_environment(guess: Draft, root: Path) -> tuple[str | None, str | None]:
    from monkey.client.setup.scaffold import ENV_FILES, env_files
    from monkey.spec.job.paths import project_path

    def read_file(answer: str) -> str | None:
        if answer.lower() == _NOTHING:
            return None
        path = project_path(answer)
        if not (root / path).is_file():
            raise ValueError(f"there is no file {path!r} here; name one, or answer {_NOTHING}")
        return path

    kinds = ["shell", "pip", "uv", "conda", "docker", "none"]
    question = "Environment: shell (your own), pip, uv, conda, docker or none (the machine's)"
    kind = _ask(question, guess.env_type or "shell", _among(kinds))
    if kind in ("shell", "none"):
        return (None if kind == "shell" else kind), None
    usable = ("uv", "pip") if kind == "uv" else (kind,)  # uv also reads pip's files
    default = next((file for file in env_files(root) if ENV_FILES[file] in usable), _NOTHING)
    return kind, _ask("File to build it from", default, read_file)


def _ask_machine_type(provider: str) -> str | None:
    from monkey.cli.common import client, note
    from monkey.client.machines import machine_types
    from monkey.spec.yaml.value import suggest

    try:
        types = client().get(f"clouds/{provider}/offers")
    except MonkeyError as error:
        note(f"Cannot list the machine types of {provider}, so jobs will get the cheapest that fits: {error}")
        return None
    names = [_CHEAPEST, _ALL, *(each["machine_type"] for each in types)]

    def read(answer: str) -> str:
        if answer.strip().lower() in names:
            return answer.strip().lower()
        close = suggest(answer.strip(), names)
        raise ValueError(f"{provider} sells no {answer!r}; {close if len(close) < 200 else f'{_ALL} lists its types'}")

    question = f"Machine type on {provider} ({_CHEAPEST}: the cheapest that fits each job; {_ALL}: list them all)"
    for shown in itertools.chain([machine_types.shortlist(types)], itertools.repeat(types)):
        note("\n".join(machine_types.lines(shown)))
        if (answer := _ask(question, _CHEAPEST, read)) != _ALL:
            break
    return None if answer == _CHEAPEST else answer


def _ask(question: str, default: str, read: Callable[[str], T]) -> T:
    """Ask until `read` takes the answer without a ValueError."""
    while True:
        try:
            with contextlib.redirect_stdout(sys.stderr):  # input() writes the end of the prompt to stdout
                answer = click.prompt(question, default=default, err=True)
            answer.encode()  # job.yml cannot hold bytes that the terminal failed to decode
            return read(answer)
        except (OSError, ValueError) as error:
            if not sys.stdin.isatty():  # asking again would take the answer meant for the next question
                raise UsageError(str(error)) from None
            click.echo(error, err=True)
        except click.Abort:
            if sys.stdin.isatty():
                raise
            click.echo(err=True)
            raise UsageError("there is no terminal to answer questions; add --yes to take the defaults") from None


def _among(choices: list[str]) -> Callable[[str], str]:
    def read(answer: str) -> str:
        if answer.strip() not in choices:
            raise ValueError(f"{answer!r} is not offered; choose from {', '.join(choices)}")
        return answer.strip()

    return read


def _join(names: tuple[str, ...]) -> str:
    """The inverse of `_split`."""
    quoted = ('"' + name.replace('"', '""') + '"' if set(name) & set(', "') else name for name in names)
    return ", ".join(quoted) or _NOTHING


def _split(answer: str, read: Callable[[str], str]) -> tuple[str, ...]:
    if answer.strip().lower() == _NOTHING:
        return ()
    names = next(csv.reader([answer.strip()], skipinitialspace=True), [])
    return tuple(dict.fromkeys(read(name) for name in names if name))
