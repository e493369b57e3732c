"""The flags of the commands that submit jobs, which are made from the declarations of the options."""

from collections.abc import Callable, Mapping
from typing import Any, get_args

import click

from monkey.cli.common import Handler, complete_provider
from monkey.common.errors import UsageError
from monkey.spec.job.declaration import declared

_NUMBERS = {int | None: int, float | None: float}

foreground_option = click.option(
    "-f",
    "--foreground",
    is_flag=True,
    help="Stream the log, and exit with the command's status. The id goes to stderr. Ctrl-C leaves the job running.",
)


def job_flags(options: type, *names: str, defaults: bool = True) -> Callable[[Handler], Handler]:
    """Give a command a flag for each option that this class declares, or for those that are named.

    Without `defaults` the help names none, as for a command that leaves what is not given as it was.
    """

    def decorate(handler: Handler) -> Handler:
        for name in reversed(names or declared(options)):
            option = declared(options)[name]
            default = f"  [default: {option.default}]" if defaults and option.default else ""
            handler = click.option(
                *option.flags,
                name,
                metavar=option.metavar,
                is_flag=None if option.metavar else True,
                default=None,
                multiple=option.repeats,
                type=_type_of(options.__annotations__[name], option.metavar),
                shell_complete=complete_provider if name == "provider" else _complete_path if option.is_path else None,
                help=option.help + default,
            )(handler)
        return handler

    return decorate


def _type_of(hint: object, metavar: str | None) -> object:
    """A flag gives text, unless its keyword takes only a number or one of a few words."""
    if number := _NUMBERS.get(get_args(hint)[0]):
        return number
    return click.Choice(metavar.split("|")) if metavar and metavar.islower() else None


def _complete_path(ctx: click.Context, param: click.Parameter, typed: str) -> Any:
    """Making a `click.Path` looks for translations on disk, which every submit would wait for."""
    return click.Path().shell_complete(ctx, param, typed)


def given(flags: Mapping[str, Any]) -> Any:
    """The options that the user typed, in the form of the Python keywords. Click's values have no static type."""
    options = {name: value for name, value in flags.items() if value not in (None, ())}
    for pair in options.get("env", ()):
        if "=" not in pair:
            raise UsageError(f"--env takes NAME=VALUE. To pass {pair} from this shell unseen, use --secret {pair}.")
    if "env" in options:
        options["env"] = dict(pair.split("=", 1) for pair in options["env"])
    return options
