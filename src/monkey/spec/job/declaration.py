"""How an option is declared. The options themselves are in `options.py`."""

import functools
from collections.abc import Callable
from typing import Any

from monkey.common.errors import UsageError


class Option:
    """All that is said about one option, as the `Annotated` part of its entry in a class of options.

    The entry's name is the Python keyword. The commands make their flags from this, the reader of job.yml its key, and
    the reference its rows. A value that `check` refuses is reported under the flag, or under the key with its line.
    """

    def __init__(
        self,
        usage: str,  # This is as in "-p --provider NAME" or "--fresh/--no-fresh". It is empty if there is no flag.
        help: str,  # This is whole sentences that are true of the flag and of the key.
        *,
        default: str = "",  # This is in words. The value itself is the default of the field that stores it.
        key: str = "",  # This is its place in job.yml, as in "resources.cpus".
        check: Callable[[object], object] | None = None,  # It comes from `checks.py`, and returns the value to store.
        repeats: bool = False,
        is_path: bool = False,  # A shell completes it with the names of files.
        to_runner: bool = False,  # The runner gets it in the field of `Order` that has the same name.
    ) -> None:
        self.flags = [word for word in usage.split() if word.startswith("-")]
        self.metavar = next((word for word in usage.split() if word not in self.flags), None)  # A switch has none.
        self.help, self.default, self.key, self.check = help, default, key, check
        self.repeats, self.is_path, self.to_runner = repeats, is_path, to_runner

    def checked(self, given: object) -> Any:
        """The value to store for what was given to the flag or to the keyword."""
        try:
            return self.check(given) if self.check else given
        except ValueError as error:
            flag = next(each for each in self.flags if each.startswith("--"))
            raise UsageError(f"{flag}: {error}.") from None


@functools.cache
def declared(*classes: type) -> dict[str, Option]:
    """The options that these classes declare, by name and in order."""
    entries = (entry for each in classes for entry in each.__annotations__.items())
    return {name: hint.__metadata__[0] for name, hint in entries if hasattr(hint, "__metadata__")}
