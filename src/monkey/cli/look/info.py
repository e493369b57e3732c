"""`monkey info`."""

from __future__ import annotations

import json
import shlex
from typing import TYPE_CHECKING

import click

from monkey.cli.common import client, complete_provider, jobs_argument, json_option, print_json, print_lines
from monkey.common.tables import cost_text, facts, local_time, number_text, one_line, table
from monkey.common.units import format_duration, format_resources, format_size, plural
from monkey.spec.views.job_table import data_lines

if TYPE_CHECKING:
    from monkey.spec.views.jobs import FullJobView
    from monkey.spec.views.machines import ProviderView
    from monkey.spec.views.sweeps import FullJobOrSweep, FullSweepView


class _JobByDefault(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        return super().resolve_command(
            ctx, args if args[0] in self.commands or ctx.resilient_parsing else ["job", *args]
        )


@click.group(cls=_JobByDefault)
def info() -> None:
    """Tell the whole story of a job, a sweep or a provider."""


@info.command()
@jobs_argument()
@json_option
def job(jobs: tuple[str, ...], as_json: bool) -> None:
    """Show a job's inputs, every attempt and kept checkpoint, and why it waits or ended.

    `monkey info JOB` is the same.
    """
    _tell([client().get("thing", id=each) for each in jobs], as_json)


@info.command()
@click.argument("sweep_id", metavar="ID")
@json_option
def sweep(sweep_id: str, as_json: bool) -> None:
    """Show a sweep's counts, its best trial, its seed, and why it waits."""
    _tell([client().get("thing", id=sweep_id)], as_json)


def _tell(found: list[FullJobOrSweep], as_json: bool) -> None:
    if as_json:
        print_json(found[0] if len(found) == 1 else found)
    else:
        stories = [_sweep_story(each) if "trials" in each else _story(each) for each in found]
        print_lines([line for story in stories for line in ["", *story]][1:])


def _labels(found: FullJobOrSweep) -> dict[str, object]:
    return {"Tags": found["tags"], "Note": one_line(found["note"])}


def _sweep_story(sweep: FullSweepView) -> list[str]:
    from monkey.cli.run.sweep import best_of, progress_of
    from monkey.spec.sweeps.plan import Goal

    goal = sweep["goal"]
    return facts(
        {
            "Sweep": f"{sweep['id']} ({sweep['name']})",
            "Owner": not sweep["mine"] and sweep["owner"],
            **_labels(sweep),
            "State": sweep["state"],
            "Reason": sweep["reason"],
            "Command": sweep["command"],
            "Project": f"{sweep['project']}, in {sweep['folder']}",
            "Trials": progress_of(sweep),
            "Best": best_of(sweep),
            "Caution": sweep["winners_note"],
            "Goal": goal and f"{'maximize' if goal['maximize'] else 'minimize'} {Goal(**goal).text}",
            "Search": sweep["search"] == "tpe" and "TPE",
            "Pruner": sweep["pruner"],
            "Seed": str(sweep["seed"]),
            "At once": sweep["max_parallel"],
            "Cost (estimated)": cost_text(sweep["cost"], sweep["budget"]),
            "Created": local_time(sweep["created_at"]),
            "Ended": sweep["ended_at"] and local_time(sweep["ended_at"]),
        }
    )


def _story(job: FullJobView) -> list[str]:
    environment, ran = job["environment"], job["ran_with"]
    hardware = ran.get("hardware")
    source = environment["image"] or environment["file"]
    only = " on other machines" if environment["remote_only"] else ""
    kept = f", kept on {job['output_instance']}" if job["output_instance"] else ""
    rows = {
        "Job": f"{job['id']} ({job['name']})",
        "Owner": not job["mine"] and job["owner"],
        **_labels(job),
        "State": job["state"],
        "Reason": job["reason"] != job["state"] and job["reason"],
        "Warning": job["warning"],
        "Exit code": job["exit_code"] is not None and str(job["exit_code"]),
        "Command": job["command"],
        "Parameters": [f"{name}={value}" for name, value in job["params"].items()],
        "Metrics": [f"{name}={number_text(value)}" for name, value in job["metrics"].items()],
        "Slurm job": ran.get("slurm_job") and f"{ran['slurm_job']}, on the cluster {ran['slurm_cluster']}",
        "Sweep": job["sweep"],
        "Rerun of": job["rerun_of"],
        "In shell": job["in_job"],
        "Idle limit": job["idle_timeout"] and format_duration(job["idle_timeout"]),
        "Project": f"{job['project']}, in {job['folder']}",
        "Starts in": job["workdir"] != "." and job["workdir"],
        "Commit": job["commit"] and job["commit"][:12] + " with uncommitted changes" * job["dirty"],
        "Snapshot": job["snapshot"][:12],
        "Earlier code": [f"{each[:12]} (resumed from its checkpoint)" for each in job["earlier_code"]],
        "Python": ran.get("python") and f"{ran['python']}, with {plural(len(ran.get('packages', ())), 'package')}",
        "Image": ran.get("image"),
        "Hardware": hardware and [*filter(None, hardware["gpus"]), hardware["processor"], hardware["system"]],
        "Environment": job.get("use_env")
        or (environment["type"] != "none" and environment["type"] + (f", from {source}" if source else "") + only),
        "Variables": [f"{name}={value}" for name, value in job["env"].items()],
        "Secrets": job["secrets"],
        "Data": data_lines(job),
        "Persist": "nothing" if job["no_persist"] else job["persist"],
        "Resume with": shlex.join(job["resume_with"]),
        "Resume from": job["resume_from"],
        "Started from": job["started_from"],
        "Resources": format_resources(**job["resources"]),
        "Peak memory": job["peak_memory"] and format_size(job["peak_memory"]),
        "Mean GPU use": job["mean_gpu_use"] is not None and f"{job['mean_gpu_use']:.0f}%",
        "Peak GPU memory": job["peak_gpu_memory"] and format_size(job["peak_gpu_memory"]),
        "sbatch": [f"--{name}" + f"={value}" * (value is not True) for name, value in job.get("sbatch", {}).items()],
        "Ports": [str(port) for port in job["ports"]],
        "Providers": job["providers"],
        "Roles": [f"{count} {role}" for role, count in job["roles"].items()],
        "Members": [f"{each['rank']}: {each['host']}" for last in job["attempts"][-1:] for each in last["members"]],
        "Engine": job["engine"],
        "Priority": job["priority"],
        "After": [each + " (however it ends)" * (each in job["after_any"]) for each in job["after"]],
        "Timeout": job["timeout"] and format_duration(job["timeout"]),
        "Created": local_time(job["created_at"]),
        "Ended": job["ended_at"] and local_time(job["ended_at"]),
        "Runtime": job["started_at"] and format_duration(job["runtime"]),
        "Cost (estimated)": cost_text(job["cost"], job["budget"]),
        "Outputs": job["output_size"] and format_size(job["output_size"]) + kept,
    }
    attempts = [
        [
            each["number"],
            f"{each['provider']}/{each['node'] or each['instance']}"
            + "".join(f" gpu{index}" for index in each["gpus"]),
            each["started_at"] and local_time(each["started_at"]),
            each["started_at"] and format_duration(each["runtime"]),
            each["output_size"] and format_size(each["output_size"]),
            each["outcome"],
            each["reason"],
        ]
        for each in job["attempts"]
    ]
    checkpoints = [
        [
            each["number"],
            each["attempt"],
            each["taken_at"] and local_time(each["taken_at"]),
            each["size"] and format_size(each["size"]),
            each["model"],
            "failed to load" if each["rejected"] else "goes on from here" if each["current"] else "",
        ]
        for each in job["checkpoints"]
    ]
    lines = facts(rows)
    if attempts:
        lines += ["", *table(["ATTEMPT", "WHERE", "STARTED", "RUNTIME", "OUTPUTS", "OUTCOME", "REASON"], attempts)]
    if checkpoints:
        lines += ["", *table(["CHECKPOINT", "ATTEMPT", "TAKEN", "SIZE", "SAVED MODEL", ""], checkpoints)]
    return lines


@info.command()
@click.argument("name", shell_complete=complete_provider)
@json_option
def provider(name: str, as_json: bool) -> None:
    """Show a provider's settings and machines."""
    from monkey.cli.look.listing import instance_table

    found: ProviderView = client().post("providers", name=name)[0]
    if as_json:
        print_json(found)
        return
    rows = {key: found.get(key) for key in ("name", "type", "reason", "max_jobs", "max_gpus", "before")}
    rows["spent (estimated)"] = cost_text(found["spent"], found["budget"])
    rows |= {key: value if isinstance(value, str) else json.dumps(value) for key, value in found["settings"].items()}
    print_lines([*facts(rows), "", *instance_table(found["instances"])])
