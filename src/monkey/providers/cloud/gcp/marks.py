"""How what Monkey makes is named and marked, so that it is told from everyone else's."""

import re
from collections.abc import Mapping

from monkey.providers.cloud.backend import Account, Rejected

OWNER = "monkey-owner"


class Marks:
    def __init__(self, account: Account) -> None:
        self.owner = account.digest
        self.stem = f"monkey-{self.owner}"
        self.labels = {
            OWNER: self.owner,
            "monkey-core": _label(account.core_id),
            "monkey-provider": _label(account.provider),
        }
        # Networks, firewall rules and routes take no labels.
        self.description = f"Made by Monkey for core {account.core_id}, provider {account.provider}"

    def labels_with(self, tags: Mapping[str, str]) -> dict[str, str]:
        """Monkey's own are made to fit. A user's are refused if they do not, as billing reports go by them."""
        labels = {key: _label(value) if key.startswith("monkey-") else value for key, value in tags.items()}
        for key, value in labels.items():
            if (key, value) != (_label(key), _label(value)) or not key[0].isalpha():
                raise Rejected(
                    f"Google takes no label {key}={value}; use up to 63 of a-z, 0-9, _ and -, a letter first"
                )
        return labels | self.labels


def _label(text: str) -> str:
    return re.sub(r"[^a-z0-9_-]", "-", text.lower())[:63]
