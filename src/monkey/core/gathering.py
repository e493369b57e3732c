"""What the core does for a gang's peers: tells them where rank 0 listens, and brings their outputs home."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING

from monkey.agent import trees
from monkey.agent.manifest import FOLDER, Entry
from monkey.core import gangs
from monkey.core.model import Launch, Output
from monkey.providers.contract import Presence, Seen

if TYPE_CHECKING:
    from monkey.core.core import Core
    from monkey.core.follower import Follower


class Liaison:
    """What one member's follower has to do with the others'."""

    def __init__(self, follower: "Follower") -> None:
        self._own = follower
        self._core = follower.core
        self._told: object = None

    @property
    def _lead(self) -> Launch:
        job = self._core.engine.job(self._own.job_id)
        return gangs.lead_of(job, job.launch(self._own.name))

    def _peers(self) -> list["Follower"]:
        launches = gangs.peers(self._core.engine.job(self._own.job_id), self._lead)
        return list(filter(None, (self._core.reconciler.followers.get(each.name) for each in launches)))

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

    async def pass_on_meeting(self) -> None:
        lead = self._core.reconciler.followers.get(self._lead.name)
        meeting = lead.seen.members[-1].meeting if lead and lead.seen.members else None
        if self._own.grant.rank and meeting and meeting != self._told and self._own.seen.presence is Presence.PRESENT:
            await self._own.link.call("tell", name=self._own.name, meeting=meeting)
            self._told = meeting

    async def outputs_of_peers(self, attempt: int, *, succeeded: bool) -> dict[int, Output]:
        """By rank, with their logs brought home too. Only a success waits for a machine that is silent."""
        peers = self._peers()
        outputs = await asyncio.gather(*(self._output_of(peer, attempt, succeeded) for peer in peers))
        found = zip(peers, outputs, strict=True)
        return {peer.grant.rank: output for peer, output in found if output and _has_files(self._core, output)}

    async def _output_of(self, peer: "Follower", attempt: int, is_vital: bool) -> Output | None:
        pause = 0.01
        while True:
            seen = await self._core.reconciler.observe(peer.grant, peer.name)
            member = next((each for each in seen.members if each.attempt == attempt), None)
            if member and member.done:
                break
            if not ((member and (member.ending or is_vital)) or (is_vital and seen.presence is Presence.UNKNOWN)):
                return None
            await asyncio.sleep(pause := min(2, pause * 1.5))
        await peer.bring_logs(seen, durable=True)
        self._core.engine.change(peer.job_id, lambda job: gangs.noted(job, self._lead, member))
        if not member.output:
            return None
        await peer.link.bulk.pull(member.output, peer.job_id)
        return Output(member.output, member.output_size)


def _milestones(seen: Seen) -> list[object]:
    return [(member.attempt, bool(member.meeting), member.began_at is None, member.done) for member in seen.members]


def _has_files(core: "Core", output: Output) -> bool:
    return any(entry.kind != FOLDER for _, entry in trees.walk(core.site.store, output.snapshot))


def merged(core: "Core", lead: Output | None, peers: dict[int, Output]) -> Output:
    """Rank 0's at the top, and each other's under rank-N."""
    store = core.site.store
    entries = dict(store.tree(lead.snapshot)) if lead else {}
    for rank, output in peers.items():
        name = f"rank-{rank}"
        while name in entries:
            name += "_"
        entries[name] = Entry(FOLDER, output.snapshot, output.size)
    with store.writer() as writer:
        top = writer.add_tree(entries)
    return Output(top.ref, top.size)
