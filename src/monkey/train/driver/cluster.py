"""The Ray to run on: the caller's, the job's, or one of the run's own."""

import contextlib
import logging
import os
import secrets
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from monkey import MonkeyError
from monkey.train.driver.scratch import scratch

_STARTS = 3  # a raylet gives its agent a fixed 15 s, too few on a busy machine or with cold files
_OPEN = (
    "Ray was imported before `fit`, so the one that it starts has Ray's defaults and listens on the network. "
    "Remove that import to keep it to this machine, or call `ray.init` yourself."
)


@contextlib.contextmanager
def ray_cluster() -> Iterator[None]:
    address = os.environ.get("RAY_ADDRESS")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if not address and "ray" not in sys.modules:  # it reads these as it is imported
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system: the loopback address only
        os.environ.setdefault("RAY_AUTH_MODE", "token")
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    is_closed = os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") == "0"
    import ray

    if ray.is_initialized():
        yield
        return
    with contextlib.ExitStack() as stack:
        if address:
            try:
                ray.init(address, logging_level=logging.ERROR)
            except ConnectionError as error:
                advice = "Unset RAY_ADDRESS to have a private one started."
                raise MonkeyError(f"Cannot reach Ray at {address}: {error} {advice}") from None
        else:
            if not is_closed:
                warnings.warn(_OPEN, stacklevel=1)
            with _import_path_exported():
                _start_private(stack.enter_context(scratch(parent="/tmp")).folder)  # its sockets need a short path
        stack.callback(ray.shutdown)
        yield


@contextlib.contextmanager
def _import_path_exported() -> Iterator[None]:
    """Ray hands its workers the script's folder, but not what the script has added to `sys.path`."""
    before = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    try:
        yield
    finally:
        os.environ.pop("PYTHONPATH") if before is None else os.environ.update(PYTHONPATH=before)


def _start_private(folder: Path, tries: int = _STARTS) -> None:
    """Ray's own processes end when the one that started them does."""
    import ray

    try:
        ray.init(
            "local",
            num_cpus=0,  # or it would start an idle process for each
            include_dashboard=False,
            logging_level=logging.ERROR,
            _temp_dir=str(folder),
            _system_config={
                "worker_niceness": 0,  # at Ray's 15, anything else on the machine starves the training
                "worker_register_timeout_seconds": 600,
            },
        )
    except Exception as error:  # Ray raises nothing narrower
        ray.shutdown()
        if tries == 1:
            raise MonkeyError(f"Ray did not start in {_STARTS} tries: {error}") from error
        _start_private(folder, tries - 1)
