"""The flags that hold Slurm settings for one run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from monkey.client.submit.flags import parsed, words
from monkey.common.errors import UsageError
from monkey.spec.job import slurm

if TYPE_CHECKING:
    from monkey.client.submit.options import Options


def sbatch_of(options: "Options") -> slurm.Sbatch:
    """--sbatch, --partition and --time, as options of sbatch."""
    pairs: list[tuple[str, str | bool]]
    if isinstance(options.sbatch, Mapping):
        pairs = [(name, value if isinstance(value, bool) else str(value)) for name, value in options.sbatch.items()]
    else:
        typed = (each.partition("=") for each in words(options.sbatch))
        pairs = [
            (name, {"true": True, "false": False}.get(value, value) if is_set else True)
            for name, is_set, value in typed
        ]
    found = parsed("--sbatch", lambda _: slurm.checked_options(pairs), "")
    if options.partition is not None:
        if not (options.partition.strip() and options.partition.isprintable()):
            raise UsageError("--partition: give a name that `sinfo` lists.")
        found["partition"] = options.partition
    if options.time is not None:
        limit = parsed("--time", slurm.parse_limit, options.time) if isinstance(options.time, str) else options.time
        if not 0 < limit < 10**9:
            raise UsageError("--time: give the limit of one allocation, like 4h or 1-12:00:00.")
        found["time"] = slurm.minutes(limit)
    return found
