"""Makes and deletes the Jobs of launches. One whose pod the namespace refuses is made again, if that can mend it."""

import asyncio
import os

from monkey.agent import files
from monkey.providers.kubernetes import states
from monkey.providers.kubernetes.api import Cluster
from monkey.providers.kubernetes.manifests import ATTEMPT, PRIVATE_VOLUME, Object
from monkey.providers.kubernetes.policy import Policy

_GENERATED = ("controller-uid", "job-name")  # labels, with a prefix or without
_KEPT = ("backoffLimit", "ttlSecondsAfterFinished", "podFailurePolicy")


class Jobs:
    def __init__(self, cluster: Cluster, folder: str) -> None:
        """A Job's template cannot be changed. While one is replaced, `folder` has its manifest, in case of a crash."""
        self.policy = Policy()
        self._cluster = cluster
        self._folder = folder
        self._replacing = asyncio.Lock()
        self._deleted: set[str] = set()  # since the last survey began

    async def create(self, manifest: Object) -> Object:
        job = await self._cluster.create("jobs", self.policy.fit(manifest))
        metadata = job["metadata"]
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": metadata["name"], "uid": metadata["uid"]}
        await self._give_secret(job, [owner])  # so that it goes with the Job, even if the core never returns
        return job

    async def delete(self, name: str) -> None:
        async with self._replacing:
            self._deleted.add(name)
            files.remove(f"{self._folder}/{name}")
        await self._cluster.delete("jobs", name)

    async def survey(self, selector: str, names: list[str]) -> dict[str, states.Found]:
        """Of these names, whether their Jobs are there or not."""
        self._deleted.clear()
        listed, unfinished = await states.survey(self._cluster, selector), files.names_in(self._folder)
        found = {name: listed.get(name, states.Found(None, states.DELETED)) for name in names}
        for name, (job, _, refusal) in found.items():
            if job and refusal:
                self.policy.learn(refusal)
            fitted = self.policy.fit(job) if job and refusal else job
            if fitted != job or name in unfinished:
                await self._replace(name, fitted if fitted != job else None)
                found[name] = states.Found(job, states.REPLACED)
        return found

    async def _replace(self, name: str, fitted: Object | None) -> None:
        """With no `fitted`, it finishes what was begun."""
        path = f"{self._folder}/{name}"
        async with self._replacing:
            if name in self._deleted:
                return
            if fitted:
                os.makedirs(self._folder, 0o700, exist_ok=True)
                files.write_json(path, _as_new(fitted))
                await self._give_secret(fitted, None)
                await self._cluster.delete("jobs", name)
            made = await self.create(files.read_json(path))
            if "deletionTimestamp" not in made["metadata"]:  # A finalizer may hold the old one for a while.
                files.remove(path)

    async def _give_secret(self, job: Object, owners: list[Object] | None) -> None:
        if any(each["name"] == PRIVATE_VOLUME for each in job["spec"]["template"]["spec"]["volumes"]):
            change = {"metadata": {"ownerReferences": owners}}
            await self._cluster.request("PATCH", f"secrets/{job['metadata']['name']}", change)


def _as_new(job: Object) -> Object:
    """Less what Kubernetes has added."""

    def labels(metadata: Object) -> Object:
        return {key: value for key, value in metadata["labels"].items() if key.rpartition("/")[2] not in _GENERATED}

    old, template = job["metadata"], job["spec"]["template"]
    metadata = {"name": old["name"], "labels": labels(old), "annotations": {ATTEMPT: old["annotations"][ATTEMPT]}}
    spec = {key: job["spec"][key] for key in _KEPT if key in job["spec"]}
    spec["template"] = {**template, "metadata": {**template["metadata"], "labels": labels(template["metadata"])}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
