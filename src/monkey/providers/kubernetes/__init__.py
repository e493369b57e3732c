"""Any Kubernetes cluster that a kubeconfig reaches."""

import importlib.util

from monkey._errors import UsageError
from monkey.providers.contract import Context, Provider
from monkey.spec.provider import ProviderSpec


def require_client() -> None:
    if not all(map(importlib.util.find_spec, ("aiohttp", "kubernetes"))):
        raise UsageError(
            "Kubernetes needs an extra: run `pip install 'monkey-runner[kubernetes]'`, then `monkey core stop`."
        )


def create(spec: ProviderSpec, context: Context) -> Provider:
    require_client()
    from monkey.providers.kubernetes.shared import SharedVolumeProvider
    from monkey.providers.kubernetes.solo import SoloPodProvider

    return (SharedVolumeProvider if "volume" in spec.options else SoloPodProvider)(spec, context)
