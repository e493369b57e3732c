"""The part of `import monkey` that works inside a job with nothing installed. Outside a job it does nothing."""

import os
import sys
import time

__all__ = ["checkpoint"]


def checkpoint() -> bool:
    """Say that the persisted files are consistent now, and wait until they are committed.

    Returns whether they were. From the first call on, Monkey takes no periodic checkpoints of this attempt.
    """
    control = os.environ.get("MONKEY_CONTROL")
    if not control or not os.environ.get("MONKEY_PERSIST") or not os.path.isdir(control):
        return False
    request = os.path.join(control, os.urandom(8).hex() + ".checkpoint")
    try:
        open(request, "wb").close()
    except OSError as error:
        print(f"monkey: could not ask for a checkpoint: {error}", file=sys.stderr)
        return False
    while os.path.exists(request):
        time.sleep(0.005)
    return not os.path.exists(request + ".failed")
