"""A real network file system, MooseFS, served from the box. Each mount of it has its own caches and its own `flock`."""

import shlex
from pathlib import Path

from tests.lab import mirror
from tests.lab.box import Box
from tests.lab.process import wait_for

_COMMON = "WORKING_USER = root\nWORKING_GROUP = root\nNICE_LEVEL = 0\nDISABLE_OOM_KILLER = 0\n"
_CACHES = ("attr", "entry", "direntry", "negentry")


class NetFs:
    """Its mounts remember sizes, names and absences for `cache` seconds, as NFS does for 3 to 60.

    `path` is where the test itself finds the files, with nothing cached.
    """

    def __init__(self, box: Box, name: str, cache: float) -> None:
        self.cache = cache
        self._port = 9000 + 10 * next(box.numbers)  # and the next three
        folder = box.folder / name
        for each in ("master", "chunkserver", "chunks", "files"):
            (folder / each).mkdir(parents=True)
        self.path = box.path(folder / "files")
        self._start_master(box, folder)
        self._start_chunkserver(box, folder)
        box.run(f"{self.mount_command(cache=0)} {folder}/files && mfssettrashtime 0 {folder}/files")
        box.run(f"mfssetgoal 1 {folder}/files")
        wait_for(lambda: int(box.run(f"stat -f -c %b {folder}/files").stdout), "MooseFS's chunk server")

    def mount_command(self, cache: float | None = None) -> str:
        """Add the folder to mount it on. It needs root and /dev/fuse."""
        options = [f"mfs{kind}cacheto={self.cache if cache is None else cache}" for kind in _CACHES]
        options += [f"mfsmaster={mirror.ADDRESS}", f"mfsport={self._port}", "mfsnobsdlocks"]
        options += ["mfsnice=0", "mfsallowoomkiller", "mfsrlimitnofile=1024", "nonempty"]
        return shlex.join(["mfsmount", "-o", ",".join(options)])

    def _start_master(self, box: Box, folder: Path) -> None:
        (folder / "exports").write_text("* / rw,alldirs,maproot=0\n")
        (folder / "master/metadata.mfs").write_text("MFSM NEW")
        (folder / "master.cfg").write_text(
            f"{_COMMON}DATA_PATH = {folder}/master\nEXPORTS_FILENAME = {folder}/exports\n"
            f"MATOCL_LISTEN_PORT = {self._port}\nMATOCS_LISTEN_PORT = {self._port + 1}\n"
            f"MATOML_LISTEN_PORT = {self._port + 2}\n"
        )
        box.run(f"mfsmaster -c {folder}/master.cfg start")

    def _start_chunkserver(self, box: Box, folder: Path) -> None:
        (folder / "disks").write_text(f"{folder}/chunks\n")
        (folder / "chunkserver.cfg").write_text(
            f"{_COMMON}DATA_PATH = {folder}/chunkserver\nHDD_CONF_FILENAME = {folder}/disks\n"
            f"MASTER_HOST = {mirror.ADDRESS}\nMASTER_PORT = {self._port + 1}\nCSSERV_LISTEN_PORT = {self._port + 3}\n"
        )
        box.run(f"mfschunkserver -c {folder}/chunkserver.cfg start")
