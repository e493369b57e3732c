"""A user in `monkey shell`."""

import itertools
import re

from tests.terminals import Session


class Shell(Session):
    """It is at its first prompt once this is made, unless it `waits`. `id` is the shell's job."""

    def __init__(self, monkey, *words, kind="bash", waits=False, env=None, **how):
        super().__init__(monkey, "shell", *words, size=(50, 250), env={"SHELL": f"/bin/{kind}", **(env or {})}, **how)
        self._marks = itertools.count()
        self.id = self.until(lambda: re.search(r"this is the shell (\S+)\.", self.text()), "its id")[1]
        if not waits:
            self.expect(f"({self.id[-3:]}) ")

    def run(self, line):
        """What the line prints."""
        mark = next(self._marks)
        self.type(f"echo from''-{mark}; {line}; echo; echo to''-{mark}\r")
        printed = re.compile(rf"^from-{mark}\n(.*?)^to-{mark}$", re.DOTALL | re.MULTILINE)
        return self.until(lambda: printed.search(self.text()), f"the end of {line!r}")[1].strip()

    def until_prints(self, line, expected):
        self.until(lambda: self.run(line) == expected, f"{expected!r} from {line!r}")

    def leave(self):
        self.type("exit\r")
        return self.wait()
