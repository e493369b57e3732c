"""The objects that Monkey makes. Nothing of a job's command or variables is in them: the runner reads the order."""

import json
import re
from dataclasses import dataclass
from typing import Any

from monkey.agent.engines.runner import RESTART
from monkey.agent.site.order import Order, Private
from monkey.providers.transport import bundle

Object = dict[str, Any]

CONTAINER = "job"
VOLUME = "/shared"
OWN_DISK = "/monkey"
PRIVATE_FILE = "/var/run/monkey/private.json"
PRIVATE_VOLUME = "private"
CORE, NAME, ATTEMPT = "monkey/core", "monkey/name", "monkey/attempt"
_LABELS = {"app.kubernetes.io/managed-by": "monkey"}
_GATEWAY = {"cpu": "250m", "memory": "512Mi"}
_KEPT_FOR = 30 * 86400  # a finished Job, in case the core never returns

# Waits for its order, but only while a core is at work in the pod or lately was. A gateway's order never comes.
_MAIN = """\
import glob, os, signal, sys, time
site, agent, launch, timeout, mode = sys.argv[1:]
signal.signal(signal.SIGTERM, lambda *_: sys.exit(75))
def is_agent(pid):
    try:
        return int(pid) != os.getpid() and b"monkey-agent" in open(f"/proc/{pid}/cmdline", "rb").read()
    except (OSError, ValueError):
        return False
def has_order():  # by listing, since a network file system would remember that a name was absent
    try:
        return launch in os.listdir(f"{site}/launches") and "order.json" in os.listdir(f"{site}/launches/{launch}")
    except OSError:
        return False
heard = time.monotonic()
while mode == "gateway" or not has_order():
    if any(map(is_agent, os.listdir("/proc"))):
        heard = time.monotonic()
    elif time.monotonic() - heard > float(timeout):
        sys.exit(0 if mode == "gateway" else 75 if mode == "solo" else f"its order is not in {site}")
    time.sleep(0.5 if mode == "gateway" else 0.05)
sys.path[:0] = [f"{site}/agents/{agent}", *glob.glob(f"{site}/agents/*")]
from monkey_agent.engines import pod
pod.main(site, launch, is_site=mode == "solo")
"""


@dataclass(frozen=True)
class Manifests:
    settings: dict[str, Any]  # the provider's
    core_id: str
    site: str

    @property
    def image(self) -> str:
        return str(self.settings.get("image", "python:3.12"))

    def name(self, launch: str) -> str:
        return f"{launch.replace('.', '-')}-{self.core_id[:6]}"

    def job(self, order: Order, *, has_secrets: bool, uid: int | None, gpu_terms: list[Object]) -> Object:
        """`uid` owns the site. A node must meet one of the `gpu_terms`."""
        name, is_solo = self.name(order.launch), "volume" not in self.settings
        image = order.image or order.request.get("image", self.image)
        pod = self._pod(image, order.launch, 600 if is_solo else 10, "solo" if is_solo else "shared")
        container = pod["containers"][0]
        limits = {
            self.settings.get("gpu_resource", "nvidia.com/gpu"): order.request.get("gpus"),
            "memory": order.memory,
        }
        container["resources"] = {
            "requests": {"cpu": f"{max(1, round(order.cpus * 1000))}m"},
            "limits": {resource: str(amount) for resource, amount in limits.items() if amount},
        }
        if not order.request.get("gpus"):
            container["env"] = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]  # CUDA images ask for all
        else:
            pod["tolerations"] = [{"key": next(iter(limits)), "operator": "Exists", "effect": "NoSchedule"}]
        # Data loaders pass batches through /dev/shm, and the default is 64M.
        _mount(pod, "/dev/shm", {"name": "shm", "emptyDir": {"medium": "Memory"}})
        if has_secrets:
            _mount(pod, PRIVATE_FILE.rpartition("/")[0], {"name": PRIVATE_VOLUME, "secret": {"secretName": name}})
        if uid is not None:
            pod["securityContext"] = {"runAsUser": uid}
        pod["terminationGracePeriodSeconds"] = round(order.grace) + 30  # to store what the command saves

        template: Object = {"metadata": {}, "spec": pod}
        for override in (self.settings.get("pod_template", {}), order.request.get("pod_template", {})):
            template = _merged(template, override)
        _make_sidecars(template["spec"])
        _require_one_of(template["spec"], gpu_terms)
        manifest = self._job(name, template, _KEPT_FOR)
        manifest["metadata"]["annotations"] = {ATTEMPT: str(order.attempt)}
        if not is_solo:
            interrupted = {"containerName": CONTAINER, "operator": "In", "values": [RESTART]}
            rules: list[Object] = [{"onPodConditions": [{"type": "DisruptionTarget"}]}, {"onExitCodes": interrupted}]
            manifest["spec"]["podFailurePolicy"] = {"rules": [{"action": "Ignore", **rule} for rule in rules]}
        return manifest

    def secret(self, order: Order, private: Private) -> Object:
        metadata = {"name": self.name(order.launch), "labels": {**_LABELS, CORE: self.core_id}}
        data = {"private.json": json.dumps(private.portable())}
        return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}

    def gateway(self, name: str, timeout: float) -> Object:
        """A small pod with the volume, for the agent. It runs as the jobs do, and wants none of their hardware."""
        pod, theirs = self._pod(self.image, "none", timeout, "gateway"), self.settings.get("pod_template", {})
        pod |= {"hostname": "gateway", "terminationGracePeriodSeconds": 1}
        spec = theirs.get("spec", {})
        kept = _only(spec, "securityContext", "serviceAccountName", "imagePullSecrets", "tolerations")
        ours = [each for each in spec.get("containers", []) if each["name"] == CONTAINER]
        kept["containers"] = [_only(each, "name", "securityContext", "imagePullPolicy") for each in ours]
        metadata = {
            kind: {key: value for key, value in pairs.items() if not key.startswith("kueue.")}
            for kind, pairs in theirs.get("metadata", {}).items()
        }
        template = _merged(
            {"metadata": metadata, "spec": _merged(pod, kept)}, self.settings.get("gateway_template", {})
        )
        # Its limits are its requests, since shared clusters forbid them to be far apart.
        resources = template["spec"]["containers"][0].setdefault("resources", {})
        requests, limits = resources.get("requests", {}), resources.get("limits", {})
        resources |= {"requests": _GATEWAY | limits | requests, "limits": _GATEWAY | requests | limits}
        return self._job(name, template, 0)

    def _pod(self, image: str, launch: str, timeout: float, mode: str) -> Object:
        words = [self.settings.get("python", "python3"), "-I", "-S", "-c", _MAIN]
        words += [self.site, bundle.digest(), launch, f"{timeout:g}", mode]
        container = {
            "name": CONTAINER,
            "image": image,
            "command": [word.replace("$", "$$") for word in words],  # or Kubernetes would expand it
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        pod: Object = {"restartPolicy": "Never", "enableServiceLinks": False, "containers": [container]}
        if claim := self.settings.get("volume"):
            _mount(pod, VOLUME, {"name": "site", "persistentVolumeClaim": {"claimName": claim}})
        else:
            _mount(pod, OWN_DISK, {"name": "site", "emptyDir": {}})
        return pod

    def _job(self, name: str, template: Object, kept_for: int) -> Object:
        """The Job has the pod's labels too, which is where Kueue looks for its own."""
        labels = {**template["metadata"].get("labels", {}), **_LABELS, CORE: self.core_id, NAME: name}
        template = {**template, "metadata": {**template["metadata"], "labels": dict(labels)}}
        spec = {"backoffLimit": 0, "ttlSecondsAfterFinished": kept_for, "template": template}
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "labels": labels}, "spec": spec}


def folder_of(user: str) -> str:
    return "monkey-" + re.sub(r"[^\w.-]", "_", user)


def _mount(pod: Object, path: str, volume: Object) -> None:
    pod.setdefault("volumes", []).append(volume)
    pod["containers"][0].setdefault("volumeMounts", []).append({"name": volume["name"], "mountPath": path})


def _only(mapping: Object, *keys: str) -> Object:
    return {key: mapping[key] for key in keys if key in mapping}


def _merged(ours: Any, theirs: Any) -> Any:
    """As Kubernetes patches: mappings by key, and lists by each entry's name, or else by adding to them."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return {**ours, **{key: _merged(ours.get(key), value) for key, value in theirs.items()}}
    if isinstance(ours, list) and isinstance(theirs, list) and all(isinstance(each, dict) for each in ours + theirs):
        entries: dict[str, Object] = {}
        for entry in ours + theirs:
            key = entry.get("mountPath") or entry.get("name") or repr(entry)
            entries[key] = _merged(entries.get(key), entry)
        return list(entries.values())
    return json.loads(json.dumps(theirs))  # a copy, as the settings outlive this manifest


def _make_sidecars(pod: Object) -> None:
    """As ordinary containers, they would keep the pod running after the job."""
    pod["containers"], others = pod["containers"][:1], pod["containers"][1:]
    if others:
        pod.setdefault("initContainers", []).extend({**each, "restartPolicy": "Always"} for each in others)


def _require_one_of(pod: Object, expressions: list[Object]) -> None:
    """Beside whatever the template requires. A node needs all of the expressions in any one term."""
    if expressions:
        nodes = pod.setdefault("affinity", {}).setdefault("nodeAffinity", {})
        required = nodes.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {})
        required["nodeSelectorTerms"] = [
            {**term, "matchExpressions": [*term.get("matchExpressions", []), expression]}
            for term in required.get("nodeSelectorTerms") or [{}]
            for expression in expressions
        ]
