"""What the core can ask of a site, as typed methods. Only this file names the agent's operations."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from monkey.agent import messages
from monkey.agent.site.facts import Ending, Meeting
from monkey.agent.site.order import Order, Private

if TYPE_CHECKING:
    from monkey.agent.server.browse import Earlier, Listing, Source


class Requests(ABC):
    """The requests that a site's agent serves. `Link` carries them, and providers and the core call them.

    Each may be repeated to no harm. Each raises `Trouble` with the agent's reason if that refuses, `NotSent` if the
    site is known to be out of reach, and `Unreachable` if the answer never came.
    """

    @abstractmethod
    async def call(self, op: str, **arguments: Any) -> Any:
        """Send one request, and return the reply as it came."""

    @property
    def engine(self) -> EngineRequests:
        return EngineRequests(self)

    # Launches

    async def start(self, order: Order, private: Private) -> messages.Started:
        answer: messages.Started = await self.call("start", order=vars(order), private=vars(private))
        return answer

    async def observe(self, launches: list[str]) -> dict[str, messages.Report]:
        return dict(await self.call("observe", names=launches))

    async def stop(self, launch: str, *, hard: bool) -> None:
        await self.call("stop", name=launch, hard=hard)

    async def release(self, launch: str, *, keep_logs: bool) -> None:
        await self.call("release", name=launch, keep_logs=keep_logs)

    async def tell_meeting(self, launch: str, meeting: Meeting) -> None:
        """Tell a member of a gang where rank 0 waits for it."""
        await self.call("tell", name=launch, meeting=meeting)

    async def stream_sizes(self, launch: str, attempt: int, rank: int) -> dict[str, int]:
        return dict(await self.call("sizes", name=launch, attempt=attempt, rank=rank))

    async def keep_links(self, version: str, links: Mapping[str, Mapping[str, object]]) -> None:
        """Give the site the signed links to a version of some data in a bucket."""
        await self.call("keep_links", version=version, links=links)

    # Outputs

    async def peek(self, launch: str, include: Sequence[str], exclude: Sequence[str]) -> str | None:
        """A snapshot of a running launch's outputs so far, or None if it has no folder now."""
        snapshot: str | None = await self.call("peek", name=launch, include=include, exclude=exclude)
        return snapshot

    async def select(self, snapshot: str, include: Sequence[str], exclude: Sequence[str]) -> str:
        """A snapshot of the files in another that the globs choose."""
        return str(await self.call("select", snapshot=snapshot, include=include, exclude=exclude))

    async def list_output(self, source: Source, path: str, earlier: Earlier = ()) -> Listing | None:
        """What is at `path` among the outputs, or None if the launch has no folder now."""
        from monkey.agent.server.browse import File  # it is slow to import, and a new core has a job to start

        found: Listing | None = await self.call("survey", source=source, path=path, earlier=earlier)
        if found and "file" in found:  # JSON has made a list of each file
            found["file"] = File(*found["file"])
        elif found:
            found["entries"] = [File(*each) for each in found["entries"]]
            found["large"] = [File(*each) for each in found["large"]]
        return found

    async def event_files(self, source: Source, earlier: Earlier = ()) -> dict[str, int] | None:
        """TensorBoard's files with their sizes, or None if the launch has no folder now."""
        found: dict[str, int] | None = await self.call("event_files", source=source, earlier=earlier)
        return found

    async def is_whole(self, snapshot: str, job: str | None = None) -> bool:
        """Whether the site's main store, or that of a job's checkpoints, has every file of the snapshot."""
        return bool(await self.call("is_whole", snapshot=snapshot, job=job))

    # The site's disk

    async def disk_usage(self) -> dict[str, int]:
        """The bytes that each kind of thing takes."""
        return dict(await self.call("disk_usage"))

    async def cached(self) -> messages.Cached:
        cached: messages.Cached = await self.call("cached")
        return cached

    async def plan_tidying(self, limits: messages.Limits) -> messages.TidyPlan:
        plan: messages.TidyPlan = await self.call("plan_tidying", **limits)
        return plan

    async def tidy(
        self, limits: messages.Limits, *, drop: list[str], keep: list[str], checkpoints: list[str]
    ) -> messages.Tidied:
        """Bring the caches within the limits, and free the snapshots and checkpoints that were chosen from the plan."""
        tidied: messages.Tidied = await self.call("tidy", drop=drop, keep=keep, checkpoints=checkpoints, **limits)
        return tidied

    async def collect_garbage(
        self, keep: list[str], jobs: Iterable[str], *, caches: bool, unfinished: list[str]
    ) -> int:
        """Remove all but these snapshots, these jobs' logs and what launches need. Returns the bytes freed."""
        freed = await self.call(
            "collect_garbage", snapshots=keep, jobs=list(jobs), caches=caches, unfinished=unfinished
        )
        return int(freed)

    # The machine

    async def describe(self) -> messages.Description:
        facts: messages.Description = await self.call("describe")
        return facts

    async def survey_gpus(self) -> messages.GpuSurvey:
        survey: messages.GpuSurvey = await self.call("survey_gpus")
        return survey

    async def probe_docker(self) -> str | None:
        """Why Docker cannot mount the site, or "" if it can. None where that does not matter or cannot be told."""
        refusal: str | None = await self.call("probe_docker")
        return refusal

    async def hold_lock(self, name: str) -> None:
        """Hold a trial lock until another host has tried it."""
        await self.call("hold_lock", name=name)

    async def try_lock(self, name: str) -> str:
        """How far the trial lock that another host holds reaches, as in `FileSystem.locks`."""
        return str(await self.call("try_lock", name=name))

    # A cloud's machine

    async def heartbeat(
        self, prefix: str, upload: messages.SignedUpload, deadlines: list[messages.Deadline]
    ) -> messages.WatchdogState:
        """Tell the machine how to write to the bucket, and when to stop jobs should the core not come back."""
        state: messages.WatchdogState = await self.call("lease", prefix=prefix, upload=upload, stops=deadlines)
        return state

    async def fetch_packs(self, index: messages.SignedDownload, packs: dict[str, messages.SignedDownload]) -> None:
        """Have the machine fetch a snapshot from the bucket."""
        await self.call("fetch_packs", index=index, packs=packs)


class EngineRequests:
    """The further requests to a site where Slurm or Kubernetes starts the runners. Most are about many launches."""

    def __init__(self, site: Requests) -> None:
        self._site = site

    async def _call(self, what: str, **arguments: object) -> Any:
        return await self._site.call("engine", ask=what, **arguments)

    async def stage(
        self, orders: Iterable[tuple[Order, Private]], script: messages.Script | None
    ) -> dict[str, messages.Lacking | None]:
        """Leave the orders at the site, which with a `script` also submits them. Returns what each launch lacks."""
        written = [(vars(order), vars(private)) for order, private in orders]
        return dict(await self._call("stage", orders=written, script=script))

    async def note_ticket(self, launch: str, ticket: messages.Ticket) -> None:
        """Record that the core has given the launch to the engine itself."""
        await self._call("note_ticket", name=launch, ticket=ticket)

    async def observe(self, launches: list[str]) -> dict[str, messages.EngineReport]:
        return dict(await self._call("observe", names=launches))

    async def conclude(self, verdicts: dict[str, Ending | None]) -> None:
        """End launches that the engine will not run again. One with no verdict is merely withdrawn."""
        await self._call("conclude", endings=verdicts)

    async def revoke(self, launch: str) -> None:
        """Cancel a launch's Slurm job."""
        await self._call("revoke", name=launch)

    async def release(self, keep_logs: dict[str, bool]) -> None:
        await self._call("release", keep_logs=keep_logs)

    async def list_slurm(self, ids: list[str], cluster: str | None) -> messages.SlurmJobs:
        jobs: messages.SlurmJobs = await self._call("list_slurm", ids=ids, cluster=cluster)
        return jobs

    async def try_slurm(self, script: messages.Script) -> str:
        """Have Slurm judge a script without running it. Returns Slurm's version."""
        return str(await self._call("try_slurm", options=script["options"], text=script["text"]))
