"""Which PostgreSQL database a home uses. It may hold a password, so it lives in an owner-only file."""

import os
from dataclasses import dataclass, field

from monkey.agent import files
from monkey.common.errors import MonkeyError
from monkey.common.home import Home


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    core_id: str  # the database must say the same

    @classmethod
    def of(cls, home: Home) -> "Address | None":
        """None for a home that uses SQLite."""
        if not os.path.exists(path := home.database_file):
            return None
        match files.read_json(path):
            case {"v": 1, "url": str(url), "core_id": str(core_id)}:
                return cls(url, core_id)
        raise MonkeyError(f"{path} is damaged. Remove it, and give the URL again: monkey core start --database URL")

    def save(self, home: Home) -> None:
        files.write_json(home.database_file, {"v": 1, **vars(self)})
