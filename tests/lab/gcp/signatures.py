"""Checks Cloud Storage's V4 signatures: on URLs, and on the policies of upload forms."""

import base64
import hashlib
import json
import time
from datetime import datetime
from email.parser import BytesHeaderParser
from urllib.parse import quote

from tests.lab.gcp.accounts import Account, Accounts
from tests.lab.gcp.web import Refusal, Request

_ALGORITHM = "GOOG4-RSA-SHA256"
_WEEK = 7 * 86400


def url_signer(request: Request, accounts: Accounts) -> Account:
    query = request.query
    signature = query.pop("X-Goog-Signature")
    lifetime = int(query["X-Goog-Expires"])
    _check_life(query["X-Goog-Date"], _seconds(query["X-Goog-Date"]) + lifetime)
    headers = query["X-Goog-SignedHeaders"].split(";")
    unsigned = [name for name in request.headers if name.lower().startswith("x-goog-") and name.lower() not in headers]
    if "host" not in headers or unsigned:
        raise Refusal(400, "MalformedSecurityHeader", "The host and every x-goog- header must be signed")
    canonical = [
        request.verb,
        request.path,
        "&".join(sorted(f"{quote(name, safe='')}={quote(value, safe='')}" for name, value in query.items())),
        *(f"{name}:{request.headers.get(name, '').strip()}" for name in headers),
        "",
        ";".join(headers),
        "UNSIGNED-PAYLOAD",
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    scope = query["X-Goog-Credential"].partition("/")[2]
    message = "\n".join([query["X-Goog-Algorithm"], query["X-Goog-Date"], scope, digest])
    return _signer({name.lower(): value for name, value in query.items()}, message, signature, accounts)


def read_form(request: Request) -> tuple[dict[str, str], bytes]:
    """An upload form's fields, and its file, which must come last."""
    parts = (b"\r\n" + request.body).split(b"\r\n--" + str(request.headers.get_boundary()).encode())[1:-1]
    fields = {}
    for part in parts:
        head, _, value = part.removeprefix(b"\r\n").partition(b"\r\n\r\n")
        name = BytesHeaderParser().parsebytes(head).get_param("name", header="Content-Disposition").lower()
        if name == "file" and part is parts[-1]:
            return fields, value
        fields[name] = value.decode(errors="replace")
    raise Refusal(400, "InvalidArgument", "The form's last field must be the file")


def form_signer(bucket: str, fields: dict[str, str], size: int, accounts: Accounts) -> Account:
    account = _signer(fields, fields["policy"], fields["x-goog-signature"], accounts)
    policy = json.loads(base64.b64decode(fields["policy"]))
    _check_life(fields["x-goog-date"], _seconds(policy["expiration"]))
    given = {**fields, "bucket": bucket}
    uncovered = set(given) - {"policy", "x-goog-signature"}
    for condition in policy["conditions"]:
        operator, name, value = ("eq", *next(iter(condition.items()))) if isinstance(condition, dict) else condition
        if operator == "content-length-range":
            holds = name <= size <= value
        else:
            name = name.removeprefix("$").lower()
            uncovered.discard(name)
            holds = {"eq": str.__eq__, "starts-with": str.startswith}[operator](given.get(name, ""), value)
        if not holds:
            raise Refusal(400, "InvalidPolicyDocument", f"Failed condition: {json.dumps(condition)}")
    if uncovered:
        raise Refusal(400, "InvalidPolicyDocument", f"Policy did not reference these fields: {sorted(uncovered)}")
    return account


def _signer(fields: dict[str, str], message: str, signature: str, accounts: Accounts) -> Account:
    email, day, _location, *service = fields["x-goog-credential"].split("/")
    expected = _ALGORITHM, fields["x-goog-date"][:8], ["storage", "goog4_request"]
    if (fields["x-goog-algorithm"], day, service) != expected:
        raise Refusal(400, "InvalidArgument", "The algorithm or the credential's scope is wrong")
    if email not in accounts or not accounts[email].signed(message.encode(), bytes.fromhex(signature)):
        raise Refusal(403, "SignatureDoesNotMatch", "The request signature does not match")
    return accounts[email]


def _check_life(signed_at: str, expiry: float) -> None:
    if expiry - _seconds(signed_at) > _WEEK:
        raise Refusal(400, "InvalidArgument", "A signature lasts seven days at most")
    if not _seconds(signed_at) - 900 <= time.time() <= expiry:
        raise Refusal(400, "ExpiredToken", "The provided token has expired")


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
