"""The manual keeps up with the product."""

import re
from pathlib import Path

import click
import pytest

from monkey.cli.group import cli

ROOT = Path(__file__).parents[2]
DOCS = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *DOCS]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def commands(command=cli, line="monkey"):
    yield line, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{line} {name}")


def names(text, word):
    return re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    links = [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]
    assert [link for link in links if not resolves(page, link)] == []


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in DOCS if f"({page.relative_to(ROOT)})" not in readme] == []


def test_every_command_and_option_is_named():
    manual = "\n".join(page.read_text() for page in DOCS)
    unnamed = []
    for line, command in commands():
        options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
        flags = [flag.replace("_", "-") for option in options for flag in (*option.opts, *option.secondary_opts)]
        unnamed += [f"{line}: {word}" for word in (line, *flags) if not command.hidden and not names(manual, word)]
    assert unnamed == []
