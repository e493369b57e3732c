"""What schemathesis cannot guess: which jobs, files and providers exist, and what a good refusal looks like."""

import json
import os
import zlib

import schemathesis

from monkey.agent.storage.manifest import EMPTY

JOBS = os.environ["FUZZ_JOBS"].split()
# Left to chance, these would have nearly every submit refused before the rest of it is looked at.
NAMING = ("seed", "data", "downloads", "outputs", "mounts", "providers", "only_providers", "instance", "cluster")
NAMING += ("after", "earlier_code", "attempt_code", "start", "start_from", "resume")


@schemathesis.hook
def before_call(context, case, kwargs):
    """Three requests in four are given things that exist. The others go as they were made."""
    draw = zlib.crc32(ascii((case.body, case.query)).encode())
    job = JOBS[draw // 4 % len(JOBS)]
    for values in (case.query, case.body):
        if not isinstance(values, dict):
            continue
        if "seconds" in values or case.path == "/v1/wait":
            values["seconds"] = 0
        if draw % 4 and case.path != "/v1/remove":
            known = {"job": job, "id": job, "to": job, "jobs": [job], "request": str(draw), "provider": "lab"}
            values.update({key: value for key, value in known.items() if key in values})
            if case.path == "/v1/sweeps" and isinstance(values.get("plan", {}), dict):
                points = values["points"] = values.get("points") or [{}]
                values["plan"] = values.get("plan", {}) | {"trials": len(points) if isinstance(points, list) else 1}
            if isinstance(spec := values.get("spec"), dict) and "code" in spec:
                values["spec"] = {key: value for key, value in spec.items() if key not in NAMING} | {"code": EMPTY}


@schemathesis.check
def refusals_explain_themselves(context, response, case):
    if 400 <= response.status_code < 500 and response.status_code not in (404, 405):
        message = json.loads(response.content).get("error")
        assert message and "The core failed" not in message, f"an unclear refusal: {response.content[:300]}"
