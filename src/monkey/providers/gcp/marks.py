"""How what Monkey makes is named and marked, so that it is told from everyone else's."""

import hashlib
import re

from monkey.providers.cloud.backend import Account

OWNER = "monkey-owner"


class Marks:
    def __init__(self, account: Account) -> None:
        # A digest, because Google's names and labels allow fewer characters than a provider's name does.
        self.owner = hashlib.sha256(f"{account.core_id}/{account.provider}".encode()).hexdigest()[:12]
        self.stem = f"monkey-{self.owner}"
        self.labels = {
            OWNER: self.owner,
            "monkey-core": _label(account.core_id),
            "monkey-provider": _label(account.provider),
        }
        # Networks, firewall rules and routes take no labels.
        self.description = f"Made by Monkey for core {account.core_id}, provider {account.provider}"


def _label(text: str) -> str:
    return re.sub(r"[^a-z0-9_-]", "-", text.lower())[:63]
