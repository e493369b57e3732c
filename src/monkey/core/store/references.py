"""Which job or sweep a user means by a word that is not a full id."""

import difflib
import time

from monkey.common.errors import UsageError
from monkey.common.tables import printable
from monkey.core.store.errors import NotFound
from monkey.core.store.history import History, Named
from monkey.spec.job import shells

_LISTED = 10


def find(history: History, word: str, user: str | None) -> str:
    """The id of the one job or sweep that has this name, or these three letters. The user's own hide those of others.

    A sweep stands for the trials that share its name. Letters come round again, and then mean the newest. So does
    the name that shells get, which means the open one, or with none the last. Nothing else is ever chosen for the user:
    with several matches this raises UsageError, and with none NotFound.
    """
    is_letters = word.isascii() and len(word) == 3
    for owner in dict.fromkeys([user, None]):
        lettered = history.with_letters(word.lower(), owner) if is_letters else []
        matches = list(dict.fromkeys([*lettered, *history.with_name(word, owner, _LISTED + 1)]))
        if len(matches) > 1 and word == shells.USUAL_NAME and owner == user:
            matches = history.unfinished_with_name(word, owner, _LISTED + 1) or matches[:1]
        if len(matches) == 1:
            return matches[0].id
        if matches:
            raise UsageError(_several(word, matches))
    kind = "sweep" if word.startswith("sweep") else "job"
    raise NotFound(f"There is no {kind} {word!r}.{_near(history, word)} `monkey list {kind}s` shows their ids.")


def _several(word: str, matches: list[Named]) -> str:
    lines = [f"{word!r} could mean any of these, so nothing was done. Give the id of the one that you mean."]
    for each in matches[:_LISTED]:
        created = time.strftime("%b %d %H:%M", time.localtime(each.created_at))
        lines.append(printable(f"  {each.id}  {created}  {each.name}, in {each.project}"))
    return "\n".join(lines + ["  and older ones, which `monkey list` shows"] * (len(matches) > _LISTED))


def _near(history: History, word: str) -> str:
    names = {name.lower(): name for name in history.recent_names()}
    close = difflib.get_close_matches(word.lower(), names)
    return f" Did you mean {' or '.join(repr(names[each]) for each in close)}?" if close else ""
