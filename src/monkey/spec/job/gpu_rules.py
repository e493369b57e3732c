"""How a job's GPUs are chosen, apart from their count and type."""

from typing import Literal

from monkey.common.frozen import frozen

VISIBLE = "CUDA_VISIBLE_DEVICES"
ALL = 0  # as a count: as many as the job may use on one machine


@frozen()
class GpuRules:
    # What a job that names no `gpus` gets where one costs nothing. `undecided` makes a dry run say what is on offer.
    default: Literal["none", "one", "undecided"] = "none"
    count: int = 1  # what that one becomes for a command that names more, as far as a machine has them
    shell_bound: str | None = None  # the submitting shell's CUDA_VISIBLE_DEVICES, which holds on its machine only
    env_bound: str | None = None  # the job's own, which holds anywhere
    use_busy: bool = False  # also those that other processes hold

    def bound(self, *, is_home: bool) -> str | None:
        """The value of CUDA_VISIBLE_DEVICES that limits the choice on a machine."""
        if self.env_bound is not None:
            return None if "{" in self.env_bound else self.env_bound  # each trial fills in its own
        return self.shell_bound if is_home else None


def visible_devices(bound: str) -> list[int | str]:
    """Indices and beginnings of UUIDs. As in CUDA, the list ends at an entry that is neither, such as -1."""
    devices: list[int | str] = []
    for entry in map(str.strip, bound.split(",")):
        if not ((entry.isdecimal() and len(entry) < 10) or (entry.startswith(("GPU-", "MIG-")) and entry[4:])):
            break
        devices.append(int(entry) if entry.isdigit() else entry)
    return list(dict.fromkeys(devices))
