"""What `monkey provider add kubernetes` and the commands for GKE clusters ask the core to do."""

from dataclasses import dataclass

from monkey.common.errors import MonkeyError, UsageError
from monkey.providers.contract import Action, Context, Draft
from monkey.providers.errors import Trouble
from monkey.providers.kubernetes.extras import open_gke, require_client
from monkey.providers.transport.connection import in_thread
from monkey.spec.providers.gke import Layout


@dataclass
class _Wanted:
    project: str | None = None
    zone: str | None = None
    layout: Layout | None = None  # None: the cluster is only being joined


def _wanted(draft: Draft) -> _Wanted:
    from pydantic import TypeAdapter, ValidationError  # the core takes its first jobs before it has loaded this

    if "gke" not in draft.spec.options:
        raise UsageError(f"{draft.spec.name} names no GKE cluster. Give it the key `gke`.")
    try:
        return TypeAdapter(_Wanted).validate_python(draft.arguments)
    except ValidationError as error:
        raise UsageError(f"That is no layout of a GKE cluster: {error}") from None


async def _set_up(draft: Draft, context: Context) -> dict[str, str]:
    """Makes the volume that `nfs` asks for. Returns the settings that were left to defaults."""
    require_client()
    from monkey.providers.kubernetes import api, volume

    options = draft.spec.options
    cluster = api.Cluster(context.home, options)
    try:
        login = await cluster.log_in()
        settled = ({} if "gke" in options else {"context": login.context}) | {"namespace": login.namespace}
        if "nfs" in options:
            settled["volume"] = await volume.make_claim(cluster, options["nfs"], options.get("volume"))
        return settled
    finally:
        await cluster.close()


async def _plan_cluster(draft: Draft, context: Context) -> object:
    """Where the cluster is or would be, and what making it would add. Changes nothing."""
    require_client()
    wanted = _wanted(draft)

    def work() -> object:
        gke = open_gke(context.home, draft.spec.options, draft.environ)
        settings = gke.settle(wanted.project, wanted.zone, to_make=bool(wanted.layout))
        adds = gke.quote(wanted.layout, context.core_id) if wanted.layout else []
        return {"settings": settings, "adds": adds, **gke.describe(context.core_id)}

    return await in_thread(work)


async def _create_cluster(draft: Draft, context: Context) -> None:
    """Returns when it is ready, which takes minutes."""
    layout, options = _wanted(draft).layout or Layout(), draft.spec.options
    await in_thread(lambda: open_gke(context.home, options, draft.environ).create(layout, context.core_id))


async def _delete_cluster(draft: Draft, context: Context) -> bool:
    _wanted(draft)
    return await in_thread(lambda: open_gke(context.home, draft.spec.options, draft.environ).delete(context.core_id))


async def _describe_cluster(draft: Draft, context: Context) -> object:
    """A row of `monkey list clusters`, or None if the provider is no GKE cluster."""
    if "gke" not in (options := draft.spec.options):
        return None
    try:
        found = await in_thread(lambda: open_gke(context.home, options).describe(context.core_id))
    except (MonkeyError, Trouble) as error:
        found = {"state": "unknown", "up": 0, "size": 0, "reason": str(error)}
    named = {"name": draft.spec.name, "type": "gke", "provider": draft.spec.name, "gke": options["gke"]}
    return {**named, **dict.fromkeys(("price", "cost", "creator", "reason")), **draft.arguments, **found}


ACTIONS: dict[str, Action] = {
    "set-up": _set_up,
    "plan-cluster": _plan_cluster,
    "create-cluster": _create_cluster,
    "delete-cluster": _delete_cluster,
    "describe-cluster": _describe_cluster,
}
