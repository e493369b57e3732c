"""Secrets and captured shell variables, in owner-only files and nowhere else."""

import base64
import hmac
import json
import os
from dataclasses import dataclass, field

from monkey.agent import files
from monkey.spec.job.private_files import keys_in


@dataclass(frozen=True, repr=False)
class Confidential:
    secrets: dict[str, str] = field(default_factory=dict)
    shell: dict[str, str] | None = None  # None if it was submitted from another machine
    notify: tuple[str, ...] = ()  # a webhook's URL is its password
    trusted: bool = True  # the core's own credentials may fetch its data
    files: dict[str, str] = field(default_factory=dict)  # a path in the project: its bytes, in base64

    def keys_in_files(self) -> list[str]:
        return [key for content in self.files.values() for key in keys_in(base64.b64decode(content))]

    def named_secrets(self) -> dict[str, str]:
        """With the keys in its files, any of which a shell may have put into a command."""
        found = (keys_in(base64.b64decode(content)) for content in self.files.values())
        return {name: key for keys in found for key, name in keys.items()} | self.secrets


class SecretStore:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        os.makedirs(folder, 0o700, exist_ok=True)
        if not os.path.exists(f"{folder}/.key"):
            files.write_atomically(f"{folder}/.key", os.urandom(32))
        with open(f"{folder}/.key", "rb") as file:
            self._key = file.read()

    def put(self, private: Confidential) -> str:
        """A name for the database. Equal contents share a file, and the name tells nothing about them."""
        data = json.dumps({"v": 1, **vars(private)}, sort_keys=True).encode()
        name = hmac.digest(self._key, data, "sha256").hex()[:32]
        if not os.path.exists(f"{self.folder}/{name}"):
            files.write_atomically(f"{self.folder}/{name}", data)
        return name

    def get(self, name: str | None) -> Confidential | None:
        if not name:
            return Confidential()
        if not (stored := files.read_json(f"{self.folder}/{name}")):
            return None
        del stored["v"]
        return Confidential(**{**stored, "notify": tuple(stored["notify"])})

    def keep_only(self, names: set[str | None]) -> None:
        for name in set(files.names_in(self.folder)) - names:
            files.remove(f"{self.folder}/{name}")
