"""What the core does for a gang's peers: tells them where rank 0 listens, and brings their outputs home."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from monkey.agent.site.order import Cause
from monkey.agent.storage import trees
from monkey.agent.storage.manifest import EMPTY, FOLDER
from monkey.agent.storage.store import Store
from monkey.core.jobs import gangs, lifecycle
from monkey.core.jobs.model import Job, Launch, Output
from monkey.core.launches import fetching
from monkey.core.launches.controller import LaunchController, has_succeeded
from monkey.providers.contract import MemberReport, Presence, Seen


class GangMemberController(LaunchController):
    """The controller of one member of a gang. Rank 0's ends the job, once the others' outputs are at home."""

    _told: object = None
    _at_home: MemberReport | None = None  # The member, once its output and logs have come.
    _output: Output | None = None

    @property
    def _lead(self) -> Launch:
        job = self._store.job(self.job_id)
        return gangs.lead_of(job, job.launch(self.name))

    def _peers(self) -> list["GangMemberController"]:
        launches = gangs.peers(self._store.job(self.job_id), self._lead)
        return [peer for each in launches if isinstance(peer := self._others.get(each.name), GangMemberController)]

    def _interpret(self, seen: Seen) -> Seen:
        """What the member's site reported, in the light of what the others' have."""
        if _milestones(seen) != _milestones(self.seen):
            self._tell([self._lead.name] if self.allocation.rank else [p.name for p in self._peers()])
        if seen.presence is Presence.GONE:  # If it is started again, it will know nothing.
            self._told = None
        if self.allocation.rank:
            return self._unless_rank_0_was_gone(seen)
        for peer in self._peers():
            theirs = peer.seen.members[-1].ending if peer.seen.members else None
            if seen.presence is Presence.UNKNOWN and theirs and theirs.orphaned and peer.seen.done:
                # If it lives, it has lost them too, and stopped.
                return Seen(Presence.LOST, f"rank 0 on {self.allocation.instance} was lost")
            is_waiting = seen.members and seen.members[-1].began_at is None and not seen.members[-1].done
            if is_waiting and not peer.seen.members and (why := peer.seen.reason or peer.doing):
                return replace(seen, reason=f"waiting for rank {peer.allocation.rank}: {why}")
        return seen

    def _unless_rank_0_was_gone(self, seen: Seen) -> Seen:
        """That a peer could not reach rank 0 fails the job only if rank 0 is seen to wait for it."""
        last, lead = next(reversed(seen.members), None), self._others.get(self._lead.name)
        if not (last and last.ending and last.ending.orphaned and last.ending.cause == Cause.BROKEN and lead):
            return seen
        if lead.seen.presence is Presence.PRESENT and lead.seen.members and not lead.seen.members[-1].ending:
            return seen
        last = replace(last, ending=replace(last.ending, cause=Cause.DECLINED))
        return replace(seen, members=(*seen.members[:-1], last))

    async def _tend(self) -> None:
        """Of a peer: tell it where rank 0 is, and fetch its results at once, since rank 0 may go on for hours."""
        lead = self._others.get(self._lead.name)
        if not self.allocation.rank or self.seen.presence is not Presence.PRESENT:
            return
        meeting = lead.seen.members[-1].meeting if lead and lead.seen.members else None
        if meeting and meeting != self._told:
            await self.link.tell_meeting(self.name, meeting)
            self._told = meeting
        if self.seen.members and (last := self.seen.members[-1]).done and last.ending and last.ending.code == 0:
            async with self._lock.held():
                await self._bring_home(self.seen, last)

    def _has_come(self, attempt: int) -> bool:
        member, output = self._at_home, self._output
        held = (output.at_home or output.snapshot) if output else EMPTY
        return bool(member and member.attempt == attempt and self._site.store.has_tree(held))

    async def _bring_home(self, seen: Seen, member: MemberReport) -> None:
        if not self._has_come(member.attempt):
            output = None
            await self.bring_logs(seen, durable=True)
            if member.output:
                output = await fetching.collect(self.link, self.allocation, self.job_id, member, whatever_size=True)
            self._at_home, self._output = member, output
            self._store.change(self.job_id, lambda job: gangs.noted(job, self._lead, member))

    async def _final_report(self, attempt: int, is_vital: bool, say: Callable[[str], None]) -> MemberReport | None:
        """Only a success waits for a machine that is silent."""
        pause = 0.01
        while not self._has_come(attempt):
            seen = await self._observer.observe(self.allocation, self.name)
            member = next((each for each in seen.members if each.attempt == attempt), None)
            if member and member.done:
                await self._bring_home(seen, member)
                break
            if not ((member and (member.ending or is_vital)) or (is_vital and seen.presence is Presence.UNKNOWN)):
                return None
            if seen.presence is Presence.UNKNOWN:
                say(f"waiting for the outputs of rank {self.allocation.rank}: {seen.reason or 'it does not answer'}")
            await asyncio.sleep(pause := min(2, pause * 1.5))
        return self._at_home

    async def _gather(self, job: Job, launch: Launch, seen: Seen) -> tuple[Seen, dict[int, Output]]:
        """Of rank 0: the others' outputs by rank, and its ending, which is no success if any of them is lost."""
        if not lifecycle.counts(job, launch, seen):
            return seen, {}
        last, peers, succeeded = seen.members[-1], self._peers(), has_succeeded(job, launch, seen)
        reports = await asyncio.gather(*(peer._final_report(last.attempt, succeeded, self._say) for peer in peers))
        found = {each.rank: each for each in reports if each}
        outputs = {each.rank: peer._output for peer, each in zip(peers, reports, strict=True) if each and peer._output}
        launches = gangs.peers(self._store.job(self.job_id), self._lead)
        if (
            succeeded
            and last.ending
            and (lost := [each.allocation for each in launches if each.allocation.rank not in found])
        ):
            detail = f"the outputs of rank {lost[0].rank} were lost with {lost[0].instance}"
            last = replace(last, ending=replace(last.ending, cause=Cause.PEER, detail=detail))
        kept = {rank: output for rank, output in outputs.items() if output.lost or _has_files(self._site.store, output)}
        return replace(seen, members=(*seen.members[:-1], last)), kept


def _milestones(seen: Seen) -> list[object]:
    return [(member.attempt, bool(member.meeting), member.began_at is None, member.done) for member in seen.members]


def _has_files(store: Store, output: Output) -> bool:
    return any(entry.kind != FOLDER for _, entry in trees.walk(store, output.snapshot))
