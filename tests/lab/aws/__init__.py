"""A stand-in for AWS: moto behind a layer that makes it stricter, MinIO, and real lab machines."""

from tests.lab.aws.lab import AwsLab

__all__ = ["AwsLab"]
