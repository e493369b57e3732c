"""Submits a shell: on the project as it is now, or on what a job that has ended left."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from monkey.agent import files
from monkey.client.connection.client import Client
from monkey.client.reporter import Reporter
from monkey.client.submit.flags import provider_names, words
from monkey.client.submit.options import revision_of
from monkey.client.submit.submitter import Submitter
from monkey.client.terminals.own import users_shell
from monkey.common.errors import UsageError
from monkey.spec.job.options import RunOptions
from monkey.spec.job.shells import USUAL_NAME, ShellRequest

if TYPE_CHECKING:
    from monkey.spec.views.jobs import FullJobView, JobView


def on_the_project(asked: ShellRequest, options: RunOptions, reporter: Reporter) -> JobView:
    submitter = Submitter([users_shell()], {"name": USUAL_NAME, **options}, reporter)
    inputs = submitter.inputs
    if asked.follows and inputs.code.is_home:
        raise UsageError(
            f"{inputs.root} is no project, so there is nothing to follow. Go to one, or leave out --follow."
        )
    if inputs.spec.roles or (inputs.spec.resources and inputs.spec.resources.nodes > asked.nodes):
        reporter.note(f"The project's jobs have several machines, and this shell has {asked.nodes}; --nodes sets that.")
    inputs.spec, inputs.settings = asked.applied_to(inputs.spec), replace(inputs.settings, notify=())
    return submitter.send_job()


def on_what_is_left(
    client: Client, job: FullJobView, asked: ShellRequest, options: RunOptions, reporter: Reporter
) -> JobView:
    """A new job, so that the record of the one that has ended stays as it is."""
    answer = client.post(
        "reruns",
        request=files.unique_name(),
        job=job["id"],
        name=options.get("name") or USUAL_NAME,
        command=[users_shell()],
        secrets={name: os.environ[name] for name in words(options.get("secrets")) if name in os.environ},
        providers=provider_names(options.get("provider")),
        instance=options.get("instance"),
        shell=asked,
        revision=revision_of(options),
    )
    for note in answer["notes"]:
        reporter.note(note)
    accepted: JobView = answer["job"]
    return accepted
