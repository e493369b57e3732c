"""What a command runs in: its variables, and the Python environment or container that Monkey builds for it."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import shutil
import sys

from .. import limits, processes
from ..member import Member
from . import conda, container, pins, python
from .builder import Builder

HOOK_FOLDER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "injob")
_resolved = functools.lru_cache(None)(os.path.realpath)  # a runner outlives only jobs that take a moment


def prepare(member: Member, linked: list[str], held: contextlib.ExitStack) -> tuple[list[str], dict[str, str]]:
    """Build what is missing, and return the argv and variables to start."""
    order, private = member.order, member.launch.private()
    own = {**member.variables, **order.env, **private.secrets, **_job_variables(member)}
    base = dict(os.environ if private.shell is None else private.shell)
    if "MONKEY_LIMITS" in base:  # the submitting shell's, not those of the one that happened to start the core
        limits.apply(json.loads(base.pop("MONKEY_LIMITS")))
    for name in ("PATH", "PYTHONPATH"):
        if name in base and private.shell is not None:
            base[name] = os.pathsep.join(_into_snapshot(member, path) for path in base[name].split(os.pathsep))
    is_wrapped = order.env_type == "docker" and order.engine != "kubernetes" and (order.image or order.env_file)
    # The job's are paths in its image. With them the host would not find the engine, or the engine its settings.
    kept = {name: value for name, value in base.items() if is_wrapped and name in ("PATH", "HOME")}
    builder = Builder(member, {**base, **own, **kept}, held)
    usual_path = builder.env.get("PATH")
    if order.before:
        builder.source(order.before, "`before`")
    if order.engine == "kubernetes" and order.env_type == "docker":
        builder.run_setup()  # the pod is the container, and nothing that this does to it lasts
    elif is_wrapped:
        return container.wrap(builder, own, [*linked, HOOK_FOLDER], HOOK_FOLDER), builder.env
    elif order.env_type == "conda":
        conda.provide(builder)
    elif order.env_type in ("pip", "uv"):
        chosen = builder.which("python3")  # `before` is how a cluster's users choose their Python
        usual_python = shutil.which("python3", path=usual_path)
        python.provide(builder, os.path.realpath(chosen if chosen and chosen != usual_python else sys.executable))
    elif order.setup:
        builder.cached("set-up", [], lambda folder: builder.run_setup())
    if order.env_type == "none" and pins.has_drifted(order.pins):
        if order.pins["isolated"]:
            python.stand_in(builder)
        else:
            member.note(
                f"the packages in {order.pins['prefix']} are not those of the first run; `monkey diff` shows how"
            )
    env = builder.env
    if order.gpus or order.hide_gpus:
        env.update(CUDA_VISIBLE_DEVICES=",".join(order.gpus), CUDA_DEVICE_ORDER="PCI_BUS_ID")
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [HOOK_FOLDER, env.get("PYTHONPATH")]))
    env.update(MONKEY_HOOK=HOOK_FOLDER, MONKEY_SOURCES="\n".join(builder.sources))
    return [builder.best_shell(), "-c", order.command[0]] if order.shell else order.command, env


def _job_variables(member: Member) -> dict[str, str]:
    return {
        processes.MARK: member.token,
        "MONKEY_JOB_ID": member.order.job,
        "MONKEY_ATTEMPT": str(member.attempt),
        "MONKEY_METRICS": f"{member.control}/metrics.jsonl",
        "MONKEY_CONTROL": member.control,
        "MONKEY_PROJECT": member.project,
        "MONKEY_PERSIST": "" if member.order.no_persist else "\n".join(member.order.persist) or ".",
        "PYTHONUNBUFFERED": "1",
    }


def _into_snapshot(member: Member, path: str) -> str:
    """A search path that led into the user's folder leads into the job's copy."""
    origin, real = member.order.origin, _resolved(path) if os.path.isabs(path) else path
    if f"{real}/".startswith(f"{origin}/"):
        moved = member.project + real[len(origin) :]
        if os.path.realpath(moved).startswith(os.path.realpath(member.project)) and os.path.exists(moved):
            return moved
    return path
