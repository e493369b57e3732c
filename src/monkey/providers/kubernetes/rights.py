"""What Monkey must be allowed in its namespace. deploy/kubernetes-role.yml grants it."""

import asyncio

from monkey.providers.contract import Finding
from monkey.providers.kubernetes.api import ROLE_ADVICE, Cluster

NEEDED = {
    "jobs": ("create", "get", "list", "delete"),
    "pods": ("list",),
    "pods/exec": ("create", "get"),
    "secrets": ("create", "patch", "delete"),
    "events": ("list",),
}


async def missing(cluster: Cluster) -> list[str]:
    namespace = (await cluster.log_in()).namespace

    async def lacks(verb: str, path: str) -> bool:
        resource, _, part = path.partition("/")
        asked = {"namespace": namespace, "verb": verb, "resource": resource, "subresource": part}
        review = {"spec": {"resourceAttributes": {**asked, "group": "batch" if resource == "jobs" else ""}}}
        return not (await cluster.request("POST", "selfsubjectaccessreviews", review))["status"]["allowed"]

    wanted = [(verb, path) for path, verbs in NEEDED.items() for verb in verbs]
    answers = await asyncio.gather(*(lacks(*each) for each in wanted))
    return [" ".join(each) for each, is_lacking in zip(wanted, answers, strict=True) if is_lacking]


def finding(lacking: list[str]) -> Finding:
    if lacking:
        return Finding("rights", False, f"you may not {', '.join(lacking)}", ROLE_ADVICE)
    return Finding("rights", True, "all that jobs need")
