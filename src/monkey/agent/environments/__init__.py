"""The runner calls `prepare` for a command's variables, and the environment or container that it runs in.

A build that fails raises Unprepared, which fails the job. A machine that lacks a tool raises Unfit, and the job may go
to another.
"""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import sys
from dataclasses import replace

from .. import files, processes
from ..folder import repository
from ..folder.libraries import Copies
from ..hardware import gpu_shares
from ..runner import limits, runtime, threads
from ..site.member import Member
from . import active, conda, conda_tool, container, existing, login, own, pins, python
from .builder import Builder

HOOK_FOLDER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "injob")
_OF_A_GIT_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # they name the repository of the submitting shell


def prepare(member: Member, linked: list[str], held: contextlib.ExitStack) -> tuple[list[str], dict[str, str]]:
    """Build what is missing, and return the argv and variables to start."""
    if member.order.pins and member.order.env_type != "docker":
        member.order = replace(member.order, pins=pins.for_this_machine(member))
    order, private = member.order, member.private
    inherited = os.environ if private.shell is None else private.shell
    base = {name: value for name, value in inherited.items() if name not in _OF_A_GIT_HOOK}
    git = repository.variables(order, member.site.path, base)
    given = {
        **member.variables,
        **git,
        **gpu_shares.variables(order, base),
        **order.env,
        **private.secrets,
        **_job_variables(member),
    }
    if "MONKEY_LIMITS" in base:  # the submitting shell's, not those of the one that happened to start the core
        limits.apply(json.loads(base.pop("MONKEY_LIMITS")))
    if order.batch_script and private.shell is None:  # sbatch would have passed on a login shell's
        base = login.variables(base)
    copies = Copies(member)
    copies.lay_out(is_at_origin=private.shell is not None)
    for name in ("PATH", "PYTHONPATH"):
        if name in base and private.shell is not None:
            base[name] = os.pathsep.join(map(copies.of, base[name].split(os.pathsep)))
    is_wrapped = order.needs_container
    # The job's are paths in its image. With them the host would not find the engine, or the engine its settings.
    kept = {name: value for name, value in base.items() if is_wrapped and name in ("PATH", "HOME")}
    builder = Builder(member, copies, {**base, **given, **kept}, held)
    usual_python = builder.which("python3") if order.env_type != "none" else None
    if order.before:
        builder.source(order.before, "`before`")
        if order.env_is_found and (prefix := own.activated_by_before(builder, usual_python)):
            builder.note_once(f"`before` activated {prefix}, so {order.env_file} is not installed (`env_type` would)")
            order = builder.order = replace(order, env_type="none", env_file=None)
    if order.use_env:
        existing.activate(builder, order.use_env)
    if order.engine == "kubernetes" and order.env_type == "docker":
        builder.run_setup()  # the pod is the container, and nothing that this does to it lasts
    elif is_wrapped:
        return container.wrap(builder, given, [*linked, HOOK_FOLDER, threads.folder(member)], HOOK_FOLDER), builder.env
    elif order.env_type == "conda":
        conda.provide(builder)
    elif order.env_type in ("pip", "uv"):
        chosen = builder.which("python3")  # `before` is how a cluster's users choose their Python
        python.provide(builder, os.path.realpath(chosen if chosen and chosen != usual_python else sys.executable))
    elif order.setup:
        builder.cached("set-up", [], lambda folder: builder.run_setup())
    if order.env_type == "none":
        own.keep_as_it_was(builder)
    if builder.prefix:
        active.keep(builder, builder.prefix)
    built = member.record.facts.get("built")
    copies.copy_link_trees([*order.editable_sites, *(runtime.site_folders(f"{built}/env") if built else ())])
    if not built and private.shell is not None:
        own.adapt(builder)
    elif not built and "PYTHONPATH=" in active.shell_code(builder) and (used := builder.which("python3", "python")):
        for site in runtime.site_folders(os.path.dirname(os.path.dirname(used))):
            builder.lend_hook_to(site)
    env = builder.env
    env.update(threads.variables(member, env, held))
    if order.gpus or order.hide_gpus:
        env.update(order.gpu_variables(), MONKEY_MAP_GPUS=_gpu_mapper(member))
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [HOOK_FOLDER, env.get("PYTHONPATH")]))
    env.update({**copies.variables(), **copies.for_shells()}, MONKEY_HOOK=HOOK_FOLDER)
    return _argv(builder), env


def _gpu_mapper(member: Member) -> str:
    """A program that prints the job's own GPUs for a value of CUDA_VISIBLE_DEVICES. Shell scripts call it."""
    hook = shlex.join([sys.executable, "-E", "-S", f"{HOOK_FOLDER}/sitecustomize.py"])
    files.write_atomically(
        path := f"{member.control}/gpus", os.fsencode(f'#!/bin/sh\nexec {hook} "$*"\n'), durable=False
    )
    os.chmod(path, 0o700)
    return path


def _argv(builder: Builder) -> list[str]:
    """In a terminal `conda` is a shell function, which a command does not inherit."""
    order, words = builder.order, builder.order.command
    if order.shell:
        return [builder.best_shell(), "-c", conda_tool.definitions(words[0], builder.env) + words[0]]
    if words[0] in conda_tool.NAMES and not builder.which(words[0]):
        return [conda_tool.find(builder.env, words[0]) or words[0], *words[1:]]
    return words


def _job_variables(member: Member) -> dict[str, str]:
    return {
        processes.MARK: member.token,
        "MONKEY_JOB_ID": member.order.job,
        "MONKEY_ATTEMPT": str(member.attempt),
        "MONKEY_METRICS": f"{member.control}/metrics.jsonl",
        "MONKEY_CONTROL": member.control,
        "MONKEY_PROJECT": member.project,
        "MONKEY_PERSIST": "" if member.order.no_persist else "\n".join(member.order.persist) or ".",
        "MONKEY_RESUME_WITH": "\n".join(word.partition("{")[0] for word in member.order.resume_with),
        "PYTHONUNBUFFERED": "1",
    }
