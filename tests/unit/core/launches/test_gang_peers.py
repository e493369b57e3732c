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


def test_a_peer_that_is_started_again_is_told_again_where_rank_0_listens():
    """A power failure may take its folder with it, and what it was told."""
    placed = lifecycle.placed(samples.job(), Allocation("lab", "h1", peers=(Allocation("lab", "h2", rank=1),)))
    tools, link = Tools(*(mock.Mock() for _ in Tools._fields)), mock.AsyncMock()
    tools.store.job.return_value, tools.registry.get().site.return_value = placed, link
    lead = mock.Mock(seen=Seen(Presence.PRESENT, members=(MemberReport(1, meeting={"port": 20000}),)))

    async def main():
        peer = GangMemberController(tools, {"j1.2": lead}, "j1", "j1.1", fresh=True)
        peer.task.cancel()
        for seen in (WAITING, WAITING, Seen(Presence.GONE), WAITING):
            peer.seen = peer._interpret(seen)
            await peer._tend()

    asyncio.run(main())
    assert link.tell_meeting.await_count == 2
