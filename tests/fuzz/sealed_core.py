"""A real core that can start no process and open no connection. Usage: sealed_core.py HOME"""

import contextlib
import sys

from monkey.common.home import Home
from monkey.core import home_lock
from monkey.core.daemon.server import serve

FORBIDDEN = {
    *("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork", "os.forkpty", "pty.spawn"),
    *("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto", "os.kill", "os.killpg"),
}


def seal(event, _):
    if event in FORBIDDEN:
        raise PermissionError(13, f"{event} is sealed off")


if __name__ == "__main__":
    sys.addaudithook(seal)
    home = Home(sys.argv[1])
    with contextlib.ExitStack() as held:
        serve(home, on_network=home_lock.occupy(home, held))
