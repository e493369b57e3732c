"""What the script gave W&B. The job's own Python passes it on, through `injob/monkey_wandb.py`."""

from __future__ import annotations

from ..batch import WANDB, Batch
from ..params import simple_yaml
from . import json_lines
from .growing import Growing
from .records import Records


class Wandb:
    path = "/wandb"  # it is not in the job's folder

    def __init__(self, control: str, offset: int) -> None:
        self.offset = offset
        self._file = Growing(f"{control}/wandb.jsonl", offset)
        self._runs: dict[tuple[str, str | None], Records] = {}
        self._parts: dict[str, str] = {}  # by run

    def read(self, *, final: bool) -> list[Batch]:
        batches = []
        for call in json_lines.parse(b"".join(self._file.read(final=final))):
            if isinstance(call, dict):
                key = call.get("run", ""), call.get("_trial")
                if "part" in call:
                    self._parts.setdefault(key[0], "" if call["part"] in self._parts.values() else call["part"])
                elif "config" in call:
                    batches.append(Batch(WANDB, trial=key[1]))
                    batches[-1].params.update(simple_yaml.flattened(call["config"]))
                elif "log" in call:
                    if key not in self._runs:
                        self._runs[key] = Records(WANDB, "", self._name_of(key[0]))
                    self._runs[key].add(json_lines.flattened(call["log"]))
        for (_, trial), records in self._runs.items():
            for batch in records.take():
                batch.trial = trial
                batches.append(batch)
        self.offset = self._file.offset
        return batches

    def _name_of(self, run: str) -> str:
        """A resumed script may skip the runs that it has finished, so a count would give one fold another's name."""
        return f"wandb-{self._parts[run]}" if self._parts.get(run) else f"wandb{len(self._runs) + 1}"
