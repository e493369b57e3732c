"""An order as sbatch's options and batch script. Nothing of the job's own is in either: the runner reads the order."""

import math
import re
import shlex
from typing import Any

from monkey.agent.engines.allocation import lead
from monkey.agent.engines.batch import Batch
from monkey.agent.engines.programs import entry_point
from monkey.agent.site.order import Order
from monkey.providers.transport import bundle
from monkey.spec.job import slurm

_LONG = 20 * 60


def options(order: Order, settings: dict[str, Any]) -> list[str]:
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in _options(order, settings).items()]


def time_limit(order: Order, settings: dict[str, Any]) -> int | None:
    """In seconds, if anything but the partition sets one."""
    return slurm.slurm_seconds(str(_options(order, settings).get("time"))) or None


def _options(order: Order, settings: dict[str, Any]) -> slurm.Sbatch:
    """The run's own settings win over job.yml's, those over the provider's, and all over what Monkey would ask for."""
    request = {**settings, **order.request}
    layers = [settings.get("sbatch", {}), order.request.get("sbatch", {}), order.request.get("options", {})]
    ours = _of_the_job(order, request, slurm.merged(*layers))
    found = slurm.merged({name: value for name, value in ours.items() if value}, *layers)
    if (limit := slurm.slurm_seconds(str(found.get("time"))) or 0) >= _LONG:
        # The runner keeps time itself, as this may come a minute early. Some sites send it before a preemption too.
        found.setdefault("signal", f"B:USR1@{lead(limit, order):.0f}")
    return {name: value for name, value in found.items() if value}


def _of_the_job(order: Order, request: dict[str, Any], theirs: slurm.Sbatch) -> dict[str, Any]:
    """Only what was asked for, since each option turns off a default of the site's, such as its CPUs for each GPU."""
    members = request.get("members") or [{"cpus": order.cpus, "memory": order.memory, **request}]
    cpus, memory, gpus = (max(each.get(key, 0) for each in members) for key in ("cpus", "memory", "gpus"))
    limit, gpu_type = request.get("time"), next(filter(None, (each.get("gpu_type") for each in members)), None)
    lays_out_tasks = len(members) == 1 and any(name == "nodes" or name.startswith("ntasks-per") for name in theirs)
    return {
        "clusters": request.get("slurm_cluster"),
        "partition": request.get("partition"),
        "time": limit and slurm.minutes(limit),
        "nodes": not order.batch_script and str(len(members)),
        "ntasks": not (order.batch_script or lays_out_tasks) and str(len(members)),
        "cpus-per-task": (order.cpus_given or cpus != 1) and str(math.ceil(cpus)),
        "mem": memory and f"{math.ceil(memory / 2**20)}M",
        "gres": gpus and ":".join(filter(None, ["gpu", gpu_type, str(gpus)])),
        "requeue" if order.idle_timeout is None else "no-requeue": True,
        "open-mode": "append",
    }


def text(directives: list[str], python: str, site: str, batch: str) -> str:
    agent = f"{site}/agents/{bundle.digest()}"
    arguments = shlex.join([entry_point("allocation", "main"), agent, site, batch])
    lines = ["#!/bin/sh", *(f"#SBATCH {_quoted(option)}" for option in directives)]
    count = f"$(find {shlex.quote(agent)} -name '*.py' -o -name '*.zip' | wc -l)"
    marker = shlex.quote(Batch.purge_marker(site, batch))
    lines.append(f"[ {count} -ge {bundle.file_count()} ] || {{ : > {marker}; exit 1; }}")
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
