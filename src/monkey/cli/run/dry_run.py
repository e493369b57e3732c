"""What `--dry-run` prints for a job or a sweep."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from monkey.common.tables import command_line, facts
from monkey.common.units import format_duration, format_resources, format_size, plural

if TYPE_CHECKING:
    from monkey.spec.views.dry_runs import Amount, DryRunView, SweepDryRunView


_SHOWN_COMMANDS = 20


def describe_sweep(plan: SweepDryRunView) -> list[str]:
    commands = [f"  {command_line(each)}" for each in plan["commands"][:_SHOWN_COMMANDS]]
    more = ["  ..."] if len(plan["commands"]) > _SHOWN_COMMANDS else []
    return [*describe_plan(plan), "", plural(plan["trials"], "trial"), *commands, *more]


def describe_plan(plan: DryRunView) -> list[str]:
    def amount(measured: Amount) -> str:
        return f"{plural(measured['files'], 'file')}, {format_size(measured['size'])}"

    source = plan.get("image") or plan.get("env_file")
    rows = {
        "Command": command_line(plan["command"]),
        "Project": plan["folder"],
        "Starts in": plan.get("workdir"),
        "Code": amount(plan["code"]),
        "Also frozen": [f"{path} ({amount(measured)})" for path, measured in plan["libraries"].items()],
        "Private files": plan["private_files"],
        "Left out": [
            f"{path} ({kind})" for path, kind in plan["left_out"].items() if kind in ("data", "key", "output", "beside")
        ][:20],
        "Data": [f"{path} ({amount(measured)})" for path, measured in plan["data"].items()],
        "Mounts": [f"{path} -> {source}" for path, source in plan.get("mounts", {}).items()],
        "Persist": "nothing" if plan.get("no_persist") else plan.get("persist"),
        "Resume with": shlex.join(plan.get("resume_with", ())),
        "Environment": plan.get("use_env")
        or (plan.get("env_type") and plan["env_type"] + (f", from {source}" if source else "")),
        "Variables": [f"{name}={value}" for name, value in plan.get("env", {}).items()],
        "Secrets": plan["secrets"],
        "Resources": format_resources(**plan["resources"]),
        "Timeout": (timeout := plan.get("timeout")) and format_duration(timeout),
        "After": plan["after"],
        "Provider": plan["provider"],
    }
    return [*facts(rows), "", plan["plan"]]
