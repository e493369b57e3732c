"""The core's process. A client starts it, and reads `ready` or the reason why not from its stdout."""

import contextlib
import gc
import os
import sys

from monkey._errors import MonkeyError
from monkey._home import Home
from monkey.core import tenancy


def main() -> None:
    if os.fork():  # so that a long-lived client is not left with a child
        os._exit(0)
    home = Home(sys.argv[1])
    try:
        with contextlib.ExitStack() as held:
            on_network = tenancy.occupy(home, held)
            gc.disable()  # the imports below make no garbage, and looking for some is a tenth of their time
            from monkey.core.server import serve

            serve(home, on_network=on_network)
    except (MonkeyError, OSError) as error:
        os.write(1, f"{error}\n".encode(errors="backslashreplace"))
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    main()
