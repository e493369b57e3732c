"""Turns an order into what can be started: a folder, an environment, and the command's words and variables."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace

from .. import batch_scripts, environments
from ..checkpoints import models
from ..folder import scripts
from ..folder.spare import Spare
from ..folder.workspace import Workspace
from ..gang.variables import ray_command
from ..shells import startup
from .command import Command


def prepare(
    workspace: Workspace, command: Command, held: contextlib.ExitStack, spare: Spare | None
) -> tuple[list[str], dict[str, str]]:
    """Returns the argv and the variables. `held` keeps what the command needs for as long as it runs."""
    member = workspace.member
    os.lstat(member.launch.private_file)  # If that was purged, the job must not run without its secrets.
    workspace.prepare(held, spare)
    member.order = replace(member.order, command=_words(workspace))
    member.order = scripts.adapt(member, workspace.cache.keys() - workspace.restored.entries.keys())
    if member.order.batch_script:
        member.order = batch_scripts.adapt(member, command, held)
    if member.order.ray:
        member.order = replace(member.order, command=ray_command(member.order, environments.HOOK_FOLDER), shell=False)
    if member.order.idle_timeout:
        member.order = replace(member.order, command=startup.command(member, member.order.command[0]), shell=False)
    with workspace.data.visible():
        return environments.prepare(member, workspace.linked, held)


def _words(workspace: Workspace) -> list[str]:
    """The command, with the words that make it resume if there is a model to resume from."""
    member, order = workspace.member, workspace.order
    model = workspace.restored.newest_model(order.resume_from) if order.resume_with else None
    if model:
        member.note(f"resuming from `{model}`")
    elif member.record.facts.get("resumed"):
        lacks = ", among which is no saved model for --resume-with" * bool(order.resume_with)
        member.note(f"restored the files of the last checkpoint{lacks}")
    full = model and os.path.normpath(f"{member.project}/{model}")
    return models.resumed_command(order.command, order.resume_with, full) if order.resume_with else order.command
