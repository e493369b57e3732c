"""An order as sbatch's options and batch script. Nothing of the job's own is in either: the runner reads the order."""

import math
import re
import shlex
from typing import Any

from monkey.agent.engines.allocation import entry_point, lead
from monkey.agent.order import Order
from monkey.providers import bundle

_LONG = 20 * 60
# Slurm refuses one of ours beside any of these.
_RIVALS = {
    "mem": ("mem-per-cpu", "mem-per-gpu"),
    "cpus-per-task": ("cpus-per-gpu",),
    "gres": ("gpus", "gpus-per-node", "gpus-per-task"),
    "requeue": ("no-requeue",),
}


def options(order: Order, settings: dict[str, Any]) -> list[str]:
    """job.yml's settings win over the provider's, and either's `sbatch` over what Monkey would ask for."""
    request = {**settings, **order.request}
    members = request.get("members") or [{"cpus": order.cpus, "memory": order.memory, **request}]
    cpus, memory, gpus = (max(each.get(key, 0) for each in members) for key in ("cpus", "memory", "gpus"))
    limit, gpu_type = request.get("time"), next(filter(None, (each.get("gpu_type") for each in members)), None)
    ours = {
        "partition": request.get("partition"),
        "time": limit and math.ceil(limit / 60),
        "nodes": len(members),
        "ntasks": len(members),
        "cpus-per-task": math.ceil(cpus),
        "mem": memory and f"{math.ceil(memory / 2**20)}M",
        "gres": gpus and ":".join(filter(None, ["gpu", gpu_type, str(gpus)])),
        "requeue": True,
        "open-mode": "append",
        # The runner keeps time itself, as this may come a minute early. Some sites send it before a preemption too.
        "signal": limit and limit >= _LONG and f"B:USR1@{lead(limit, order.grace):.0f}",
    }
    theirs = {**settings.get("sbatch", {}), **order.request.get("sbatch", {})}
    if gpus and "gres" in theirs and "gpu" not in str(theirs["gres"]):
        theirs["gres"] = f"{ours['gres']},{theirs['gres']}"
    kept = {name: value for name, value in ours.items() if not any(map(theirs.get, _RIVALS.get(name, ())))}
    return [
        f"--{name}" if value is True else f"--{name}={value}" for name, value in {**kept, **theirs}.items() if value
    ]


def text(directives: list[str], python: str, site: str, batch: str) -> str:
    arguments = shlex.join([entry_point("main"), f"{site}/agents/{bundle.digest()}", site, batch])
    lines = ["#!/bin/sh", *(f"#SBATCH {_quoted(option)}" for option in directives)]
    return "\n".join([*lines, f"exec {bundle.interpreter(python)} -I -S -c {arguments}\n"])


def _quoted(option: str) -> str:
    """As sbatch reads a directive, which is not as a shell would."""
    name, equals, value = option.partition("=")
    plain = "".join(filter(str.isprintable, value))
    return (
        name
        + equals
        + ('"' + re.sub(r'(["\\])', r"\\\1", plain) + '"' if re.search(r"""[\s"'#\\]""", plain) else plain)
    )
