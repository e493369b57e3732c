"""The `monkey` command. Each module here parses, calls the client and prints, and imports the rest only when run."""

import os
import sys
from importlib import import_module

import click

from monkey import __version__
from monkey._errors import MonkeyError

# Section, then each command and its module.
_COMMANDS = {
    "Run": {"run": "run", "sweep": "sweep", "init": "init"},
    "Look": {"list": "listing", "info": "info", "logs": "results", "output": "results", "wait": "results"},
    "Compare": {"compare": "compare", "metrics": "compare", **dict.fromkeys(["diff", "rerun", "checkout"], "history")},
    "Steer": dict.fromkeys(["cancel", "pause", "resume", "retry", "move", "preempt"], "control"),
    "Machines": {"provider": "provider", **dict.fromkeys(["ssh", "exec", "cp"], "machines")},
    "Keep house": dict.fromkeys(["rm", "gc", "core", "completion"], "system"),
}
_MODULES = {name: module for section in _COMMANDS.values() for name, module in section.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        members = vars(import_module(f"monkey.cli.{_MODULES[cmd_name]}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not args[0].startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches

            close = get_close_matches(args[0], _MODULES, 1)
            advice = (
                f"Did you mean `monkey {close[0]}`?" if close else f"To run it as a job: monkey run {' '.join(args)}"
            )
            ctx.fail(f"No such command {args[0]!r}. {advice}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section, names in _COMMANDS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(section):
                formatter.write_dl([(f"{each.name:<11}", each.get_short_help_str(64)) for each in commands])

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
    """Put `monkey run` before any command. It runs the code as it is on disk now, and the results come home."""


def main() -> None:
    cli(prog_name="monkey")
