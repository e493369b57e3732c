"""The word that the core is to stop."""

import asyncio


class Shutdown(asyncio.Event):
    """A signal or a route sets it. The daemon then closes the core, and requests that wait return at once."""

    restarts = False  # The process is to become the Monkey that is now installed.
