"""Google's refusals, sorted by what Monkey should do next."""

from typing import Any

import requests

from monkey.providers.cloud.backend import CloudError, Denied, NoCapacity, OverQuota, Rejected, Unsure


class Missing(Rejected):
    pass


class Exists(Rejected):
    pass


class PastTheEnd(Rejected):
    """The object has none of the bytes that were asked for."""


class InUse(Rejected):
    """Another resource depends on it, or it is still being made or deleted."""


class Forbidden(Denied):
    """The credentials are good, and lack a right."""


_THROTTLED = {"rateLimitExceeded", "userRateLimitExceeded"}  # which may come as 403
_IN_USE = {"resourceInUseByAnotherResource", "resourceNotReady"}
_MORE_QUOTA = "ask for more under IAM & Admin > Quotas"
_ROLE = "docs/guides/machines/gcp.md lists the rights that Monkey needs"


def of_response(response: requests.Response) -> CloudError:
    status = response.status_code
    try:
        error = response.json()["error"]
        said, reason = error["message"].rstrip("."), error.get("errors", [{}])[0].get("reason")
    except (ValueError, LookupError, TypeError):
        said, reason = f"{status} {response.reason}", None
    if status in (408, 429) or status >= 500 or reason in _THROTTLED:
        return Unsure(f"Google is busy or failing: {said}")
    if reason == "quotaExceeded":
        return OverQuota(f"{said}; {_MORE_QUOTA}")
    if reason in _IN_USE:
        return InUse(said)
    if status == 401 or reason in ("accessNotConfigured", "accountDisabled"):  # Google's message says what to do
        return Denied(f"Google refused: {said}")
    if status == 403:
        return Forbidden(f"Google refused: {said}; {_ROLE}")
    return {404: Missing, 409: Exists, 416: PastTheEnd}.get(status, Rejected)(said)


def of_operation(operation: dict[str, Any]) -> CloudError:
    """Why a finished operation failed. It is never Unsure, since asking again returns the same operation."""
    error = operation["error"]["errors"][0]
    code, status = error.get("code", ""), operation.get("httpErrorStatusCode", 500)
    said = error.get("message", code).rstrip(".")
    if code == "QUOTA_EXCEEDED":
        return OverQuota(f"{said}; {_MORE_QUOTA}")
    if code in ("RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", "RESOURCE_NOT_READY"):
        return InUse(said)
    # UNSUPPORTED_OPERATION is how a machine that was preempted while it was being made is reported.
    if "EXHAUSTED" in code or "RATE_EXCEEDED" in code or code == "UNSUPPORTED_OPERATION" or status >= 500:
        return NoCapacity(said)
    if status == 403 or code == "SERVICE_ACCOUNT_ACCESS_DENIED":
        return Forbidden(f"Google refused: {said}; {_ROLE}")
    return {404: Missing, 409: Exists}.get(status, Rejected)(said)
