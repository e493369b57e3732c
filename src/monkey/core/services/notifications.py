"""Tells the user that a job or a sweep has ended, by a command or a webhook, once.

A notice is stored with the ending itself. Each target is marked before it is tried, so a crash cannot repeat it, and
unmarked only if it certainly did not arrive.
"""

import asyncio
import json
import logging
import os
import subprocess
import tempfile
import time
from typing import TYPE_CHECKING, Any

from monkey.agent.runner.masking import Mask
from monkey.common.errors import MonkeyError
from monkey.core.results import views
from monkey.core.store.db.line import Unreachable
from monkey.core.store.db.schema import notices
from monkey.core.sweeps.views import full_sweep_view
from monkey.providers.transport.connection import in_thread
from monkey.spec.sweeps.plan import is_sweep

if TYPE_CHECKING:
    from monkey.core.app import Core

log = logging.getLogger(__name__)

_GIVE_UP_AFTER = 86400
_LONGEST_PAUSE = 300
_OWN_WORDS = ("id", "state", "folder")  # a command relies on these, and the job has no say in them


class NotDelivered(Exception):
    pass


class Notifier:
    def __init__(self, core: "Core") -> None:
        self.core = core
        self._sending: dict[int, asyncio.Task[None]] = {}

    def send_due(self) -> None:
        try:
            due = self.core.db.read(notices.select())
        except Unreachable:
            asyncio.get_running_loop().call_later(1, self.send_due)
            return
        for row in due:
            if row.id not in self._sending:
                self._sending[row.id] = asyncio.create_task(self._send(row))

    async def close(self) -> None:
        for task in self._sending.values():
            task.cancel()
        await asyncio.gather(*self._sending.values(), return_exceptions=True)

    async def _send(self, row: Any) -> None:
        try:
            await self._send_and_forget(row)
        except Unreachable:
            del self._sending[row.id]
            asyncio.get_running_loop().call_later(1, self.send_due)

    async def _send_and_forget(self, row: Any) -> None:
        try:
            await self._try_targets(row)
        except Unreachable:
            raise
        except Exception as error:
            log.warning("could not send the notice of %s: %s", row.subject, error)
            if self.core.engine.knows(row.subject):
                return  # it stays stored, for the next core
        self._execute(notices.delete().where(notices.c.id == row.id))
        del self._sending[row.id]

    async def _try_targets(self, row: Any) -> None:
        payload, private = self._describe(row.subject)
        confidential, tried = self.core.secret_store.get(private), set(row.tried)
        if not confidential:
            raise MonkeyError("its targets are gone from the home's private folder")
        mask = Mask([*confidential.secrets.values(), *confidential.keys_in_files()])
        payload = {key: value if key in _OWN_WORDS else mask.value(value) for key, value in payload.items()}
        pause = 1.0
        while left := [n for n in range(len(confidential.notify)) if n not in tried]:
            for number in left:
                self._mark(row.id, tried := tried | {number})
                try:
                    await _deliver(confidential.notify[number], payload, confidential.shell)
                except NotDelivered as error:
                    log.warning("the notice of %s did not reach target %d: %s", row.subject, number + 1, error)
                    if time.time() - row.created_at < _GIVE_UP_AFTER:
                        self._mark(row.id, tried := tried - {number})
            if len(tried) < len(confidential.notify):
                await asyncio.sleep(pause := min(_LONGEST_PAUSE, pause * 2))

    def _describe(self, subject: str) -> tuple[dict[str, Any], str | None]:
        if is_sweep(subject):
            sweep = self.core.sweeps.get(subject)
            view, private = full_sweep_view(self.core, sweep), sweep.details.private
        else:
            view, private = views.full_job_view(self.core, subject), self.core.db.details(subject).private
            view.pop("env")  # it is leaving the machine
        reason = f": {view['reason']}" if view["reason"] not in (None, view["state"]) else ""
        return {**view, "text": f"{subject} ({view['name']}) {view['state']}{reason}"}, private

    def _mark(self, notice: int, tried: set[int]) -> None:
        self._execute(notices.update().where(notices.c.id == notice).values(tried=sorted(tried)))

    def _execute(self, statement: Any) -> None:
        with self.core.db.writing() as connection:
            connection.execute(statement)


async def _deliver(target: str, payload: dict[str, Any], shell: dict[str, str] | None) -> None:
    if target.startswith(("http://", "https://")):
        await in_thread(lambda: _post(target, payload))
        return
    process = _start(target, payload, shell)
    if status := await in_thread(process.wait):
        log.warning("the notify command of %s exited with status %d", payload["id"], status)


def _start(command: str, payload: dict[str, Any], shell: dict[str, str] | None) -> subprocess.Popen[bytes]:
    """What the job is called and why it ended reach the command as variables, never as part of its text."""
    facts = {"MONKEY_JOB_ID": payload["id"], "MONKEY_STATE": payload["state"], "MONKEY_MESSAGE": payload["text"]}
    try:
        with tempfile.TemporaryFile() as stdin:
            stdin.write(json.dumps(payload).encode())
            stdin.seek(0)
            return subprocess.Popen(
                ["/bin/sh", "-c", command],
                cwd=payload["folder"] if os.path.isdir(payload["folder"]) else "/",
                env={**(shell or os.environ), **facts},
                stdin=stdin,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
    except OSError as error:
        raise NotDelivered(str(error)) from None


def _post(url: str, payload: dict[str, Any]) -> None:
    import http.client
    import urllib.error
    import urllib.request

    # Slack and Teams read `text`, and Discord `content`. The URL is often a secret, so no message here repeats it.
    body = json.dumps({**payload, "content": payload["text"][:2000]}).encode()
    headers = {"Content-Type": "application/json", "User-Agent": "monkey"}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=30) as response:
            if response.url != url:
                log.warning("the webhook of %s redirects, which drops the message; give its last URL", payload["id"])
    except urllib.error.HTTPError as error:
        if error.code in (408, 429) or error.code >= 500:
            raise NotDelivered(f"HTTP {error.code}") from None
        log.warning("the webhook of %s answered HTTP %d", payload["id"], error.code)
    except urllib.error.URLError as error:  # it could not connect, or send
        raise NotDelivered(str(error.reason)) from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        log.warning("the webhook of %s gave no answer (%s); it is not sent again", payload["id"], type(error).__name__)
