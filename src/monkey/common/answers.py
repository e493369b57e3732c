"""What the user has decided for a project, so that nothing is asked twice."""

import os
from typing import Protocol

from monkey.agent import files
from monkey.agent.storage import manifest
from monkey.common.home import Home

TOPICS = {
    "data": "send the data that git ignores",
    "settings": "send ignored settings files to other machines",
    "env": "send .env files to other machines",
    "gpu": "give a job one GPU when it asks for none",
}


class Asker(Protocol):
    def ask(self, question: str) -> bool | None: ...


class Answers:
    """Kept in the home and not in the project, so that a clone never answers for its new owner."""

    def __init__(self, home: Home, root: str) -> None:
        self._home = home
        self._root = root
        self._path = home.join("answers", manifest.digest_of(os.fsencode(root))[:24] + ".json")
        stored = files.read_json(self._path) or {}
        self._answers: dict[str, bool] = stored.get("answers", {})
        self._told: list[str] = stored.get("told", [])

    def get(self, topic: str) -> bool | None:
        return self._answers.get(topic)

    def ask(self, topic: str, question: str, reporter: Asker) -> bool | None:
        """None while nobody has answered."""
        if topic not in self._answers and (answer := reporter.ask(question)) is not None:
            self.set(topic, answer)
        return self.get(topic)

    def set(self, topic: str, answer: bool | None) -> None:
        self._answers = {name: each for name, each in {**self._answers, topic: answer}.items() if each is not None}
        self._save()

    def untold(self, facts: list[str]) -> list[str]:
        """Those that were never passed here before, for a note that is worth reading once."""
        if new := [each for each in facts if each not in self._told]:
            self._told += new
            self._save()
        return new

    def _save(self) -> None:
        self._home.create()
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        files.write_json(self._path, {"v": 1, "project": self._root, "answers": self._answers, "told": self._told})
