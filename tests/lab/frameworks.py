"""Real PyTorch, Ray and trainers for machines, which are far too large to install on each."""

from tests.lab.machine import Machine
from tests.lab.paths import CACHE

_INSIDE = "/opt/frameworks"


def give_frameworks(machine: Machine) -> None:
    """Its `python3` then imports them, and it has `torchrun`. One that is on is rebooted."""
    machine.mount(CACHE / "frameworks", _INSIDE, readonly=True)
    machine.write("/usr/lib/python3/dist-packages/frameworks.pth", f"{_INSIDE}\n")
    machine.write("/usr/local/bin/torchrun", '#!/bin/sh\nexec python3 -m torch.distributed.run "$@"\n')
    machine.path("/usr/local/bin/torchrun").chmod(0o755)
    if machine.is_on:
        machine.boot()
