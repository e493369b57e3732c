"""Providers whose engine places the jobs. The site's records say what ran, and the engine what still may."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from monkey.agent.messages import EngineReport, Lacking, Script
from monkey.agent.site.layout import Site
from monkey.agent.site.order import Cause, Order, Private
from monkey.providers.base import images
from monkey.providers.base.reports import read_report
from monkey.providers.base.status_poller import Phase, Status, StatusPoller
from monkey.providers.contract import Context, Ending, Presence, Seen, Trouble
from monkey.providers.transport.batching import Batcher
from monkey.providers.transport.link import Link
from monkey.providers.transport.sending import Sender
from monkey.spec.providers.provider import ProviderSpec

_TO_HEED = 60.0


class EngineProvider:
    """A subclass says how to reach the site, how to hand a launch to the engine, and how to ask about it."""

    title: str  # the engine's name, in messages
    poller: StatusPoller

    def __init__(self, spec: ProviderSpec, context: Context) -> None:
        self.spec = spec
        self.context = context
        self.home = Site(context.home.site)
        self.lost_after: float = spec.options.get("lost_after", 120)
        self.shells: dict[str, str] = {}  # launch: that of the shell which it runs in
        self._sender = Sender()
        self._unheeded: dict[str, float] = {}  # launch: since when it has had a stop marker and no ending
        self._staging = Batcher(self._stage_all)
        self._looking = Batcher(self._look_at)

    def site(self, instance: str) -> Link:
        raise NotImplementedError

    @property
    def identity(self) -> str:
        """As in `Machine.site`. Not a host's name, since any login node will do."""
        return ""

    def script(self, order: Order) -> Script | None:
        """What the site is to submit for the order, if it is the site that does."""
        return None

    async def with_built_image(self, order: Order, say: Callable[[str], None]) -> Order:
        """A cluster's nodes cannot build a Dockerfile, so with a `registry` this machine does."""
        options = self.spec.options
        if not (order.env_type == "docker" and order.env_file and not order.image and "registry" in options):
            return order
        platform = options.get("platform", "linux/amd64")
        image = await images.pushed_image(
            self.home, order, options["registry"], say, platform=platform, shell=self.context.shell_of(order.job)
        )
        return replace(order, image=image, env_file=None)

    async def stage(self, instance: str, order: Order, private: Private, say: Callable[[str], None]) -> None:
        """Leave the order at the site, with all that it names. A sweep's trials wait for each other."""
        entry = (instance, order, private)
        while lacking := await self._staging.ask(order.launch, entry, linger=0.03 if order.sweep else 0):
            await self._sender.supply(self.site(instance), order, lacking, say)

    async def _stage_all(self, entries: dict[str, tuple[str, Order, Private]]) -> dict[str, Lacking | None]:
        groups: defaultdict[str, list[tuple[str, Order, Private]]] = defaultdict(list)
        for instance, order, private in entries.values():
            alike = (
                instance,
                order.sweep or order.launch,
                order.code,
                order.data,
                order.request,
                order.after,
                order.rank,
                order.within,
            )
            groups[repr(alike)].append((instance, order, private))
        lacking: dict[str, Lacking | None] = {}
        for group in groups.values():
            instance, first, _ = group[0]
            orders = [(order, private) for _, order, private in group]
            lacking |= await self.site(instance).engine.stage(orders, self.script(first))
        return lacking

    async def stop(self, instance: str, launch: str, *, hard: bool) -> None:
        """A runner finds the marker by itself. A launch that waits is taken out of the queue as it is released."""
        await self.site(instance).stop(launch, hard=hard)

    async def look(self, instance: str, launch: str) -> Seen:
        """At one launch, along with any others that are being started."""
        seen = await self._looking.ask(launch, instance)
        assert seen
        return seen

    async def _look_at(self, instances: dict[str, str]) -> dict[str, Seen]:
        found: dict[str, Seen] = {}
        for instance in set(instances.values()):
            found |= await self.observe(instance, [name for name, each in instances.items() if each == instance])
        return found

    async def observe(self, instance: str, launches: list[str]) -> dict[str, Seen]:
        found, endings = {}, {}
        try:
            for name, report in (await self.site(instance).engine.observe(launches)).items():
                seen = read_report(report, self.identity, restartable=report["restartable"])
                if shell := (report["ticket"] or {}).get("within"):
                    self.shells.pop(name, None) if seen.done else self.shells.setdefault(name, shell)
                    found[name] = seen if seen.stopped else replace(seen, presence=Presence.PRESENT)
                    continue
                status = self._status(name, report, seen)
                found[name] = self._with_status(seen, report, status)
                if self._ignores_stop(name, seen, report, status):
                    await self.revoke(instance, name)
                    self._unheeded[name] = math.inf
                if status and (status.phase is Phase.ENDED or (seen.stopped and status.phase is Phase.WAITING)):
                    endings[name] = None if seen.stopped and status.phase is Phase.WAITING else status.ending
            if endings:
                await self.site(instance).engine.conclude(endings)  # the site sends news when it has
        except Trouble as error:
            return dict.fromkeys(launches, Seen(Presence.UNKNOWN, str(error)))
        return found

    def _ignores_stop(self, name: str, seen: Seen, report: EngineReport, status: Status | None) -> bool:
        """A runner that is suspended, or hangs on its file system, never finds the marker."""
        if not (seen.stopped and seen.members and not seen.members[-1].ending):
            self._unheeded.pop(name, None)
            return False
        waited = time.monotonic() - self._unheeded.setdefault(name, time.monotonic())
        return waited >= (0 if status and status.is_frozen else report["grace"] + _TO_HEED)

    async def revoke(self, instance: str, launch: str) -> None:
        """Have the engine end it."""
        raise NotImplementedError

    def _status(self, name: str, report: EngineReport, seen: Seen) -> Status | None:
        is_peer = "shares_allocation" in (report["ticket"] or {}) and not seen.stopped  # its fate is rank 0's
        is_over = seen.done or report["lagging"]
        if is_peer or is_over or not (seen.members or (report["ticket"] and not seen.stopped)):
            self.poller.forget(name)
            return None
        progress = [(member.attempt, member.done) for member in seen.members]
        return self.poller.status(name, report["ticket"], progress, report["beat"])

    def _with_status(self, seen: Seen, report: EngineReport, status: Status | None) -> Seen:
        last = seen.members[-1] if seen.members else None
        if unsent := report["unsent"]:
            reason = unsent["obstacle"] or unsent["stage"] or f"being handed to {self.title}"
            return replace(seen, presence=Presence.PRESENT, reason=reason, queued=bool(unsent["obstacle"]))
        if seen.done or not (last or (report["ticket"] and not seen.stopped)):
            return seen
        is_waiting = status is not None and status.phase is Phase.WAITING
        if last and not last.done:
            if not is_waiting or seen.stopped or last.ending:
                return replace(seen, reason=status.reason if status and (status.timeout or status.is_frozen) else None)
            # Its node went down, and only the next runner will record that.
            ending = Ending(Cause.VANISHED, time.time() - report["now"] + (report["beat"] or report["now"]))
            seen = replace(seen, members=(*seen.members[:-1], replace(last, done=True, ending=ending)))
            seen = replace(seen, restartable=True)
        unheard = f"{self.title} has it, and gave no word of it: {self.poller.trouble}"
        reason = (status and status.reason) or (unheard if self.poller.trouble else f"waiting for {self.title}")
        return replace(seen, presence=Presence.PRESENT, reason=reason, queued=is_waiting or not status)
