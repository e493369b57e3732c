"""The generated pages of the reference are what the declarations say."""

import click
import pytest

from monkey.cli.group import cli
from tools import reference

PAGES = reference.pages()


@pytest.mark.parametrize("name", PAGES)
def test_the_page_is_current(name):
    assert (reference.FOLDER / name).read_text() == PAGES[name], "Run `python tools/reference.py`."


def test_every_option_says_what_it_does():
    silent = [
        f"{line} {option.opts[0]}"
        for line, command in reference.commands("monkey", cli)
        for option in command.params
        if isinstance(option, click.Option) and not option.hidden
        if not (option.help or "").partition("[default: ")[0].strip().endswith(".")
    ]
    assert silent == []
