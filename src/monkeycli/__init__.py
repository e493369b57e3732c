"""`monkey run` as a Python call that takes the same text."""

import io
import re
import shlex

import click

from monkey.cli.flags import given
from monkey.cli.run import run as _command
from monkey.client.api.job import Job
from monkey.client.reporter import Reporter
from monkey.client.submit.submitter import submit
from monkey.common.errors import UsageError

__all__ = ["MonkeyCLI"]


class MonkeyCLI:
    def run(self, line: str) -> Job:
        """Submit `line`: the options of `monkey run`, then a shell line, which is passed on untouched."""
        options, shell_line = _split(line)
        try:
            flags = _command.run.make_context("monkey run", options, help_option_names=[]).params
        except click.ClickException as error:
            raise UsageError(error.format_message()) from None
        foreground, dry_run = flags.pop("foreground"), flags.pop("dry_run")
        del flags["command"], flags["as_json"]
        if dry_run:
            raise UsageError("MonkeyCLI.run returns a job, and --dry-run makes none. Try it with the `monkey` command.")
        job = Job(submit(shell_line, given(flags), Reporter())["id"])
        if foreground:
            _command.follow(job.id)
        return job


def _split(line: str) -> tuple[list[str], str]:
    takes_value = {name for each in _command.run.params if not getattr(each, "is_flag", True) for name in each.opts}
    source = io.StringIO(line)
    lexer = shlex.shlex(source, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    options: list[str] = []
    try:
        while line[source.tell() :].lstrip().startswith("-") and (word := lexer.get_token()) != "--":
            options.append(word or "")
            last = f"-{word[-1]}" if word and re.fullmatch(r"-[fy]+\w", word) else word  # as in -fp NAME
            if last in takes_value and (value := lexer.get_token()) is not None:
                options.append(value)
    except ValueError as error:
        raise UsageError(f"The options in {line!r} cannot be read: {error}.") from None
    return options, line[source.tell() :].lstrip()
