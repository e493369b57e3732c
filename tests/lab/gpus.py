"""Pretend GPUs. Needs neither root nor an installed lab."""

import json
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

from tests.lab.paths import SCRIPTS


class FakeGpus:
    """Puts a stand-in `nvidia-smi` in `folder`, which the caller puts on PATH."""

    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        self.folder = folder
        self.uuids = [f"GPU-{uuid.uuid4()}" for _ in names]
        self._gpus = [{"name": name, "uuid": id_, "holder": None} for name, id_ in zip(names, self.uuids, strict=True)]
        folder.mkdir(parents=True, exist_ok=True)
        self._save()
        shutil.copy(SCRIPTS / "nvidia-smi", folder)

    def hold(self, index: int, pid: int = 1) -> None:
        """Show a process on the GPU: by default one that is alive and belongs to someone else."""
        self._gpus[index]["holder"] = pid
        self._save()

    def free(self, index: int) -> None:
        self._gpus[index]["holder"] = None
        self._save()

    def _save(self) -> None:
        draft = self.folder / "gpus.json.new"
        draft.write_text(json.dumps(self._gpus))
        draft.replace(self.folder / "gpus.json")
