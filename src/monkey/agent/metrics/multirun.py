"""Hydra's `--multirun`, which makes several trainings in one job. Each one's metrics are kept under its number."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Callable, Iterator, Sequence

from .batch import Batch
from .params import simple_yaml
from .params.secrecy import is_secret

_ASKED_FOR = re.compile(r"(?:^|\s)(?:--multirun|hydra\.mode=MULTIRUN)(?:\s|$)")
_ANNOUNCEMENT = re.compile(r"HYDRA\S*\]\s+(?:\S*\s+)??(?:#(\d+) : ?([^\r\n]*)|(Launching \d+ jobs locally))")
_ADVICE = "`monkey sweep` would make a job of each, to compare"


class Multirun:
    def __init__(self, root: str, command: Sequence[str], note: Callable[[str], None]) -> None:
        self.is_on = bool(_ASKED_FOR.search(" ".join(command)))
        self.printing: str | None = None  # the trial whose output is coming
        self._root = root
        self._note = note
        self._is_in_turn = False  # other launchers run the trials at once, and their lines are mixed
        self._folders: dict[str, str | None] = {}
        self._overrides: dict[str, str] = {}  # of trials that the stream has yet to hear of

    def split(self, text: str) -> Iterator[str]:
        """The output, cut where a trial begins. `printing` says whose each piece is."""
        start = 0
        for match in _ANNOUNCEMENT.finditer(text) if "HYDRA" in text else ():
            yield text[start : match.start()]
            start, self.is_on = match.end(), True
            self._is_in_turn = self._is_in_turn or bool(match[3])
            if match[1]:
                self._describe(match[1], match[2].split())
                self.printing = match[1] if self._is_in_turn else None
        yield text[start:]

    def notice(self, path: str) -> None:
        """Of a file that the job wrote."""
        self.is_on = self.is_on or os.path.basename(path) == "multirun.yaml"

    def sort(self, batch: Batch) -> None:
        """Put its points under its trial's name, or leave them out if it is not known whose they are."""
        if not self.is_on and batch.trial is None:
            return
        self.is_on = True
        trial = self._trial_of(os.path.dirname(batch.origin)) if batch.origin else batch.trial
        version = re.search(r"(?:^|/)(version_\d+)/", batch.origin)  # Lightning gives each run a folder
        # One trial's parameters are not the job's.
        batch.params = {f"run{each}": self._overrides.pop(each) for each in list(self._overrides)}
        if prefix := f"run{trial}" if trial is not None else version and version[1]:
            batch.put_under(prefix)
        elif batch.columns:
            where = f"`{batch.origin}`" if batch.origin else "the output" if batch.lines else "$MONKEY_METRICS"
            self._note(f"{where} does not say which of Hydra's runs a number is from, so it gives no metrics")
            for name in list(batch.columns):
                batch.move(name, None)
        self._note(f"Hydra makes several runs in this job, so their metrics are `run0/NAME` and so on; {_ADVICE}")

    def _describe(self, trial: str, overrides: list[str]) -> None:
        self._overrides[trial] = " ".join(each for each in overrides if not is_secret(*each.partition("=")[::2]))

    def _trial_of(self, folder: str) -> str | None:
        """Hydra says which it is in the trial's own folder."""
        if folder and not self._folders.get(folder):
            self._folders[folder] = self._read_trial(f"{self._root}/{folder}/.hydra") or self._trial_of(
                os.path.dirname(folder)
            )
        return self._folders.get(folder)

    def _read_trial(self, folder: str) -> str | None:
        with contextlib.suppress(OSError, ValueError, IndexError):
            with open(f"{folder}/hydra.yaml") as file:
                match = re.search(r"^    num: (\d+)$", file.read(), re.MULTILINE)
            if match:
                with open(f"{folder}/overrides.yaml") as file:
                    self._describe(match[1], [str(each) for each in simple_yaml.items_of(file.read())])
                return match[1]
        return None
