"""Any Kubernetes cluster that a kubeconfig reaches.

With a shared volume (`shared`), jobs resume and finish with the core away. With none (`solo`), each pod is a site of
its own, and what the core has not fetched is lost with the pod.
"""

from monkey.common.errors import UsageError
from monkey.providers.contract import Capabilities, Context, Provider
from monkey.providers.kubernetes.actions import ACTIONS
from monkey.providers.kubernetes.extras import require_client
from monkey.spec.providers.provider import ProviderSpec


class _Factory:
    """The entry point. It loads the Kubernetes client, which is slow and optional, only to make a provider."""

    actions = ACTIONS

    @staticmethod
    def capabilities(spec: ProviderSpec) -> Capabilities:
        options = spec.options
        return Capabilities(
            engine="kubernetes", site_per_launch="volume" not in options, builds_on_core="registry" in options
        )

    def __call__(self, spec: ProviderSpec, context: Context) -> Provider:
        require_client()
        from monkey.providers.kubernetes.shared import SharedVolumeProvider
        from monkey.providers.kubernetes.solo import SoloPodProvider

        if "nfs" in spec.options and "volume" not in spec.options:
            raise UsageError(
                f"{spec.name} has `nfs` and no claim yet. Run `monkey provider add kubernetes --name {spec.name}`."
            )
        return (SharedVolumeProvider if "volume" in spec.options else SoloPodProvider)(spec, context)


create = _Factory()
