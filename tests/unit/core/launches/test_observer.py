import asyncio
from types import SimpleNamespace

import pytest

from monkey.core.jobs.model import Allocation
from monkey.core.launches.observer import Observer
from monkey.providers.contract import Presence, Seen


def observe(report):
    async def answer(instance, launches):
        return report()

    async def ask():
        observer = Observer(SimpleNamespace(get=lambda name: SimpleNamespace(observe=answer)))
        asked = (observer.observe(Allocation("lab", "h1"), name) for name in ("first", "second"))
        return await asyncio.wait_for(asyncio.gather(*asked), 30)

    return asyncio.run(ask())


def test_a_launch_that_is_left_out_of_a_report_is_unknown_and_the_others_are_answered():
    first, second = observe(lambda: {"second": Seen(Presence.PRESENT)})
    assert (first, second) == (Seen(Presence.UNKNOWN, "lab left it out of its report"), Seen(Presence.PRESENT))


def cancelled():
    raise asyncio.CancelledError


@pytest.mark.parametrize("report", [lambda: None, lambda: 1 / 0, cancelled])
def test_a_provider_that_fails_in_any_way_leaves_nobody_waiting(report):
    assert [seen.presence for seen in observe(report)] == [Presence.UNKNOWN] * 2
