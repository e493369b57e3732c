"""What every kind of lab has: a box, and the laptop's view of it."""

from typing import Self

from tests.lab.box import Box
from tests.lab.machine import PYTHON38
from tests.lab.process import Process, Result


class Lab:
    """A context manager. Given `within`, it adds its servers to that lab's box, and they last as long as that does."""

    python38 = PYTHON38

    def __init__(self, within: "Lab | None" = None) -> None:
        self._within = within

    def __enter__(self) -> Self:
        self.box = self._within.box if self._within else Box()
        self.prefix, self.env, self.ssh_config = self.box.prefix, self.box.env, self.box.ssh_config
        try:
            if not self._within:
                self.box.start()
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if not self._within:
            self.box.close()

    def run(self, line: str, *, check: bool = True, input: str = "") -> Result:
        """Run a line of sh on the laptop, with `env` and none of the test's own variables."""
        return self.box.run(line, check=check, input=input)

    def processes(self) -> list[Process]:
        """The laptop's detached processes, the lab's own few included."""
        return self.box.processes()

    def outer_pid(self, pid: int) -> int:
        """The test's id for a detached process that the laptop knows as `pid`."""
        return self.box.outer_pid(pid)

    def publish(self, name: str, content: bytes) -> str:
        """Serve a file to the laptop and every machine. Returns its URL."""
        return self.box.mirror.publish(name, content)

    def requests(self, name: str) -> int:
        """How many GET requests a published name has had."""
        return self.box.mirror.requests(name)

    def _start(self) -> None:
        """Start this kind's servers."""
