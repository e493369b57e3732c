"""The manual keeps up with the product."""

import ast
import functools
import re
from pathlib import Path

import click
import pytest

from monkey.cli.group import cli

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src/monkey"
DOCS = ROOT / "docs"
MANUAL = sorted(DOCS.rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "tests/lab/README.md", *MANUAL]


@functools.cache
def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each link to a file of ours, as that file and the anchor in it."""
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        if "://" not in link:
            yield (page.parent / path).resolve() if path else page, anchor


def name(path):
    return str(path.relative_to(ROOT))


@pytest.fixture(scope="module")
def modules():
    return [ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")]


@pytest.fixture(scope="module")
def strings(modules):
    """The strings in the source that are not docstrings, with `…` for each field of an f-string."""
    found = set()
    for module in modules:
        docstrings = set()
        for node in ast.walk(module):
            if isinstance(node, ast.Expr):
                docstrings.add(node.value)
            elif isinstance(node, ast.JoinedStr):
                found.add("".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                found.add(node.value)
    return "\n".join(found)


def test_links_resolve():
    broken = [
        f"{name(page)}: {target}#{anchor}"
        for page in [*PAGES, ROOT / "CHANGELOG.md"]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_no_link_leaves_the_site():
    assert [name(page) for page in MANUAL for target, _ in links(page) if not target.is_relative_to(DOCS)] == []


def test_the_index_and_the_menu_have_every_page():
    index = DOCS / "index.md"
    menu = re.findall(r"\S+\.md$", (ROOT / "mkdocs.yml").read_text(), flags=re.M)
    assert {index, *(target for target, _ in links(index))} == set(MANUAL)
    assert sorted(DOCS / path for path in menu) == MANUAL


def test_the_paths_that_pages_name_exist():
    """A path may start at the repository or at the package."""
    tops = "src|tests|docs|examples|benchmarks|deploy|tools|agent|cli|client|common|core|providers|spec|study|train|web"
    missing = [
        f"{name(page)}: {path}"
        for page in PAGES
        for path in re.findall(rf"`((?:{tops})/[a-z0-9_./-]*)`", prose(page))
        if not (ROOT / path).exists() and not (SOURCE / path).exists()
    ]
    assert missing == []


def test_the_classes_that_the_architecture_names_exist(modules):
    classes = {node.name for module in modules for node in ast.walk(module) if isinstance(node, ast.ClassDef)}
    pages = [DOCS / "architecture.md", ROOT / "CONTRIBUTING.md"]
    named = {word for page in pages for word in re.findall(r"`((?:[A-Z][a-z]+)+)[`.]", prose(page))}
    assert named and named - classes == set()


def test_the_pages_that_messages_name_exist(strings):
    named = set(re.findall(r"docs/[\w/-]+\.md", strings))
    assert named and [path for path in named if not (ROOT / path).exists()] == []


def test_troubleshooting_quotes_real_messages(strings):
    quoted = re.findall(r"^\| `([^`]+)` \|", prose(DOCS / "troubleshooting.md"), flags=re.M)
    patterns = {message: ".+".join(map(re.escape, message.strip("… ").split("…"))) for message in quoted}
    assert quoted and [message for message, pattern in patterns.items() if not re.search(pattern, strings)] == []


def unknown_words(words):
    """The subcommand or the options that `monkey WORDS` does not have. Checking stops at the job's own command."""
    command = cli
    while isinstance(command, click.Group) and words and re.fullmatch("[a-z]+", words[0]):
        try:
            _, command, words = command.resolve_command(click.Context(command), words)
        except click.UsageError:
            return words[:1]
    context = click.Context(command)
    options = {flag: each for each in command.get_params(context) for flag in (*each.opts, *each.secondary_opts)}
    unknown = []
    while words and words[0] != "--":
        word, *words = words
        if word in options and word.startswith("-"):
            words = words[0 if options[word].is_flag else 1 :]
        elif word.startswith("-"):
            unknown.append(word)
        elif not command.allow_interspersed_args or command.context_settings.get("allow_interspersed_args") is False:
            break
    return unknown


def test_the_commands_in_examples_have_those_options():
    examples = [
        (page, line)
        for page in PAGES
        for line in re.findall(r"(?:^|\$\(|`)monkey ([^`#|>;&)[\n]+)", page.read_text(), flags=re.M)
    ]
    wrong = [
        (name(page), line)
        for page, line in examples
        if "--type gke" not in line  # That flag swaps in another command, with options of its own.
        and unknown_words(re.findall(r"(?:'[^']*'|\S)+", line))
    ]
    assert examples and wrong == []
