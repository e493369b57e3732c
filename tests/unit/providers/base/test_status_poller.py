import asyncio

from monkey.providers.base.status_poller import Phase, Status, StatusPoller


def test_a_launch_that_was_given_up_for_its_silence_is_not_ended_once_it_is_heard():
    async def forgotten(tickets):
        return dict.fromkeys(tickets, Status(Phase.ALIVE, "the engine has forgotten it", timeout=0))

    async def main():
        news = asyncio.Event()
        poller = StatusPoller(forgotten, lambda _: news.set(), usually=0.01, at_most=0.01)
        poller.status("j.1", beat=1)
        await news.wait()
        assert poller.status("j.1", beat=1).phase is Phase.ENDED
        assert poller.status("j.1", beat=2) is None
        await poller.close()

    asyncio.run(main())
