"""What a new machine makes sure of before it takes a job."""

import shlex
from collections.abc import Sequence
from importlib.resources import files

_NEEDS = {"nvidia-docker": ["docker"], "pytorch": ["pip"]}


def script(names: Sequence[str]) -> str:
    """POSIX sh, run as root. The last line that it prints is the reason if it fails."""
    wanted = dict.fromkeys(["python", *(each for name in names for each in (*_NEEDS.get(name, ()), name))])
    return f"set -- {shlex.join(wanted)}\n{files(__package__).joinpath('install.sh').read_text()}"
