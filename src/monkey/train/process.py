"""What every actor of a run can do, even while it is at work: tell what it uses, and die."""

import os
import signal
import time
from dataclasses import dataclass

import psutil
import ray
import torch

ASIDE = "aside"  # a thread of its own in each actor


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    memory_bytes: int
    zookeeper_reads: int = 0
    zookeeper_writes: int = 0


def own_usage(zookeeper_reads: int = 0, zookeeper_writes: int = 0) -> Usage:
    memory = psutil.Process().memory_full_info()
    share = getattr(memory, "pss", memory.uss)  # not RSS, which counts PyTorch and the object store in every process
    return Usage(time.process_time(), share, zookeeper_reads, zookeeper_writes)


class Process:
    def __init__(self, threads: int) -> None:
        torch.set_num_threads(threads)

    def ready(self) -> None:
        """Returns once the constructor has."""

    @ray.method(concurrency_group=ASIDE)
    def usage(self) -> Usage:
        return own_usage()

    @ray.method(concurrency_group=ASIDE)
    def die(self) -> None:
        """Unlike `ray.kill`, this tells nobody, so the run finds out as it would of a crash."""
        os.kill(os.getpid(), signal.SIGKILL)
