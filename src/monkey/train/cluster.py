"""The Ray to run on: the caller's, the job's, or one of the run's own."""

import contextlib
import logging
import os
import secrets
import sys
from collections.abc import Iterator
from typing import Any

from monkey import MonkeyError
from monkey.train.scratch import scratch


@contextlib.contextmanager
def ray_cluster() -> Iterator[None]:
    address = os.environ.get("RAY_ADDRESS")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if not address and "ray" not in sys.modules:  # it reads these as it is imported
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system: the loopback address only
        os.environ.setdefault("RAY_AUTH_MODE", "token")
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray

    if ray.is_initialized():
        yield
        return
    with contextlib.ExitStack() as stack:
        options = {"address": address} if address else _private(stack)
        stack.callback(ray.shutdown)
        try:
            ray.init(logging_level=logging.ERROR, **options)
        except ConnectionError as error:
            advice = "Unset RAY_ADDRESS to have a private one started." if address else "Try again."
            raise MonkeyError(f"Cannot reach Ray at {options['address']}: {error} {advice}") from None
        yield


def _private(stack: contextlib.ExitStack) -> dict[str, Any]:
    """Ray's own processes end when the one that started them does."""
    folder = stack.enter_context(scratch(parent="/tmp")).folder  # its sockets need a short path
    return {
        "address": "local",
        "num_cpus": 0,  # or it would start an idle process for each
        "include_dashboard": False,
        "_temp_dir": str(folder),
        "_system_config": {
            "worker_niceness": 0,  # at Ray's 15, anything else on the machine starves the training
            "worker_register_timeout_seconds": 600,
        },
    }
