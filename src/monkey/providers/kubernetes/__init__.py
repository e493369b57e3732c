"""Any Kubernetes cluster that a kubeconfig reaches."""

import importlib.util
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from monkey.common.errors import UsageError
from monkey.common.home import Home
from monkey.providers.contract import Capabilities, Context, Provider
from monkey.spec.providers.provider import ProviderSpec

if TYPE_CHECKING:
    from monkey.providers.cloud.gcp.gke import Gke


def require_client() -> None:
    if not all(map(importlib.util.find_spec, ("aiohttp", "kubernetes"))):
        raise UsageError(
            "Kubernetes needs an extra: run `pip install 'monkey-runner[kubernetes]'`, then `monkey core stop`."
        )


def open_gke(home: Home, settings: Mapping[str, Any], environ: Mapping[str, str] = {}) -> "Gke":
    """Blocks."""
    from monkey.providers.cloud.gcp.gke import Gke

    key = {"credentials": home.locate(settings["credentials"])} if "credentials" in settings else {}
    return Gke({**settings, **key}, environ)


class _Factory:
    """The entry point. It loads the Kubernetes client, which is slow and optional, only to make a provider."""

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


async def set_up(spec: ProviderSpec, home: Home) -> dict[str, str]:
    """Makes the volume that `nfs` asks for. Returns the settings that were left to defaults."""
    require_client()
    from monkey.providers.kubernetes import api, volume

    cluster = api.Cluster(home, spec.options)
    try:
        login = await cluster.log_in()
        settled = ({} if "gke" in spec.options else {"context": login.context}) | {"namespace": login.namespace}
        if "nfs" in spec.options:
            settled["volume"] = await volume.make_claim(cluster, spec.options["nfs"], spec.options.get("volume"))
        return settled
    finally:
        await cluster.close()
