import click

from monkey.cli import overview
from monkey.cli.group import cli


def test_the_overview_says_of_each_command_what_its_own_help_does():
    for name, _, summary in (row for section in overview.SECTIONS.values() for row in section):
        assert cli.get_command(click.Context(cli), name).get_short_help_str(200) == summary
