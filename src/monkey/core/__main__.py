"""The core's process. A client sends it its environment, and reads `ready` or the reason why not."""

import contextlib
import gc
import marshal
import os
import sys

from monkey._errors import MonkeyError
from monkey._home import Home
from monkey.core import tenancy


def main() -> None:
    if sys.argv[2:] != ["--foreground"] and os.fork():  # so that a long-lived client is not left with a child
        os._exit(0)
    gc.disable()  # the imports below make no garbage, and looking for some is a tenth of their time
    from monkey.core.server import serve

    if not (environment := sys.stdin.buffer.read()):
        os._exit(0)  # it was started ahead of need, and the need never came
    os.environ.update(marshal.loads(environment))
    home = Home(sys.argv[1])
    try:
        with contextlib.ExitStack() as held:
            was_asked = serve(home, on_network=tenancy.occupy(home, held))
    except (MonkeyError, OSError) as error:
        os.write(1, f"{error}\n".encode(errors="backslashreplace"))
        os._exit(1)
    os._exit(0 if was_asked else 1)  # so that a service manager starts the next


if __name__ == "__main__":
    main()
