"""What `monkey provider add` needs for Slurm and Kubernetes, beyond keys that are plain text."""

import os
from collections.abc import Sequence
from typing import Any

from monkey.spec.yaml.document import load_document


def sbatch_options(given: Sequence[str]) -> dict[str, str | bool]:
    pairs = (each.lstrip("-").partition("=") for each in given)
    return {name: value if equals else True for name, equals, value in pairs}


def pod_template(path: str) -> Any:
    return load_document(os.path.expanduser(path)).plain()
