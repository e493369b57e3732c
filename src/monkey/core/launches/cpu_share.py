"""Who shares a machine's CPUs with a launch, from which its runner sizes the job's thread pools. No I/O."""

import math

from monkey.core.jobs.model import Allocation, Job
from monkey.core.scheduler.usage import Usage, exactly
from monkey.providers.contract import Machine
from monkey.spec.sweeps.plan import Plan


def expected(
    job: Job, allocation: Allocation, machine: Machine, usage: Usage, plan: Plan | None, hosts: int
) -> dict[str, float]:
    """As `Order.sharing`. `hosts` is the number of machines that the trials of its sweep spread over."""
    use = usage.of(allocation.provider, allocation.instance)
    jobs, reserved = max(1, use.jobs), max(allocation.cpus, use.cpus)
    if plan and plan.space and job.trial:  # an adaptive sweep makes its trials one by one, so more are to come
        at_once = math.ceil(min(plan.max_parallel or plan.trials, plan.trials - job.trial + 1) / max(1, hosts))
        if allocation.gpus:
            at_once = min(at_once, len(machine.gpus) // len(allocation.gpus) * (1 // exactly(allocation.gpu_share)))
        more = max(0, at_once - jobs)
        jobs, reserved = jobs + more, reserved + more * allocation.cpus
    return {"cpus": machine.cpus, "jobs": jobs, "reserved": reserved}
