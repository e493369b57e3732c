"""Cgroups for the container engines, the only servers that need any."""

from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")


def version() -> int:
    return 2 if (_ROOT / "cgroup.controllers").exists() else 1


def create(name: str, ledger: Path) -> list[Path]:
    """Make a cgroup in every hierarchy, noting each in `ledger` first so that the box's keeper removes it."""
    cgroups = [parent / name for parent in _parents()]
    with ledger.open("a") as file:
        file.writelines(f"{cgroup}\n" for cgroup in cgroups)
    for cgroup in cgroups:
        cgroup.mkdir()
        if version() == 1 and (cgroup / "cpuset.cpus").exists():  # starts empty, and then takes no process
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (cgroup / setting).write_text((cgroup.parent / setting).read_text())
    return cgroups


def _parents() -> list[Path]:
    if version() == 2:
        return [_ROOT]  # our own cgroup holds processes, so it can't hand controllers down
    # Below our own, so that its limits cover the containers too.
    rows = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = (_ROOT / (controllers.removeprefix("name=") or "unified") / path[1:] for _, controllers, path in rows)
    return [path for path in own if path.exists()]
