"""Providers whose machines the core places jobs on, each reached through an agent of its own."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from monkey.agent.messages import GpuState
from monkey.agent.site.layout import Site
from monkey.agent.site.order import Cause, Order, Private
from monkey.common.units import format_duration
from monkey.providers.base import checkup, file_system
from monkey.providers.base.reports import read_report
from monkey.providers.base.silence import Silence
from monkey.providers.contract import Context, Finding, Gpu, Machine, Presence, Seen, Trouble, Unreachable
from monkey.providers.transport.connection import Transport
from monkey.providers.transport.link import Link
from monkey.providers.transport.sending import Sender
from monkey.providers.transport.timeouts import FIRST_CONTACT, wait_at_most
from monkey.spec.providers.provider import ProviderSpec

_GPU_POLL, _IDLE_GPU_POLL = 2.0, 30.0


@dataclass(frozen=True)
class Host:
    """A machine, and what providers.yml says it has in place of what is detected."""

    transport: Transport
    cpus: float | None = None
    memory: int | None = None
    gpus: int | list[int] | None = None


class MachineProvider:
    """A subclass says which hosts there are and how to get a shell on one; this does the rest."""

    def host_names(self) -> list[str]:
        raise NotImplementedError

    def host(self, name: str) -> Host:
        """Also asked for a host that has left the settings and still has a job or its results."""
        raise NotImplementedError

    def __init__(self, spec: ProviderSpec, context: Context) -> None:
        self.spec = spec
        self.context = context
        self.lost_after: float = spec.options.get("lost_after", 600)
        self._names = self.host_names()
        self._watches: dict[str, _Watch] = {}
        self._sender = Sender()
        self._logins = asyncio.Semaphore(checkup.LOGINS_AT_ONCE)
        for name in self._names:
            self._watch(name)

    def machines(self) -> list[Machine]:
        return [self._watches[name].machine for name in self._names]

    def site(self, instance: str) -> Link:
        return self._watch(instance).link

    def plan(self, instance: str, order: Order) -> str:
        site = self.site(instance)
        return f"A runner on {instance} would start it in a new folder under {site.facts.get('site', 'its site')}/work."

    async def start(self, instance: str, order: Order, private: Private, say: Callable[[str], None]) -> Seen:
        link = self.site(instance)
        self._watch(instance).note_launches([order.launch])
        while "report" not in (answer := await link.start(order, private)):
            await self._sender.supply(link, order, answer, say)
        seen = read_report(answer["report"], link.site)
        await self._watch(instance).learn_from([seen])
        return seen

    async def stop(self, instance: str, launch: str, *, hard: bool) -> None:
        await self.site(instance).stop(launch, hard=hard)

    async def release(self, instance: str, launch: str, *, keep_logs: bool) -> None:
        link = self.site(instance)
        await link.release(launch, keep_logs=keep_logs or link.is_home)

    async def examine(self, instance: str) -> list[Finding]:
        found = await checkup.examine(self.site(instance), self._watch(instance).machine, self._logins)
        return await file_system.with_trial(found, self.site(instance), map(self.site, self._names))

    async def observe(self, instance: str, launches: list[str]) -> dict[str, Seen]:
        watch = self._watch(instance)
        watch.note_launches(launches)
        if not watch.link.connected_at:
            await wait_at_most(FIRST_CONTACT, watch.link.tried)
        try:
            reports = await watch.link.observe(launches)
        except Trouble as error:
            seen = Seen(Presence.UNKNOWN, str(error))
            if isinstance(error, Unreachable) and self._is_lost(watch):
                reason = f"{instance} was lost: no answer for {format_duration(self.lost_after)}"
                seen = Seen(Presence.LOST, reason, heard_at=watch.heard_at)
            return dict.fromkeys(launches, seen)
        found = {name: read_report(reports[name], watch.link.site) for name in launches}
        await watch.learn_from(found.values())
        return found

    def _is_lost(self, watch: "_Watch") -> bool:
        return watch.silence.seconds >= self.lost_after and not watch.link.refused

    async def refresh(self, *, log_in: bool = False) -> None:
        tasks = [asyncio.create_task(self._watches[name].refresh(log_in)) for name in self._names]
        if tasks:
            await asyncio.wait(tasks, timeout=25 if log_in else FIRST_CONTACT)
        for task in tasks:
            task.cancel()

    async def close(self) -> None:
        await asyncio.gather(*(watch.close() for watch in self._watches.values()))

    def _watch(self, name: str) -> "_Watch":
        if name not in self._watches:
            self._watches[name] = _Watch(name, self.host(name), self)
        return self._watches[name]

    def _witnesses(self) -> list[tuple[float, float]]:
        links = [watch.link for watch in self._watches.values()]
        return [(link.connected_at, link.heard_at) for link in links if not link.trouble]


class _Watch:
    """Keeps one host's `Machine` current."""

    def __init__(self, name: str, host: Host, provider: MachineProvider) -> None:
        self.host = host
        self.provider = provider
        self.context = provider.context
        self.silence = Silence()
        self.heard_at: float | None = None
        self.link = Link(
            name,
            host.transport,
            Site(self.context.home.site),
            pace=min(5.0, max(0.25, provider.lost_after / 8)),
            fetch_limit=provider.spec.fetch_limit,
            on_news=self.context.on_news,
            on_change=self._on_change,
        )
        # It is `is_dialling` until its first dial has ended either way, which may be long after `connecting` is over.
        facts = {"is_dialling": True}
        self.machine = Machine(name, known=False, trouble=self.link.trouble, connecting=True, facts=facts)
        self._found: tuple[Gpu, ...] | None = None
        self._gpu_trouble: str | None = None
        self._surveyed_at = 0.0
        self._launches: dict[str, float] = {}
        self._pruned_at = 0.0
        self._timeout = asyncio.get_running_loop().call_later(FIRST_CONTACT, self._stop_waiting)
        self._surveys: asyncio.Task[None] | None = None

    def _stop_waiting(self) -> None:
        if self.link.is_home and not self.link.tried.is_set():  # This machine is only busy, and is sure to answer.
            self._timeout = asyncio.get_running_loop().call_later(FIRST_CONTACT, self._stop_waiting)
        else:
            self._publish(replace(self.machine, connecting=False))

    def _on_change(self, link: Link) -> None:
        if link.trouble:
            self.silence.on_failure(time.monotonic(), self.provider._witnesses(), refused=link.refused)
        else:
            self.silence.end()
            self.heard_at = time.time()
            if link.facts["has_gpus"] and not self._surveys:
                self._surveys = asyncio.create_task(self._keep_surveying())
        if bool(link.trouble) != bool(self.machine.trouble) or self.provider._is_lost(self):
            self.context.on_news(list(self._launches))
        self._describe()

    def _describe(self) -> None:
        link, host, facts = self.link, self.host, self.link.facts
        if not facts:
            self._publish(Machine(link.name, known=False, trouble=link.trouble))
            return
        surveyed = self._found is not None or not facts["has_gpus"]
        self._publish(
            Machine(
                link.name,
                cpus=host.cpus or facts["cpus"],
                memory=host.memory or facts["memory"],
                gpus=_allowed(self._found or (), host.gpus),
                known=surveyed and not self._gpu_trouble,
                trouble=link.trouble,
                connecting=not surveyed and self.machine.connecting,
                site=link.site,
                facts={**facts, "gpu_trouble": self._gpu_trouble, "is_home": link.is_home},
            )
        )

    def _publish(self, machine: Machine) -> None:
        changed, self.machine = machine != self.machine, machine
        if changed:
            self.context.on_machines()

    async def _keep_surveying(self) -> None:
        while True:
            if self.context.jobs_wait() or time.monotonic() - self._surveyed_at > _IDLE_GPU_POLL:
                await self._survey()
            await asyncio.sleep(_GPU_POLL)

    async def _survey(self) -> None:
        with contextlib.suppress(Trouble):
            answer = await self.link.survey_gpus()
            self._gpu_trouble = answer["trouble"]
            blind = tuple(replace(gpu, busy=True) for gpu in self._found or ())
            self._found = blind if self._gpu_trouble else tuple(map(self._read_gpu, answer["gpus"]))
            self._surveyed_at = time.monotonic()
            self._describe()

    def _read_gpu(self, gpu: GpuState) -> Gpu:
        """One that a job holds through another provider or alias is busy: the core does not count it against this."""
        is_busy = gpu["busy"] and gpu["launch"] not in self._launches
        if is_busy and gpu["launch"]:  # A core that has just started has yet to observe its launches.
            is_busy = gpu["launch"] not in self.context.launches_on(self.provider.spec.name, self.link.name)
        return Gpu(gpu["index"], gpu["uuid"], gpu["name"], gpu["memory"], is_busy, gpu["holder"])

    def note_launches(self, names: Iterable[str]) -> None:
        """Every open launch is observed at least once a minute, so an old name is of one that is over."""
        now = time.monotonic()
        self._launches.update(dict.fromkeys(names, now))
        if now - self._pruned_at > 60:
            self._pruned_at = now
            self._launches = {name: at for name, at in self._launches.items() if now - at < 150}

    async def learn_from(self, reports: Iterable[Seen]) -> None:
        """A runner that found its GPU taken knows better than the last survey, which would send the job back to it."""
        if any(member.ending and member.ending.cause == Cause.DECLINED for seen in reports for member in seen.members):
            await self._survey()

    async def refresh(self, log_in: bool) -> None:
        if log_in:
            self.link.redial()
        await self.link.tried.wait()
        with contextlib.suppress(Trouble):
            self.link.facts = await self.link.describe()
            self._on_change(self.link)
            if self.link.facts["has_gpus"]:
                await self._survey()

    async def close(self) -> None:
        self._timeout.cancel()
        if self._surveys:
            self._surveys.cancel()
        await self.link.close()


def _allowed(found: tuple[Gpu, ...], setting: int | list[int] | None) -> tuple[Gpu, ...]:
    if setting is None:
        return found
    by_index = {gpu.index: gpu for gpu in found}
    return tuple(by_index.get(index, Gpu(index)) for index in (range(setting) if isinstance(setting, int) else setting))
