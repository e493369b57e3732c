"""The group of commands: it loads only the one that is asked for, and turns errors into messages."""

import os
import sys
from importlib import import_module

import click

from monkey import __version__
from monkey.cli import overview
from monkey.common.errors import MonkeyError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(overview.MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in overview.MODULES:
            return None
        members = vars(import_module(f"monkey.cli.{overview.MODULES[cmd_name]}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in overview.MODULES and not args[0].startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches

            close = get_close_matches(args[0], overview.MODULES, 1)
            advice = (
                f"Did you mean `monkey {close[0]}`?" if close else f"To run it as a job: monkey run {' '.join(args)}"
            )
            ctx.fail(f"No such command {args[0]!r}. {advice}")
        return super().resolve_command(ctx, args)

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(overview.text())

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # the reader has all it wants, as `head` does
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            sys.exit(0)
        except KeyboardInterrupt:
            sys.exit(130)
        except (MonkeyError, OSError) as error:
            click.echo(f"monkey: {error}", err=True)
            sys.exit(getattr(error, "exit_status", 1))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "--version", message="monkey %(version)s")
def cli() -> None:
    pass
