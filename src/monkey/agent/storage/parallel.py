"""Spread file work over threads: hashing, copying and syncing all release the interpreter."""

from __future__ import annotations

import os
from typing import Callable, Sequence, TypeVar

Item = TypeVar("Item")

_WORTH_THREADS = 4 << 20


def for_each(work: Callable[[Item], object], items: Sequence[Item], total_bytes: int) -> None:
    """Do `work` on every item. The first error, or an interruption, stops the rest."""
    if len(items) < 2 or total_bytes < _WORTH_THREADS:
        for item in items:
            work(item)
        return
    from concurrent.futures import ThreadPoolExecutor

    remaining = iter(items)
    stopped = False

    def drain() -> None:
        nonlocal stopped
        try:
            for item in remaining:
                if stopped:
                    return
                work(item)
        except BaseException:
            stopped = True
            raise

    threads = min(8, (os.cpu_count() or 1) + 1)
    with ThreadPoolExecutor(threads) as pool:
        try:
            for future in [pool.submit(drain) for _ in range(threads)]:
                future.result()
        finally:
            stopped = True
