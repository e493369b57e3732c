"""What a Job and its pods say of a launch whose runner has not said how it ended."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from monkey.agent.site.facts import Ending
from monkey.agent.site.order import Cause
from monkey.providers.base.status_poller import Phase, Status
from monkey.providers.contract import Trouble
from monkey.providers.kubernetes import policy
from monkey.providers.kubernetes.api import Cluster
from monkey.providers.kubernetes.manifests import CONTAINER, NAME, Object

DELETED = Status(Phase.ENDED, "its Job was deleted", {"cause": Cause.CANCELLED, "detail": "its Job was deleted"})
ENDING = Status(Phase.ALIVE, "its pod has ended")  # and the Job is a moment behind
REPLACED = Status(Phase.WAITING, "its Job is being made again, to meet the rules of its namespace")
_PODLESS = Status(Phase.WAITING, "waiting for its pod")
_HOPELESS = ("InvalidImageName", "ErrImageNeverPull")
_MAY_PASS = ("ErrImagePull", "ImagePullBackOff", "CreateContainerConfigError", "CreateContainerError")
_NO_SUCH_IMAGE = re.compile(r"not found|manifest unknown|access denied|does not exist|unauthorized", re.IGNORECASE)
_REJECTED = re.compile(r"OutOf|UnexpectedAdmissionError|NodeAffinity|NodeShutdown|TopologyAffinityError")
_TIMEOUT = 45.0
_SILENT_NODE = 300.0


class Found(NamedTuple):
    job: Object | None
    status: Status
    refusal: str | None = None  # why its pod cannot be created


async def survey(cluster: Cluster, selector: str) -> dict[str, Found]:
    """Each Job that the labels pick, by name. One that has been deleted is there for as long as it has a pod."""
    jobs = {job["metadata"]["name"]: job for job in await cluster.list("jobs", labelSelector=selector)}
    pods: defaultdict[str, list[Object]] = defaultdict(list)
    for pod in await cluster.list("pods", labelSelector=selector):
        pods[pod["metadata"]["labels"][NAME]].append(pod)
    warnings: dict[str, str] = {}
    if any(all(pod["status"]["phase"] in ("Pending", "Failed") for pod in pods.get(name, ())) for name in jobs):
        warnings = await _warnings(cluster)
    return {name: _judge(jobs.get(name), pods[name], warnings) for name in {*jobs, *pods}}


async def _warnings(cluster: Cluster) -> dict[str, str]:
    """The latest, by each object's uid. Only an event says why a pod cannot be made or its volume mounted."""
    try:
        events = await cluster.list("events", fieldSelector="type=Warning")
    except Trouble:
        return {}
    events = [each for each in events if each.get("reason") in ("FailedCreate", "FailedMount", "FailedAttachVolume")]
    events.sort(key=lambda event: event.get("lastTimestamp") or "")
    # Each try names another pod, which is no news.
    return {
        e["involvedObject"].get("uid"): re.sub(r'^Error creating: (?:pods|Pod) "\S+" ', "it ", e["message"])
        for e in events
    }


def _judge(job: Object | None, pods: list[Object], warnings: dict[str, str]) -> Found:
    status = _status_of(job, pods, warnings)
    if not (job and status is _PODLESS and (refusal := warnings.get(job["metadata"]["uid"]))):
        return Found(job, status)
    reason = f"its pod cannot be created: {refusal}"
    if not (remedy := policy.remedy(refusal)):
        return Found(job, Status(Phase.WAITING, reason), refusal)
    return Found(job, _ended(Cause.BROKEN, f"{reason}; {remedy}"), refusal)


def _status_of(job: Object | None, pods: list[Object], warnings: dict[str, str]) -> Status:
    pods = sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])
    if live := [pod for pod in pods if pod["status"]["phase"] not in ("Succeeded", "Failed")]:
        return _of_live(live[-1], warnings)
    if not job:
        return DELETED
    ended = _condition(job, "Failed", "True") or _condition(job, "Complete", "True")
    if ended:
        return _of_ended(pods[-1] if pods else None, ended)
    if job["spec"].get("suspend"):
        return Status(Phase.WAITING, "its Job is suspended, as while it waits in a Kueue queue")
    if any(map(_has_failed_for_good, pods)):
        return ENDING
    return _PODLESS


def _has_failed_for_good(pod: Object) -> bool:
    return not _condition(pod, "DisruptionTarget", "True") and "deletionTimestamp" not in pod["metadata"]


def _of_live(pod: Object, warnings: dict[str, str]) -> Status:
    name, status = pod["metadata"]["name"], pod["status"]
    where = name if "running" in _state(pod) else None
    if "deletionTimestamp" in pod["metadata"]:
        ending = Ending(cause=Cause.VANISHED, detail="its pod was deleted, and its node does not answer")
        timeout = pod["spec"]["terminationGracePeriodSeconds"] + _SILENT_NODE
        return Status(Phase.ALIVE, f"its pod {name} is being evicted or deleted", ending, timeout, where)
    if "terminated" in _state(pod):
        return ENDING
    if not pod["spec"].get("nodeName"):
        unplaced = re.split(
            r"\.? (no new claims|preemption:)", (_condition(pod, "PodScheduled", "False") or {}).get("message", "")
        )[0]
        return Status(Phase.WAITING, f"no node has room for its pod: {unplaced}" if unplaced else "waiting for a node")
    for container in [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]:
        waiting = container["state"].get("waiting", {})
        if (reason := waiting.get("reason")) in (*_HOPELESS, *_MAY_PASS):
            said, is_image = waiting.get("message", reason)[:600], "Image" in reason
            story = f"the image {container['image']} cannot be pulled" if is_image else "its container cannot be made"
            ended = _ended(Cause.BROKEN, f"{story} ({said})" + "; check its name" * is_image)
            if reason in _HOPELESS or (is_image and _NO_SUCH_IMAGE.search(said)):
                return ended
            return replace(ended, phase=Phase.ALIVE, timeout=_TIMEOUT)
    if not where and (warning := warnings.get(pod["metadata"]["uid"])):
        return Status(Phase.WAITING, f"its pod cannot start: {warning[:600]}")
    return Status(Phase.ALIVE, f"its pod is starting on {pod['spec']['nodeName']}", where=where)


def _of_ended(pod: Object | None, condition: Object) -> Status:
    end = _state(pod).get("terminated", {}) if pod else {}
    said = " ".join((end.get("message") or (pod and pod["status"].get("message")) or "").split())[-400:]
    if end.get("reason") == "OOMKilled":
        return Status(Phase.ENDED, "it ran out of memory", Ending(cause=Cause.OUT_OF_MEMORY))
    if condition.get("reason") == "DeadlineExceeded":
        return _ended(Cause.BROKEN, "its Job reached the deadline that the cluster gave it")
    if end.get("reason") in ("StartError", "ContainerCannotRun"):
        remedy = "the image needs Python 3.8 or newer, as python3"
        return _ended(Cause.BROKEN, f"its container could not start ({said}); {remedy}")
    if pod and _REJECTED.match(pod["status"].get("reason", "")):
        return _ended(Cause.VANISHED, f"its node turned the pod away: {said}")
    if pod and pod["status"].get("reason") == "Evicted" and _has_failed_for_good(pod):
        return _ended(Cause.BROKEN, f"its pod broke a limit of its own: {said}")
    if not pod or not _has_failed_for_good(pod) or end.get("exitCode") in (75, 137, 143):
        return _ended(Cause.VANISHED, "its pod was evicted or deleted")
    return _ended(Cause.BROKEN, f"its pod ended before Monkey's runner did: {said or 'see its init containers'}")


def _ended(cause: str, detail: str) -> Status:
    return Status(Phase.ENDED, detail, Ending(cause=cause, detail=detail))


def _state(pod: Object) -> Object:
    states = (each["state"] for each in pod["status"].get("containerStatuses", ()) if each["name"] == CONTAINER)
    return next(states, {})


def _condition(thing: Object, kind: str, value: str) -> Object | None:
    conditions = thing["status"].get("conditions") or ()
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, value)), None)
