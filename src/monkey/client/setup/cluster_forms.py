"""What `monkey provider add` needs for Slurm and Kubernetes, beyond keys that are plain text."""

import os
from collections.abc import Sequence
from typing import Any

from monkey.spec.yaml.document import load_document

_REGISTRY = "Where to push images built from a Dockerfile, such as ghcr.io/team."
_PLATFORM = "What to build those images for.  [default: linux/amd64]"

SLURM_HELP = {
    "host": "The login node.  [default: this machine has sbatch]",
    "partition": "[default: the cluster's]",
    "time": "Of one allocation, such as 4h. A job that needs longer resumes in the next.",
    "sbatch": "Any other option, as account=lab or exclusive; may be repeated.",
    "slurm_cluster": "For Slurm's --clusters, where one login node serves several.",
    "path": "Monkey's folder, on a file system that the nodes share.  [default: ~/.monkey-site]",
    "python": "A Python 3.8 or newer on the login and compute nodes.  [default: python3]",
    "build_on": "login or compute: where environments are built.  [default: login]",
    "poll": "The time between two calls of squeue.  [default: 30s]",
    "lost_after": "How long Slurm may fail to list a job before it is started again.  [default: 2m]",
    "registry": _REGISTRY,
    "platform": _PLATFORM,
}
KUBERNETES_HELP = {
    "kubeconfig": "[default: $KUBECONFIG, or ~/.kube/config]",
    "context": "[default: the current one]",
    "gke": "In place of a kubeconfig: a GKE cluster, as NAME or PROJECT/LOCATION/NAME.",
    "credentials": "With --gke, a service account's .json.  [default: a gcp provider's, or Google's usual ones]",
    "endpoint": "With --gke, in place of Google's own API.",
    "namespace": "[default: the context's]",
    "image": "For jobs that name none; it needs Python 3.8 or newer.  [default: python:3.12]",
    "volume": "A claim that pods on any node can share.",
    "nfs": "SERVER:/PATH, from which to make such a claim.",
    "path": "Your folder on the volume.  [default: monkey-USER]",
    "python": "The Python in the image.  [default: python3]",
    "pod_template": "A YAML file with `metadata` and `spec` to merge into each pod.",
    "gateway_template": "The same, for the pod that reaches the volume.",
    "poll": "The longest time between two listings of Jobs.  [default: 15s]",
    "gpu_resource": "[default: nvidia.com/gpu]",
    "idle_timeout": "How long the pod that reaches the volume waits for another job.  [default: 1m]",
    "registry": _REGISTRY,
    "platform": _PLATFORM,
}


def sbatch_options(given: Sequence[str]) -> dict[str, Any]:
    pairs = (each.lstrip("-").partition("=") for each in given)
    return {name: value if equals else True for name, equals, value in pairs}


def pod_template(path: str) -> Any:
    return load_document(os.path.expanduser(path)).plain()
