"""`monkey answers`."""

import click

from monkey.cli.common import json_option, print_json, print_lines
from monkey.common.answers import TOPICS

_WORDS = {"yes": True, "no": False, "ask": None}


@click.command()
@click.argument("topic", type=click.Choice(list(TOPICS)), required=False)
@click.argument("answer", type=click.Choice(list(_WORDS)), required=False)
@json_option
def answers(topic: str | None, answer: str | None, as_json: bool) -> None:
    """Show or change what you answered for this project.

    The topics are data, settings, env and gpu. Monkey asks about each once, at a terminal. `monkey answers data yes`
    answers ahead of time, as a script must, and `ask` forgets an answer.
    """
    from monkey.client.project.root import find_project
    from monkey.common.answers import Answers
    from monkey.common.home import Home

    known = Answers(Home.default(), find_project().root)
    if topic and answer:
        known.set(topic, _WORDS[answer])
    shown = {each: known.get(each) for each in ([topic] if topic else TOPICS)}
    if as_json:
        print_json(shown)
    else:
        words = {meaning: word for word, meaning in _WORDS.items()}
        print_lines(f"{each:<9} {words[given]:<4} {TOPICS[each]}" for each, given in shown.items())
