"""A volume and a claim for an NFS export."""

import hashlib

from monkey.common.errors import MonkeyError
from monkey.providers.kubernetes.api import Cluster, Refusal

# NFS enforces no size, but Kubernetes wants one. With no empty class, the cluster's default would be provisioned.
_SIZE = {"storage": "1Ti"}
_SHARED = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}


async def make_claim(cluster: Cluster, export: str, claim: str | None) -> str:
    """The claim's name. It is the same for all who name that export in a namespace, and making it again mends it."""
    namespace, (server, _, path) = (await cluster.log_in()).namespace, export.partition(":/")
    claim = claim or f"monkey-nfs-{hashlib.sha256(export.encode()).hexdigest()[:8]}"
    name, nfs = f"{namespace}-{claim}", {"server": server, "path": f"/{path}"}
    volume = {**_SHARED, "capacity": _SIZE, "nfs": nfs, "persistentVolumeReclaimPolicy": "Retain"}
    volume["claimRef"] = {"namespace": namespace, "name": claim}
    wanted = {**_SHARED, "resources": {"requests": _SIZE}, "volumeName": name}
    try:
        made = await cluster.create("persistentvolumes", {"metadata": {"name": name}, "spec": volume})
        if made["spec"].get("nfs") != nfs:
            raise MonkeyError(f"The volume {name} is there already, for another export. Choose another --volume.")
        if made["status"].get("phase") == "Released":  # its claim was deleted, and it takes no new one by itself
            forget = {"spec": {"claimRef": {"uid": None, "resourceVersion": None}}}
            await cluster.request("PATCH", f"persistentvolumes/{name}", forget)
        made = await cluster.create("persistentvolumeclaims", {"metadata": {"name": claim}, "spec": wanted})
    except Refusal as refusal:
        if refusal.status != 403:
            raise
        raise MonkeyError(
            f"You may not create volumes and claims in {namespace}. Have an administrator run this command once, "
            f"then use --volume {claim} in place of --nfs."
        ) from None
    if made["spec"].get("volumeName") != name:
        raise MonkeyError(f"The claim {claim} is there already, for another volume. Choose another --volume.")
    return claim
