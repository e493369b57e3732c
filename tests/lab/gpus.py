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
        self._gpus = [{"name": name, "uuid": id_, "processes": []} for name, id_ in zip(names, self.uuids, strict=True)]
        folder.mkdir(parents=True, exist_ok=True)
        self._save()
        shutil.copy(SCRIPTS / "nvidia-smi", folder)

    def hold(self, index: int, pid: int = 1) -> None:
        """Show a process on the GPU: by default one that is alive and belongs to someone else."""
        self.work(index, {pid: (97, 4096)})

    def work(self, index: int, processes: dict[int, tuple[int, int]]) -> None:
        """Show these processes on the GPU. Each pid has the percent of the time that it computes, and its MiB."""
        self._gpus[index]["processes"] = [[pid, *use] for pid, use in processes.items()]
        self._save()

    def free(self, index: int) -> None:
        self.work(index, {})

    def _save(self) -> None:
        draft = self.folder / "gpus.json.new"
        draft.write_text(json.dumps(self._gpus))
        draft.replace(self.folder / "gpus.json")
