"""Real OpenSSH hosts."""

from concurrent.futures import ThreadPoolExecutor

from tests.lab.base import Lab
from tests.lab.host import Host
from tests.lab.netfs import NetFs


class SshLab(Lab):
    """`hosts` are h1, h2 and so on. `jumped` is one more, with its own user and port, reached only through h1.

    With `netfs`, their home is on a network file system that caches for that many seconds.
    """

    def __init__(
        self, hosts: int = 3, *, shared_home: bool = False, netfs: float = 0, within: Lab | None = None
    ) -> None:
        super().__init__(within)
        self._names = [f"h{number}" for number in range(1, hosts + 1)]
        self._shared_home, self._netfs = shared_home, netfs

    def _start(self) -> None:
        homes = self.box.folder / "homes" if self._shared_home else None
        homes = NetFs(self.box, "netfs-homes", self._netfs) if self._netfs else homes
        self.hosts = {name: Host(self.box, name, homes=homes) for name in self._names}
        self.jumped = Host(self.box, "jumped", user="visitor", homes=homes, port=2222, via=self.hosts["h1"])
        with ThreadPoolExecutor() as pool:
            list(pool.map(Host.boot, [*self.hosts.values(), self.jumped]))
