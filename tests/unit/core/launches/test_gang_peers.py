import asyncio
from types import SimpleNamespace
from unittest import mock

import pytest

from monkey.agent.site.order import Cause
from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import Allocation
from monkey.core.launches.controller import Tools
from monkey.core.launches.gang_peers import GangMemberController
from monkey.providers.contract import Ending, MemberReport, Presence, Seen
from tests.unit.core import samples

WAITING = Seen(Presence.PRESENT, members=(MemberReport(1, began_at=9),))


@pytest.mark.parametrize(("lead", "cause"), [(WAITING, Cause.BROKEN), (Seen(Presence.UNKNOWN), Cause.DECLINED)])
def test_a_peer_that_cannot_reach_rank_0_fails_the_job_only_if_that_is_seen_to_wait(lead, cause):
    peer = SimpleNamespace(_lead=SimpleNamespace(name="j1.1"), _others={"j1.1": SimpleNamespace(seen=lead)})
    cut_off = Seen(Presence.PRESENT, members=(MemberReport(1, ending=Ending(Cause.BROKEN, 70, orphaned=True)),))
    assert GangMemberController._unless_rank_0_was_gone(peer, cut_off).members[-1].ending.cause == cause


@pytest.fixture
def tools():
    """Their store has one gang. Its rank 0 is j1.2, and its peer j1.1."""
    made = Tools(*(mock.Mock() for _ in Tools._fields))._replace(observer=mock.AsyncMock())
    allocation = Allocation("lab", "h1", peers=(Allocation("lab", "h2", rank=1),))
    jobs = made.store.active = {"j1": lifecycle.placed(samples.job(), allocation)}
    made.store.job, made.store.change = jobs.get, lambda job_id, event: jobs.update(j1=event(jobs[job_id]))
    made.registry.get().site.return_value = mock.AsyncMock()
    return made


def at_rest(tools, others, name):
    others[name] = GangMemberController(tools, others, "j1", name, fresh=True)
    others[name].task.cancel()
    return others[name]


def test_a_peer_that_is_started_again_is_told_again_where_rank_0_listens(tools):
    """A power failure may take its folder with it, and what it was told."""

    async def main():
        lead, peer = at_rest(tools, others := {}, "j1.2"), at_rest(tools, others, "j1.1")
        lead.seen = Seen(Presence.PRESENT, members=(MemberReport(1, meeting={"port": 20000}),))
        for seen in (WAITING, WAITING, Seen(Presence.GONE), WAITING):
            peer.seen = peer._interpret(seen)
            await peer._tend()
        assert peer.link.tell_meeting.await_count == 2

    asyncio.run(main())


def test_a_success_that_waits_for_a_silent_peer_says_so(tools):
    tools.observer.observe.side_effect = [Seen(Presence.UNKNOWN, "h2 is unreachable"), Seen(Presence.LOST)]
    succeeded = Seen(Presence.PRESENT, members=(MemberReport(1, ending=Ending(Cause.EXITED, 70, code=0), done=True),))

    async def main():
        lead, _ = at_rest(tools, others := {}, "j1.2"), at_rest(tools, others, "j1.1")
        await lead._gather(job := tools.store.job("j1"), job.live, succeeded)

    asyncio.run(main())
    assert tools.store.job("j1").reason == "waiting for the outputs of rank 1: h2 is unreachable"
