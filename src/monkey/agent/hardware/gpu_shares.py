"""Jobs that each have a share of one GPU: the list of them, and how their frameworks are told to leave room."""

from __future__ import annotations

import contextlib
import os
from typing import Iterator, Mapping

from .. import files, processes
from ..site.layout import Site
from ..site.order import Order

_JAX_FRACTIONS = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")  # JAX refuses to be given both.
_JAX_TAKES = 0.75  # of a GPU's memory, unless it is told otherwise


class Sharers:
    """The launches of one site that share one GPU, which was free when the first of them came.

    While there are any, the processes on the GPU count as theirs. One whose runner has died is no longer listed.
    """

    def __init__(self, site: Site, uuid: str) -> None:
        self._path = f"{site.host_folder}/{os.path.basename(uuid)}.shares"

    def shares(self) -> dict[str, float]:
        """By launch."""
        return {launch: share for launch, (share, _) in self._entries().items()}

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """Hold this to `add` or `remove` one."""
        with files.locked(f"{self._path}.lock"):
            yield

    def add(self, launch: str, share: float) -> None:
        own = (share, processes.identity(os.getpid()))
        files.write_json(self._path, {**self._entries(), launch: own}, durable=False)

    def remove(self, launch: str) -> None:
        files.write_json(
            self._path, {key: each for key, each in self._entries().items() if key != launch}, durable=False
        )

    def leave(self, launch: str) -> None:
        with contextlib.suppress(OSError), self.changing():  # On a full disk it is listed until its runner exits.
            self.remove(launch)

    def _entries(self) -> dict[str, tuple[float, tuple[int, object]]]:
        listed = files.read_json(self._path) or {}
        return {launch: (share, runner) for launch, (share, runner) in listed.items() if processes.is_alive(runner)}


def variables(order: Order, inherited: Mapping[str, str]) -> dict[str, str]:
    """JAX and TensorFlow take most of a GPU's memory as they start, which would leave the other sharers none."""
    if order.gpu_share == 1:
        return {}
    told = {"MONKEY_GPU_SHARE": f"{order.gpu_share:.4g}", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    if order.needs_container:  # Its image may set the fraction, under either name.
        return {**told, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    name = next((each for each in _JAX_FRACTIONS if each in order.env or inherited.get(each)), _JAX_FRACTIONS[-1])
    try:
        of_a_whole = float(inherited.get(name, _JAX_TAKES))
    except ValueError:
        of_a_whole = _JAX_TAKES
    return {**told, name: f"{of_a_whole * order.gpu_share:.4g}"}
