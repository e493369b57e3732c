"""What a tag and a note may hold."""

from collections.abc import Iterable

from monkey.common.errors import UsageError

_LONGEST_TAG = 100
_MOST_TAGS = 100
_LONGEST_NOTE = 10_000


def checked_tags(given: Iterable[str]) -> list[str]:
    """Each once, in order. Commas separate tags, wherever they are typed."""
    tags = list(dict.fromkeys(tag.strip() for text in given for tag in text.split(",")))
    for tag in tags:
        if not (0 < len(tag) <= _LONGEST_TAG and tag.isprintable()):
            raise UsageError(
                f"{tag[:_LONGEST_TAG]!r} cannot be a tag. Give one line of 1 to {_LONGEST_TAG} characters, like paper."
            )
    if len(tags) > _MOST_TAGS:
        raise UsageError(f"A job has at most {_MOST_TAGS} tags. `monkey tag JOB TAG --remove` takes one off.")
    return tags


def checked_note(text: str) -> str | None:
    """An empty note is none."""
    if len(text) > _LONGEST_NOTE:
        raise UsageError(f"A note has at most {_LONGEST_NOTE:,} characters. Shorten it, or name a file in it.")
    return text.strip() or None
