"""Ray Jobs has no bulk submit. Tasks inside one driver are what its users take for small work, so both are timed."""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import ray
from ray.job_submission import JobStatus, JobSubmissionClient

from benchmarks.peers.drivers.clocks import TRIVIAL, Results, call, until

_RAY = [sys.executable, "-c", "from ray.scripts.scripts import main; main()"]
_DASHBOARD = "http://127.0.0.1:8265"


def measure(results: Results) -> None:
    def drain() -> list:
        until(lambda: all(job.status.is_terminal() for job in client.list_jobs() if job.submission_id), 0.5)
        return client.list_jobs()

    def by_api(command: list[str]) -> Callable[[], object]:
        client.submit_job(entrypoint=shlex.join(command))
        return drain

    def by_command(command: list[str]) -> Callable[[], object]:
        call(*_RAY, "job", "submit", "--address", _DASHBOARD, "--no-wait", "--", *command)
        return drain

    def one_by_one(jobs: int) -> float:
        names = {client.submit_job(entrypoint=shlex.join(TRIVIAL), entrypoint_num_cpus=1) for _ in range(jobs)}
        ended = [job for job in drain() if job.submission_id in names]
        assert [job.status for job in ended] == [JobStatus.SUCCEEDED] * jobs
        return max(job.end_time for job in ended) / 1000

    def tasks(jobs: int) -> None:
        assert ray.get([task.remote(TRIVIAL) for _ in range(jobs)]) == [0] * jobs

    results.version = ray.__version__
    Path.home().joinpath("ray_bootstrap_config.yaml").write_text("{}")  # or it asks the clouds' metadata servers
    call(*_RAY, "get-auth-token", "--generate")
    where = ["--node-ip-address=127.0.0.1", "--dashboard-host=127.0.0.1", f"--temp-dir={os.environ['TMPDIR']}"]
    call(*_RAY, "start", "--head", "--num-cpus=2", "--disable-usage-stats", *where)
    client = JobSubmissionClient(_DASHBOARD)
    results.time_start("api", by_api)
    results.time_start("cli", by_command)
    results.time_commands([*_RAY, "--help"], [*_RAY, "job", "list", "--address", _DASHBOARD])
    results.time_bulk("a job for each", one_by_one, jobs=12, times=1)
    with ray.init("127.0.0.1:6379"):
        task = ray.remote(lambda command: subprocess.run(command).returncode)
        tasks(20)
        results.time_bulk("tasks of one running driver", tasks, times=1)
