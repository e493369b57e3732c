"""What every actor of a run can do, even while it is at work: tell what it uses, and die."""

import ctypes
import os
import platform
import signal
import time
from dataclasses import dataclass

import ray
import torch

# isort: split
import psutil  # after Ray, which brings its own

ASIDE = "aside"  # a thread of its own in each actor
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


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


def _keep_freed_memory() -> None:
    """Or glibc hands each step's tensors back to the kernel, and the next step faults them in again page by page."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_M_TRIM_THRESHOLD, 256 << 20), (_M_TOP_PAD, 64 << 20), (_M_MMAP_THRESHOLD, 32 << 20)):
            ctypes.CDLL(None).mallopt(option, size)


class Process:
    def __init__(self, threads: int) -> None:
        torch.set_num_threads(threads)
        _keep_freed_memory()

    def ready(self) -> None:
        """Returns once the constructor has."""

    @ray.method(concurrency_group=ASIDE)
    def usage(self) -> Usage:
        return own_usage()

    @ray.method(concurrency_group=ASIDE)
    def die(self) -> None:
        """Unlike `ray.kill`, this tells nobody, so the run finds out as it would of a crash."""
        os.kill(os.getpid(), signal.SIGKILL)
