"""The core's process. A client sends it its environment, and reads `ready` or the reason why not."""

import contextlib
import gc
import marshal
import os
import sys

from monkey.common.errors import MonkeyError
from monkey.common.home import Home
from monkey.core import home_lock


def main() -> None:
    if sys.argv[2:] != ["--foreground"] and os.fork():  # so that a long-lived client is not left with a child
        os._exit(0)
    gc.disable()  # the imports below make no garbage, and looking for some is a tenth of their time
    from monkey.core.daemon.server import serve

    if not (environment := sys.stdin.buffer.read()):
        os._exit(0)  # it was started ahead of need, and the need never came
    os.environ.update(marshal.loads(environment))
    home = Home(sys.argv[1])
    try:
        with contextlib.ExitStack() as held:
            ending = serve(home, on_network=home_lock.occupy(home, held))
    except (MonkeyError, OSError) as error:
        os.write(1, f"{error}\n".encode(errors="backslashreplace"))
        os._exit(1)
    if ending == "restart":
        argv = [sys.executable, "-m", "monkey", "core", "start", "--foreground"]
        os.execve(sys.executable, argv, {**os.environ, "MONKEY_HOME": home.path})
    os._exit(0 if ending == "stop" else 1)  # so that a service manager starts the next


if __name__ == "__main__":
    main()
