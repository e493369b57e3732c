"""A GPU type as the node labels that clusters use for it."""

import re

from monkey.providers.kubernetes.manifests import Object
from monkey.spec.job.config import is_gpu_of_type

# For a user who may not list nodes, and for a pool that has none just now.
_PRODUCTS = [
    *("Tesla-T4", "Tesla-V100-SXM2-16GB", "Tesla-V100-SXM2-32GB", "Tesla-V100-PCIE-16GB", "Tesla-V100-PCIE-32GB"),
    *("NVIDIA-A100-SXM4-40GB", "NVIDIA-A100-SXM4-80GB", "NVIDIA-A100-PCIE-40GB", "NVIDIA-A100-80GB-PCIe"),
    *("NVIDIA-H100-80GB-HBM3", "NVIDIA-H100-PCIe", "NVIDIA-H100-NVL", "NVIDIA-H200", "NVIDIA-B200"),
    *("NVIDIA-A10", "NVIDIA-A10G", "NVIDIA-A40", "NVIDIA-L4", "NVIDIA-L40", "NVIDIA-L40S", "NVIDIA-RTX-A6000"),
]
_ON_GKE = [
    *("nvidia-tesla-t4", "nvidia-tesla-v100", "nvidia-tesla-p100", "nvidia-tesla-a100", "nvidia-a100-80gb"),
    *("nvidia-l4", "nvidia-h100-80gb", "nvidia-h100-mega-80gb", "nvidia-h200-141gb", "nvidia-b200"),
]
_LABELS = {
    "nvidia.com/gpu.product": _PRODUCTS,
    "cloud.google.com/gke-accelerator": _ON_GKE,
    "karpenter.k8s.aws/instance-gpu-name": [],
}


def expressions(gpu_type: str | None, nodes: list[dict[str, str]]) -> list[Object]:
    """Any one of these picks a node of that type. `nodes` are the labels of those that are known."""
    if not gpu_type:
        return []
    typed = re.sub(r"[^A-Za-z\d._]+", "-", gpu_type)[:63].strip("-._")
    found = []
    for label, usual in _LABELS.items():
        names = {*usual, *(node[label] for node in nodes if label in node)}
        values = sorted({typed, *(name for name in names if is_gpu_of_type(name, gpu_type))})
        found.append({"key": label, "operator": "In", "values": values})
    return found
