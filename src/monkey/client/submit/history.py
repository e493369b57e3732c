"""Going back to a job: running it again, with its own code or with today's, and taking its code out."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict

from monkey.agent import files
from monkey.agent.storage.layout import lay_out
from monkey.agent.storage.manifest import BadManifest
from monkey.agent.storage.store import Store
from monkey.client.connection.client import Client
from monkey.client.connection.stores import at_the_core, bring, kept
from monkey.client.project import leaving
from monkey.client.reporter import Reporter
from monkey.client.submit.flags import provider_names
from monkey.client.submit.inputs import code_as_it_is_now
from monkey.client.submit.options import revision_of
from monkey.client.submit.submitter import as_command, forwarder
from monkey.common.errors import MonkeyError, UsageError
from monkey.spec.job.options import RetryOptions, Words

if TYPE_CHECKING:
    from monkey.spec.views.jobs import FullJobView, JobView
    from monkey.spec.views.sweeps import JobOrSweep


class Checkout(TypedDict):
    id: str
    snapshot: str
    commit: str | None
    dirty: bool
    command: str
    workdir: str
    path: str
    files: int


def retry(
    client: Client,
    jobs: Sequence[str],
    options: RetryOptions,
    reporter: Reporter,
    *,
    latest_code: bool = False,
    command: str | Sequence[object] | None = None,
    checkpoint: int | None = None,
) -> list[JobOrSweep]:
    revision = revision_of(options, as_command(command) if command else None, checkpoint)
    leaving.before_moving(client, jobs, revision.providers, revision.instance, reporter)
    client.home.create()
    # Many jobs that name one port would each take another here, so they get none, as a sweep's trials do.
    alone = client.get("thing", id=jobs[0]) if len(jobs) == 1 else {}
    forward = forwarder(client, alone.get("ports", ()), reporter)
    with kept(Store(client.home.store)):
        found = [client.get("thing", id=each) for each in jobs] if latest_code else []
        now = {each["id"]: code_as_it_is_now(client, each, revision.command or (), reporter) for each in found}
        code, private = ({job: each[part] for job, each in now.items()} for part in (0, 1))
        with at_the_core(client, [digest for each, _ in now.values() for digest in each.snapshots()], reporter):
            changed: list[JobOrSweep] = client.post(
                "actions/retry",
                jobs=jobs,
                code=code,
                files=private,
                revision=revision,
                may_spill=bool(options.get("yes")),
            )
    forward(alone.get("id", ""))
    return changed


def rerun(
    client: Client,
    job: str,
    command: str | Sequence[object] | None,
    reporter: Reporter,
    *,
    provider: Words | None = None,
    instance: str | None = None,
    name: str | None = None,
    unpinned: bool = False,
    secret: Sequence[str] = (),
) -> JobView:
    original: FullJobView = client.get("job", job=job)
    if unset := [each for each in secret if each not in os.environ]:
        raise UsageError(f"The secret {unset[0]} is not set in this shell. Export it and try again.")
    leaving.before_moving(client, [job], provider_names(provider), instance, reporter)
    # One's own are renewed, since tokens expire. Another user's code gets only those that are named.
    offered = [each for each in original["secrets"] if each in (os.environ if original["mine"] else secret)]
    forward = forwarder(client, original["ports"], reporter)
    answer = client.post(
        "reruns",
        request=files.unique_name(),
        job=original["id"],
        name=name,
        command=as_command(command) if command else None,
        providers=provider_names(provider),
        instance=instance,
        secrets={each: os.environ[each] for each in offered},
        unpinned=unpinned,
    )
    for note in answer["notes"]:
        reporter.note(note)
    accepted: JobView = answer["job"]
    forward(accepted["id"])
    return accepted


def checkout(client: Client, job: str, folder: str) -> Checkout:
    info: FullJobView = client.get("job", job=job)
    if os.path.lexists(folder) and not (os.path.isdir(folder) and not os.listdir(folder)):
        raise UsageError(f"{folder} is in the way. Name a folder that is empty or does not exist.")
    try:
        with kept(store := Store(client.home.store)):
            bring(client, info["snapshot"])
            written = lay_out(store, info["snapshot"], folder)
    except (OSError, BadManifest) as error:
        raise MonkeyError(f"Could not write the code of {info['id']}: {error}.") from None
    return Checkout(
        id=info["id"],
        snapshot=info["snapshot"],
        commit=info["commit"],
        dirty=info["dirty"],
        command=info["command"],
        workdir=info["workdir"],
        path=os.path.abspath(folder),
        files=len(written),
    )
