"""Refuses a request that is too large or too deep, before anything is spent on parsing it."""

import asyncio
import contextlib
import json
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from starlette.types import Message, Receive, Scope, Send

LARGEST_BODY = 16 << 20
LARGEST_SWEEP = 128 << 20
DEEPEST = 64

_STREAMS = "/v1/lines/"  # uploads and shells, which have no end and are never held in memory
_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_ALL_ELSE = bytes(set(range(256)) - set(b'[]{}"'))


async def screen(scope: "Scope", receive: "Receive", send: "Send") -> "Receive | None":
    """What the application is to read the request from. None if it has been refused, or its client has gone."""
    if scope["path"].startswith(_STREAMS):
        return receive
    most = LARGEST_SWEEP if scope["path"] == "/v1/sweeps" else LARGEST_BODY
    announced, size, pieces, more = int(dict(scope["headers"]).get(b"content-length", 0)), 0, [], True
    while more and max(announced, size) <= most:
        if (message := await receive())["type"] != "http.request":
            return None
        pieces.append(message.get("body", b""))
        size, more = size + len(pieces[-1]), message.get("more_body", False)
    if max(announced, size) > most:
        why = f"This request is over the limit of {most >> 20} MiB. Put large values in files, and name those."
        await refuse(send, 413, why, receive if more else None)
        return None
    if is_too_deep(body := b"".join(pieces)):
        await refuse(send, 400, f"This request nests values over {DEEPEST} deep. Flatten them.", None)
        return None
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> "Message":
        return unread.pop() if unread else await receive()

    return replay


def is_too_deep(body: bytes) -> bool:
    """In whole passes over the bytes, since a loop in Python would take seconds over a large sweep."""
    if body.count(b"[") + body.count(b"{") <= DEEPEST:
        return False
    bare = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_AS_BRACKETS, _ALL_ELSE).replace(b'""', b"")
    brackets = re.sub(rb'"[^"]*"', b"", bare)
    if b"[" * (DEEPEST + 1) in brackets:
        return True
    for _ in range(DEEPEST):
        if b"[]" not in brackets:
            return brackets.count(b"[") > DEEPEST  # if any are left it is no JSON, and the parser says so
        brackets = brackets.replace(b"[]", b"")  # the innermost
    return bool(brackets)


async def refuse(send: "Send", status: int, message: str, rest: "Receive | None") -> None:
    await reply(send, status, {"error": message}, rest)


async def reply(send: "Send", status: int, value: object, rest: "Receive | None" = None) -> None:
    """Without FastAPI. What is left of the request in `rest` is read and dropped."""
    body = json.dumps(value).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    headers += [(b"www-authenticate", b"Bearer")] * (status == 401)
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body, "more_body": True})
    with contextlib.suppress(TimeoutError):  # a client reads the answer only once it has sent all
        async with asyncio.timeout(10):
            while rest and (await rest()).get("more_body"):
                pass
    await send({"type": "http.response.body", "body": b""})
