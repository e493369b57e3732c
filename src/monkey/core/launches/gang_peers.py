"""What the core does for a gang's peers: tells them where rank 0 listens, and brings their outputs home."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING

from monkey.agent.site.order import Cause
from monkey.agent.storage import manifest, outline, trees
from monkey.agent.storage.manifest import EMPTY, FOLDER, Entry
from monkey.core.jobs import gangs
from monkey.core.jobs.model import Launch, Output
from monkey.core.launches import fetching
from monkey.providers.contract import MemberReport, Presence, Seen

if TYPE_CHECKING:
    from monkey.core.app import Core
    from monkey.core.launches.controller import LaunchController


class GangPeers:
    """What one member's follower has to do with the others'."""

    def __init__(self, controller: "LaunchController") -> None:
        self._own = controller
        self._core = controller.core
        self._told: object = None
        self._at_home: MemberReport | None = None  # the member, once its output and logs have come
        self._output: Output | None = None

    @property
    def _lead(self) -> Launch:
        job = self._core.engine.job(self._own.job_id)
        return gangs.lead_of(job, job.launch(self._own.name))

    def _peers(self) -> list["LaunchController"]:
        launches = gangs.peers(self._core.engine.job(self._own.job_id), self._lead)
        return list(filter(None, (self._core.reconciler.controllers.get(each.name) for each in launches)))

    def hear(self, seen: Seen) -> Seen:
        """What the member's site reported, in the light of what the others' have."""
        if _milestones(seen) != _milestones(self._own.seen):
            self._core.reconciler.wake([self._lead.name] if self._own.grant.rank else [p.name for p in self._peers()])
        if self._own.grant.rank:
            return seen
        for peer in self._peers():
            theirs = peer.seen.members[-1].ending if peer.seen.members else None
            if seen.presence is Presence.UNKNOWN and theirs and theirs.orphaned and peer.seen.done:
                # If it lives, it has lost them too, and stopped.
                return Seen(Presence.LOST, f"rank 0 on {self._own.grant.instance} was lost")
            is_waiting = seen.members and seen.members[-1].began_at is None and not seen.members[-1].done
            if is_waiting and not peer.seen.members and (why := peer.seen.reason or peer.doing):
                return replace(seen, reason=f"waiting for rank {peer.grant.rank}: {why}")
        return seen

    async def tend(self) -> None:
        """Of a peer: tell it where rank 0 is, and fetch its results at once, since rank 0 may go on for hours."""
        own, lead = self._own, self._core.reconciler.controllers.get(self._lead.name)
        if not own.grant.rank or own.seen.presence is not Presence.PRESENT:
            return
        meeting = lead.seen.members[-1].meeting if lead and lead.seen.members else None
        if meeting and meeting != self._told:
            await own.link.call("tell", name=own.name, meeting=meeting)
            self._told = meeting
        if own.seen.members and (last := own.seen.members[-1]).done and last.ending and last.ending.code == 0:
            async with self._core.keeping_store():
                await self._bring_home(own.seen, last)

    def _has_come(self, attempt: int) -> bool:
        member, output = self._at_home, self._output
        held = (output.at_home or output.snapshot) if output else EMPTY
        return bool(member and member.attempt == attempt and self._core.site.store.has_tree(held))

    async def _bring_home(self, seen: Seen, member: MemberReport) -> None:
        if not self._has_come(member.attempt):
            own, output = self._own, None
            await own.bring_logs(seen, durable=True)
            if member.output:
                output = await fetching.collect(own.link, own.grant, own.job_id, member, whatever_size=True)
            self._at_home, self._output = member, output
            self._core.engine.change(self._own.job_id, lambda job: gangs.noted(job, self._lead, member))

    async def _final_report(self, attempt: int, is_vital: bool) -> MemberReport | None:
        """Only a success waits for a machine that is silent."""
        pause = 0.01
        while not self._has_come(attempt):
            seen = await self._core.reconciler.observe(self._own.grant, self._own.name)
            member = next((each for each in seen.members if each.attempt == attempt), None)
            if member and member.done:
                await self._bring_home(seen, member)
                break
            if not ((member and (member.ending or is_vital)) or (is_vital and seen.presence is Presence.UNKNOWN)):
                return None
            await asyncio.sleep(pause := min(2, pause * 1.5))
        return self._at_home

    async def gather(self, seen: Seen, *, succeeded: bool) -> tuple[Seen, dict[int, Output]]:
        """Of rank 0: the others' outputs by rank, and its ending, which is no success if any of them is lost."""
        last, peers = seen.members[-1], [peer.gang_peers for peer in self._peers() if peer.gang_peers]
        reports = await asyncio.gather(*(peer._final_report(last.attempt, succeeded) for peer in peers))
        found = {each.rank: each for each in reports if each}
        outputs = {each.rank: peer._output for peer, each in zip(peers, reports, strict=True) if each and peer._output}
        launches = gangs.peers(self._core.engine.job(self._own.job_id), self._lead)
        if succeeded and last.ending and (lost := [each.grant for each in launches if each.grant.rank not in found]):
            detail = f"the outputs of rank {lost[0].rank} were lost with {lost[0].instance}"
            last = replace(last, ending=replace(last.ending, cause=Cause.PEER, detail=detail))
        kept = {rank: output for rank, output in outputs.items() if output.lost or _has_files(self._core, output)}
        return replace(seen, members=(*seen.members[:-1], last)), kept


def _milestones(seen: Seen) -> list[object]:
    return [(member.attempt, bool(member.meeting), member.began_at is None, member.done) for member in seen.members]


def _has_files(core: "Core", output: Output) -> bool:
    return any(entry.kind != FOLDER for _, entry in trees.walk(core.site.store, output.snapshot))


def merged(core: "Core", lead: Output | None, peers: dict[int, Output]) -> Output:
    """Rank 0's at the top, and each other's under rank-N."""
    store, lost = core.site.store, next((each for each in (lead, *peers.values()) if each and each.lost), None)
    if lead and lost:
        top_of_lead = outline.read(store, lead.snapshot)
        if top_of_lead is None or manifest.is_split(top_of_lead):
            top_of_lead, peers = {}, {0: lead, **peers}
        entries = dict(top_of_lead)
    else:
        entries = dict(store.tree(lead.snapshot)) if lead else {}
    for rank, output in peers.items():
        name = f"rank-{rank}"
        while name in entries:
            name += "_"
        entries[name] = Entry(FOLDER, output.snapshot, output.size)
    with store.writer() as writer:
        if not lost:
            top = writer.add_tree(entries)
            return Output(top.ref, top.size)
        root = manifest.digest_of(data := manifest.encode(entries))
        size = sum(entry.size for entry in entries.values())
        return replace(lost, snapshot=root, size=size, at_home=outline.add(writer, root, {root: data}))
