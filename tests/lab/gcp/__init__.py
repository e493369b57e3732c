"""A stand-in for Google Cloud. See the lab's README.md."""

from tests.lab.gcp.accounts import COMPUTE_AND_STORAGE, OWNER
from tests.lab.gcp.lab import GcpLab
from tests.lab.gcp.project import PROJECT

__all__ = ["COMPUTE_AND_STORAGE", "OWNER", "PROJECT", "GcpLab"]
