from types import SimpleNamespace

import pytest

from monkey.agent.site.order import Cause
from monkey.core.launches.gang_peers import GangMemberController
from monkey.providers.contract import Ending, MemberReport, Presence, Seen

WAITING = Seen(Presence.PRESENT, members=(MemberReport(1, began_at=9),))


@pytest.mark.parametrize(("lead", "cause"), [(WAITING, Cause.BROKEN), (Seen(Presence.UNKNOWN), Cause.DECLINED)])
def test_a_peer_that_cannot_reach_rank_0_fails_the_job_only_if_that_is_seen_to_wait(lead, cause):
    peer = SimpleNamespace(_lead=SimpleNamespace(name="j1.1"), _others={"j1.1": SimpleNamespace(seen=lead)})
    cut_off = Seen(Presence.PRESENT, members=(MemberReport(1, ending=Ending(Cause.BROKEN, 70, orphaned=True)),))
    assert GangMemberController._unless_rank_0_was_gone(peer, cut_off).members[-1].ending.cause == cause
