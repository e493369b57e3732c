"""What the storm left behind."""

import contextlib
import re
from collections import Counter
from pathlib import Path

from tests.chaos import trainer
from tests.harness import until


def results(monkey, seeds, steps, folder):
    """Counts, and a line for each thing that is wrong."""
    counts, wrong = Counter(), []
    jobs = {job["id"]: job for job in monkey.jobs()}
    succeeded = [job_id for job_id in seeds if jobs.get(job_id, {}).get("state") == "succeeded"]
    monkey.python(f"import monkey\nfor job in {succeeded}: monkey.Job(job).output({str(folder)!r} + '/' + job)")
    wrong += [f"{job_id} was never submitted, or is a double" for job_id in jobs if job_id not in seeds]
    for job_id, seed in seeds.items():
        if job_id not in jobs:
            wrong.append(f"{job_id} is gone")
            continue
        job, log = jobs[job_id], monkey.log(job_id)
        counts["attempts"] += len(job["attempts"])
        counts["resumed from a checkpoint"] += len(re.findall(r"from step [1-9]", log))
        counts["torn checkpoints restored"] += log.count("TORN")
        counts.update(_ending(each) for each in job["attempts"] if each["outcome"] != "succeeded")
        if job_id not in succeeded or "TORN" in log:
            wrong.append(f"{job_id} {job['state']}: {job['reason']}\n{log}")
        elif _files(folder / job_id) != _undisturbed(seed, steps, folder / f"undisturbed-{seed}"):
            wrong.append(f"{job_id} has other outputs than an undisturbed run: {sorted(_files(folder / job_id))}")
        elif [each["outcome"] for each in job["attempts"]].count("succeeded") != 1:
            wrong.append(f"{job_id} does not have exactly one result: {job['attempts']}")
        else:
            counts["outputs equal to an undisturbed run's"] += 1
    return {"jobs": len(seeds), "succeeded": len(succeeded), **dict(sorted(counts.items()))}, wrong


def leftovers(monkey, lab):
    """Stops the core once it has tidied up, and lists what outlives it."""

    def launches():
        return [str(path) for host in lab.hosts.values() for path in host.home.glob(".monkey-site/*/launches/*")]

    def processes():
        remote = [f"{name}: {each}" for name, host in lab.hosts.items() for each in host.processes()]
        return remote + [str(each) for each in monkey.processes()]

    with contextlib.suppress(AssertionError):
        until(lambda: not launches())
    monkey("core", "stop")
    with contextlib.suppress(AssertionError):
        until(lambda: not processes(), timeout=150)
    return launches(), processes()


def _ending(attempt):
    return f"attempts {attempt['outcome']}: {attempt['reason']}".replace(attempt["instance"], "HOST")


def _files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def _undisturbed(seed, steps, folder):
    (folder / "state").mkdir(parents=True)
    with contextlib.chdir(folder), contextlib.redirect_stdout(None):
        trainer.train(str(seed), steps, 0, declared=False)
    return _files(folder)
