"""The real TensorBoard, in this process and behind a token, over a folder that follows some jobs."""

import contextlib
import importlib.util
import logging
import secrets
import tempfile
import time
from collections.abc import Sequence
from typing import Any, Self
from wsgiref.types import WSGIApplication

from monkey.client.connection.client import Client
from monkey.client.connection.sockets import NotRunning
from monkey.client.reporter import Reporter
from monkey.client.results.tensorboard_guard import guard
from monkey.common.access import Access
from monkey.common.errors import MonkeyError, UsageError

_PACE = 2


class Board:
    """The server of `monkey tensorboard`. Its folder of event files is temporary, and goes when the block ends."""

    def __init__(self, client: Client, jobs: Sequence[str], reporter: Reporter) -> None:
        if not importlib.util.find_spec("tensorboard"):
            raise UsageError("This needs the `tensorboard` extra. Where Monkey is installed: pip install tensorboard")
        self.client = client
        self.jobs = [client.get("thing", id=each)["id"] for each in jobs]  # letters may come to mean a newer job
        self.reporter = reporter
        self.access = Access(secrets.token_urlsafe(32), "monkey-tensorboard", "monkey tensorboard")

    def __enter__(self) -> Self:
        from monkey.client.results.event_files import EventFiles

        self._temporary = tempfile.TemporaryDirectory(prefix="monkey-tensorboard-")
        self.folder = self._temporary.name
        self._files = EventFiles(self.client, self.jobs, self.folder, self.reporter)
        return self

    def __exit__(self, *_: object) -> None:
        self._temporary.cleanup()

    def start(self, port: int | None) -> int:
        from tensorboard import program

        with self.reporter.progress("fetching event files"):
            self._files.update()
        logging.getLogger("tensorboard").setLevel(logging.ERROR)
        servers = []

        def guarded(app: WSGIApplication, flags: Any) -> Any:
            servers.append(program.create_port_scanning_werkzeug_server(guard(app, self.access), flags))
            return servers[-1]

        board = program.TensorBoard(server_class=guarded)
        # The fast loader is another process, whose port takes no token.
        settings = {"load_fast": "false", "reload_interval": _PACE, "reload_multifile": True, "window_title": "Monkey"}
        board.configure(logdir=self.folder, host="127.0.0.1", port=port, reload_multifile_inactive_secs=-1, **settings)
        try:
            board.launch()
        except program.TensorBoardServerException as error:
            raise MonkeyError(f"{error.msg}. Choose another with --port.") from None
        listening: int = servers[0].server_port
        return listening

    def keep_in_step(self) -> None:
        """For ever. It waits for a core that was stopped, and does not start one."""
        self.client.autostart = False
        while True:
            began = time.monotonic()
            try:
                with contextlib.suppress(NotRunning):
                    self._files.update()
            except MonkeyError as error:
                self.reporter.note(str(error))
            time.sleep(max(_PACE, 3 * (time.monotonic() - began)))
