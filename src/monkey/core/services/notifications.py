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
from collections.abc import Mapping
from typing import Any

from monkey.agent.runner.masking import Mask
from monkey.common.errors import MonkeyError
from monkey.core import tasks
from monkey.core.results.job_views import JobViews
from monkey.core.results.sweep_views import SweepViews
from monkey.core.store.errors import Unreachable
from monkey.core.store.history import Notice
from monkey.core.store.job_store import JobStore
from monkey.core.store.secrets import SecretStore
from monkey.providers.transport.connection import in_thread
from monkey.spec.sweeps.plan import is_sweep

log = logging.getLogger(__name__)

_GIVE_UP_AFTER = 86400
_LONGEST_PAUSE = 300
_OWN_WORDS = ("id", "state", "folder")  # a command relies on these, and the job has no say in them


class NotDelivered(Exception):
    pass


class Notifier:
    """Sends each stored notice. A target that cannot be reached is tried again for a day."""

    def __init__(
        self, store: JobStore, secret_store: SecretStore, job_views: JobViews, sweep_views: SweepViews
    ) -> None:
        self._store = store
        self._secret_store = secret_store
        self._job_views = job_views
        self._sweep_views = sweep_views
        self._sending: dict[int, asyncio.Task[None]] = {}
        store.notices_due.subscribe(self.send_due)

    def send_due(self) -> None:
        try:
            for notice in self._store.history.notices():
                if notice.id not in self._sending:
                    self._sending[notice.id] = asyncio.create_task(self._send(notice))
        except Unreachable:
            asyncio.get_running_loop().call_later(1, self.send_due)

    async def close(self) -> None:
        await tasks.end(self._sending.values())

    async def _send(self, notice: Notice) -> None:
        """One that fails for any reason but the database stays stored, for the next core."""
        try:
            if self._store.knows(notice.subject):
                await self._try_targets(notice)
            self._store.drop_notice(notice.id)
        except Unreachable:
            asyncio.get_running_loop().call_later(1, self.send_due)
        except Exception as error:
            log.warning("could not send the notice of %s: %s", notice.subject, error)
            return
        del self._sending[notice.id]

    async def _try_targets(self, notice: Notice) -> None:
        payload, private = await self._describe(notice.subject), self._store.details(notice.subject).private
        confidential, tried = self._secret_store.get(private), set(notice.tried)
        if not confidential:
            raise MonkeyError("its targets are gone from the home's private folder")
        mask = Mask([*confidential.secrets.values(), *confidential.keys_in_files()])
        payload = {key: value if key in _OWN_WORDS else mask.value(value) for key, value in payload.items()}
        pause = 1.0
        while left := [n for n in range(len(confidential.notify)) if n not in tried]:
            for number in left:
                self._store.mark_notice(notice.id, tried := tried | {number})
                try:
                    await _deliver(confidential.notify[number], payload, confidential.shell)
                except NotDelivered as error:
                    log.warning("the notice of %s did not reach target %d: %s", notice.subject, number + 1, error)
                    if time.time() - notice.created_at < _GIVE_UP_AFTER:
                        self._store.mark_notice(notice.id, tried := tried - {number})
            if len(tried) < len(confidential.notify):
                await asyncio.sleep(pause := min(_LONGEST_PAUSE, pause * 2))

    async def _describe(self, subject: str) -> dict[str, object]:
        view = await self._sweep_views.full(subject) if is_sweep(subject) else self._job_views.full(subject)
        reason = f": {view['reason']}" if view["reason"] not in (None, view["state"]) else ""
        shown = {key: value for key, value in view.items() if key != "env"}  # It is leaving the machine.
        return {**shown, "text": f"{subject} ({view['name']}) {view['state']}{reason}"}


async def _deliver(target: str, payload: Mapping[str, Any], shell: dict[str, str] | None) -> None:
    if target.startswith(("http://", "https://")):
        await in_thread(lambda: _post(target, payload))
        return
    process = _start(target, payload, shell)
    if status := await in_thread(process.wait):
        log.warning("the notify command of %s exited with status %d", payload["id"], status)


def _start(command: str, payload: Mapping[str, Any], shell: dict[str, str] | None) -> subprocess.Popen[bytes]:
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


def _post(url: str, payload: Mapping[str, Any]) -> None:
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
