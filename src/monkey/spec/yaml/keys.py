"""The declaration of a key in job.yml or providers.yml."""

from collections.abc import Mapping
from dataclasses import field

from monkey.common.frozen import frozen
from monkey.spec.yaml.value import Reader, Value


@frozen()
class Key:
    """A reader with the words that describe it, so that the reference is made from the table that reads the file.

    It stands wherever a reader does, and fails as its reader does: with a UsageError that names the line.
    """

    read: Reader
    help: str  # This is whole sentences, in Markdown.
    default: str = ""  # This is in words, such as "`30s`" or "the script's name".
    keys: Mapping[str, Reader] = field(default_factory=dict)  # A mapping, or each entry of a list, takes these.

    def flag_help(self) -> str:
        """For a flag that sets this key."""
        return f"{self.help}  [default: {self.default}]" if self.default else self.help

    def __call__(self, value: Value) -> object:
        return self.read(value)
