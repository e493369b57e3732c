"""What a namespace demands of pods: by a LimitRange, a quota, or its level of pod security.

Monkey's Role may read none of these, and Kubernetes applies them only when a Job tries to make its pod. So they are
learnt from that refusal, and no pod is restricted where nothing demands it.
"""

import copy
import re
import time
from decimal import Decimal

from kubernetes.utils import parse_quantity

from monkey.providers.kubernetes.manifests import CONTAINER, Object

USER = 1000  # for an image that would run as root where that is forbidden
_REMEMBERED = 600.0  # seconds; a rule may since have been lifted

_BOUND = re.compile(r"(minimum|maximum) (cpu|memory) usage per (?:Container|Pod) is ([\d.]+\w*?)[,.] ")
_CPU_LIMIT = re.compile(r"or equal to cpu limit|maximum cpu usage|cpu max limit to request|must specify .*limits\.cpu")
_RESTRICTED = 'violates PodSecurity "restricted'
_REMEDIES = {
    "(minimum|maximum) cpu usage": "change --cpus",
    "(minimum|maximum) memory usage|must specify .*memory": "give a --memory that it allows",
    "runAsUser=0": "jobs run as the user who made Monkey's folder on the volume, so give the provider a new `path`, "
    "and have no `runAsUser: 0` in `pod_template`",
    "usage per|must specify|request ratio|violates PodSecurity|is invalid": "mend that in `pod_template`",
}


def remedy(refusal: str) -> str | None:
    """For a refusal that waiting will not end, unlike a quota that is used up."""
    return next((advice for pattern, advice in _REMEDIES.items() if re.search(pattern, refusal)), None)


class Policy:
    def __init__(self) -> None:
        self._refusals: dict[str, float] = {}

    def learn(self, refusal: str) -> None:
        if remedy(refusal):
            self._refusals[refusal] = time.monotonic()

    def fit(self, job: Object, *, may_shrink: bool = False) -> Object:
        """The Job with what is demanded, where it does not say otherwise. Only the gateway can do with less."""
        self._refusals = {said: at for said, at in self._refusals.items() if time.monotonic() - at < _REMEMBERED}
        said, fitted = "\n".join(self._refusals), copy.deepcopy(job)
        pod = fitted["spec"]["template"]["spec"]
        if _RESTRICTED in said:
            _restrict(pod)
        (ours,) = (each for each in pod["containers"] if each["name"] == CONTAINER)
        requests, limits = ours["resources"].get("requests", {}), ours["resources"].get("limits", {})
        if _CPU_LIMIT.search(said):
            limits.setdefault("cpu", requests["cpu"])
        for bound, resource, amount in _BOUND.findall(said):
            for amounts in (requests, limits):
                excess = _number(amounts.get(resource, amount)) - _number(amount)
                if excess < 0 if bound == "minimum" else excess > 0 and may_shrink:
                    amounts[resource] = amount
        ours["resources"] |= {"limits": limits} if limits else {}
        return fitted


def _number(quantity: object) -> Decimal:
    return Decimal(parse_quantity(quantity))


def _restrict(pod: Object) -> None:
    """As the standard `restricted` asks. It sets no `fsGroup`, which would change the owners on a shared volume."""
    context = {"runAsNonRoot": True, "runAsUser": USER, "seccompProfile": {"type": "RuntimeDefault"}}
    pod["securityContext"] = context | pod.get("securityContext", {})
    for container in (*pod.get("initContainers", ()), *pod["containers"]):
        own = container["securityContext"] = {"allowPrivilegeEscalation": False} | container.get("securityContext", {})
        own["capabilities"] = {"drop": ["ALL"]} | own.get("capabilities", {})
