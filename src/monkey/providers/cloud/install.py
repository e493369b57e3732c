"""What a new machine makes sure of before it takes a job."""

from collections.abc import Sequence


def script(names: Sequence[str]) -> str:
    """POSIX sh, run as root. The last line that it prints is the reason if it fails."""
    return "echo 'this version of Monkey installs nothing'; exit 1" if names else "true"
