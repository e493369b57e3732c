"""What a client needs to work on machines itself: the way to each, and their health."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import Any

from fastapi import APIRouter, Response

from monkey.common.errors import Forbidden, MonkeyError, UsageError
from monkey.core.api.common import Calling, Given, answer, for_everyone
from monkey.core.jobs.model import FINAL, Job
from monkey.core.launches.registry import Registry
from monkey.core.store.errors import NotFound
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Provider
from monkey.providers.transport import bundle
from monkey.providers.transport.openssh import OpenSsh
from monkey.spec.job.cloud import HEAD
from monkey.spec.yaml.value import suggest

router = APIRouter(prefix="/v1")


@dataclass
class Choice:
    providers: list[str] = field(default_factory=list)  # with no instances either: the default provider
    instances: list[str] = field(default_factory=list)  # HOST or PROVIDER/HOST; a provider or cluster stands for all


@router.post("/routes")
async def routes(registry: Given[Registry], body: Choice) -> Response:
    """Answers without asking the machines, so that one that is down delays nothing."""
    return answer([_route(registry, *place) for place in _choose(registry, body)])


@router.get("/route")
@for_everyone
async def route(store: Given[JobStore], registry: Given[Registry], caller: Calling, to: str) -> Response:
    """The way to the instance with that name, or else the `job` that it names."""
    names = _names(registry)
    is_full_name = "/" in to and to.partition("/")[0] in names
    running = [] if is_full_name else _running_under(store, to)
    if running and to in names and caller.admin:
        raise UsageError(
            f"{to!r} could mean a machine or the job {' or '.join(running)}, so nothing was done. Give the job's id, "
            "or the machine as PROVIDER/HOST or CLUSTER/ROLE."
        )
    if (to in names or "/" in to) and not running:
        if not caller.admin:
            raise Forbidden(f"Only an admin of this core can open a shell on {to}. Name a running job of yours.")
        return answer(_route(registry, *place_named(registry, to)))
    try:
        return answer({"job": store.resolve(to)})
    except NotFound:
        raise UsageError(f"There is no job or instance {to!r}. See `monkey list jobs` or `list instances`.") from None


def place_named(registry: Registry, to: str) -> tuple[str, str]:
    """The provider and the instance. A cluster stands for its head."""
    places = _choose(registry, Choice(instances=[f"{to}/{HEAD}" if to in _clusters(registry) else to]))
    if len(places) > 1:
        raise UsageError(f"{to} has several machines; name one of {', '.join(name for _, name in places)}.")
    return places[0]


def _running_under(store: JobStore, word: str) -> list[str]:
    """The jobs with that name or those letters that may be entered."""
    live = (job.id for job in store.active.values() if job.live)
    return [each for each in live if word in (each[-3:], store.details(each).name)]


@router.post("/checks")
async def checks(registry: Given[Registry], body: Choice) -> Response:
    async def check(name: str, instance: str) -> object:
        findings = await registry.get(name).examine(instance)
        sound = all(each.ok for each in findings)
        return {"name": instance, "provider": name, "ok": sound, "checks": list(map(vars, findings))}

    clouds = [name for name in registry.provisioners() if name in body.providers]
    others = replace(body, providers=[name for name in body.providers if name not in clouds])
    places = _choose(registry, others) if others.providers or not clouds else []
    places += [(name, name) for name in clouds]
    return answer(await asyncio.gather(*(check(*place) for place in places)))


@router.get("/dependants")
async def dependants(store: Given[JobStore], provider: str) -> Response:
    """The unfinished jobs that are on a provider, or can go nowhere else."""

    def depends(job: Job) -> bool:
        names = {job.live.allocation.provider} if job.live else {name for name, _ in job.needs.places}
        return job.state not in FINAL and names == {provider}

    return answer([job.id for job in store.active.values() if depends(job)])


def _providers(registry: Registry) -> dict[str, Provider]:
    registry.reload()
    if registry.error and not registry.current:
        raise UsageError(registry.error)
    return registry.current


def _names(registry: Registry) -> list[str]:
    known = _providers(registry)
    return [
        *(machine.name for provider in known.values() for machine in provider.machines()),
        *known,
        *_clusters(registry),
    ]


def _clusters(registry: Registry) -> dict[str, list[tuple[str, str]]]:
    """The machines of each CLUSTER and CLUSTER/ROLE."""
    found: dict[str, list[tuple[str, str]]] = {}
    for provider, provisioner in registry.provisioners().items():
        for name, cluster in (market := provisioner.market()).clusters.items():
            members = market.members(name)
            found[name] = [(provider, each.name) for each in members]
            for role in cluster.roles:
                own = (each for each in members if each.member and each.member.role == role.name)
                found[f"{name}/{role.name}"] = [(provider, each.name) for each in own]
    return found


def _choose(registry: Registry, choice: Choice) -> list[tuple[str, str]]:
    known = _providers(registry)
    for name in choice.providers:
        if name not in known:
            raise UsageError(f"There is no provider {name!r}; {suggest(name, known)}")
    names = choice.providers or list(known)[: None if choice.instances else 1]
    places = [(name, machine.name) for name in dict.fromkeys(names) for machine in known[name].machines()]
    clusters = _clusters(registry)
    for wanted in choice.instances:
        if clusters.get(wanted) == []:
            raise MonkeyError(
                f"{wanted} has no machine now. `monkey create cluster {wanted.split('/')[0]}` makes them."
            )
    if not places:
        raise UsageError(f"{', '.join(names)} has no machines. Choose another provider.")
    chosen = []
    for wanted in choice.instances:
        found = [place for place in places if wanted in (place[1], "/".join(place))][:1]
        if not (found := found or clusters.get(wanted) or [place for place in places if place[0] == wanted]):
            raise UsageError(f"There is no instance {wanted!r}; {suggest(wanted, [name for _, name in places])}")
        chosen += found
    return list(dict.fromkeys(chosen)) or places


def ssh_to(registry: Registry, provider: str, instance: str) -> OpenSsh | None:
    """None if it is this machine."""
    transport = registry.get(provider).site(instance).transport
    if not (transport.ssh or transport.is_here):
        raise UsageError(f"{provider} gives no shell on its machines. Run the command as a job.")
    return transport.ssh


def _route(registry: Registry, provider: str, instance: str) -> dict[str, Any]:
    link, ssh = registry.get(provider).site(instance), ssh_to(registry, provider, instance)
    return {
        "name": instance,
        "provider": provider,
        "trouble": link.trouble,
        "refused": link.refused,
        "python": bundle.interpreter(link.transport.python),
        "ssh": ssh
        and {
            "command": ssh.command(),
            "terminal": ssh.terminal(),
            "socket": ssh.master_socket,
            "open": ssh.master(),
            "ping": ssh.tell_master("check"),
            "close": ssh.tell_master("exit"),
        },
    }
