"""Requests to the bucket that the core has signed. A machine has no key of its own, and no error repeats a URL."""

from __future__ import annotations

import http.client
import re
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import Any, Mapping

from .. import files

_TRIES = 4


def get(download: Mapping[str, Any], span: tuple[int, int] | None = None) -> bytes:
    ranged = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
    return _send(urllib.request.Request(download["url"], headers={**download["headers"], **ranged}))


def post(upload: Mapping[str, Any], key: str, data: bytes) -> None:
    if not upload["fields"]:  # a token in place of a policy
        url = f"{upload['url'].rstrip('/')}/{urllib.parse.quote(key)}"
        _send(urllib.request.Request(url, data, upload["headers"], method="PUT"))
        return
    boundary = files.unique_name() + files.unique_name()
    part = f"--{boundary}\r\nContent-Disposition: form-data; name="
    head = "".join(f'{part}"{name}"\r\n\r\n{value}\r\n' for name, value in {"key": key, **upload["fields"]}.items())
    body = [f'{head}{part}"file"; filename="file"\r\n\r\n'.encode(), data, f"\r\n--{boundary}--\r\n".encode()]
    headers = {"Content-Type": f"multipart/form-data; boundary={boundary}", "Content-Length": str(sum(map(len, body)))}
    _send(urllib.request.Request(upload["url"], body, {**upload["headers"], **headers}))


def _send(request: urllib.request.Request) -> bytes:
    for tried in range(_TRIES):
        time.sleep(0.1 * (3**tried - 1))
        try:
            with urllib.request.urlopen(request, timeout=60) as reply:
                return bytes(reply.read())
        except urllib.error.HTTPError as error:
            code = re.search(rb"<Code>(\w+)</Code>", error.read(4096))
            why = f"the bucket answered {error.code} {code[1].decode() if code else error.reason}"
            if error.code < 500 and error.code not in (408, 429):
                break
        except (OSError, http.client.HTTPException) as error:
            why = f"the bucket did not answer ({getattr(error, 'reason', error)})"
    raise OSError(why)
