"""Monkey runs your command where there is room, exactly as it was on disk, and brings the results home.

The names in `__all__` are the public API. They are imported on first use, since every command starts here.
"""

__version__ = "0.1.0"

_HOMES = {
    "Job": "monkey.client.api.job",
    "MonkeyError": "monkey.common.errors",
    "UsageError": "monkey.common.errors",
    "checkpoint": "monkey.agent.injob.monkey_in_job",
    "init": "monkey.agent.injob.monkey_in_job",
    "jobs": "monkey.client.api.job",
    "log": "monkey.agent.injob.monkey_in_job",
    "run": "monkey.client.api.job",
    "Sweep": "monkey.client.api.sweep",
    "sweep": "monkey.client.api.sweep",
    "table": "monkey.client.api.table",
}
__all__ = ["Job", "MonkeyError", "Sweep", "UsageError", "checkpoint", "init", "jobs", "log", "run", "sweep", "table"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from monkey.agent.injob.monkey_in_job import checkpoint, init, log
    from monkey.client.api.job import Job, jobs, run
    from monkey.client.api.sweep import Sweep, sweep
    from monkey.client.api.table import table
    from monkey.common.errors import MonkeyError, UsageError
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'monkey' has no attribute {name!r}")
        from importlib import import_module

        value = globals()[name] = getattr(import_module(_HOMES[name]), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
