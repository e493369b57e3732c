from dataclasses import replace

from monkey.core.launches.polling import Pace
from monkey.providers.contract import MemberReport, Presence, Seen


def running(log=0, usage=0):
    return Seen(Presence.PRESENT, members=(MemberReport(1, started_at=1.0, sizes={"log": log, "usage": usage}),))


def looks(seen_at, seconds=600):
    """When the launch is asked about, by a core that polls every two seconds."""
    pace, found = Pace(), []
    for now in range(1000, 1000 + seconds, 2):
        if pace.is_due(now):
            pace.note(seen_at(now - 1000), now)
            found.append(now - 1000)
    return found


def test_a_silent_job_comes_to_be_asked_about_once_a_minute():
    found = looks(lambda now: running(usage=now))
    assert found[:5] == [0, 2, 4, 6, 8] and found[-1] - found[-2] == 60


def test_one_that_prints_or_is_in_doubt_or_is_stopping_is_asked_at_every_poll():
    for seen_at in (
        lambda now: running(log=now),
        lambda _: replace(running(), reason="Slurm no longer lists it"),
        lambda _: replace(running(), stopped=True),
        lambda _: Seen(Presence.UNKNOWN),
    ):
        assert len(looks(seen_at)) == 300
