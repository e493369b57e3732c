"""All that clouds have in common: making and ending machines, budgets, and passing files through a bucket.

These names are for a cloud's author, who registers a `Cloud` under the entry-point group `monkey.clouds`.
"""

from monkey.providers.cloud.backend import (
    Account,
    Backend,
    Blueprint,
    Bucket,
    BucketReader,
    CloudError,
    Denied,
    Download,
    Instance,
    NoCapacity,
    NoLogin,
    Offer,
    OverQuota,
    Phase,
    Rejected,
    Stored,
    Unsure,
    Upload,
)
from monkey.providers.provisioning.login import Login
from monkey.spec.providers.clouds import Cloud
from monkey.spec.yaml.keys import Key
from monkey.spec.yaml.value import Value

__all__ = [
    "Account",
    "Backend",
    "Blueprint",
    "Bucket",
    "BucketReader",
    "Cloud",
    "CloudError",
    "Denied",
    "Download",
    "Instance",
    "Key",
    "Login",
    "NoCapacity",
    "NoLogin",
    "Offer",
    "OverQuota",
    "Phase",
    "Rejected",
    "Stored",
    "Unsure",
    "Upload",
    "Value",
]
