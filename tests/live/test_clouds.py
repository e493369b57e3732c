"""One job on a real cloud. It costs money, so it runs only when a variable names a key file."""

import os

import pytest

from tests.harness import Monkey, files_in

SAVES_AND_WAITS = """
cat saved/note && exec cp data/input result
echo saved > saved/note
python3 -c 'import monkey; monkey.checkpoint()'
echo waiting
sleep 3600
"""


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("kind", ["aws", "gcp"])
def test_a_job_resumes_on_a_second_machine_and_nothing_is_left(tmp_path, kind):
    if not (key := os.environ.get(f"MONKEY_LIVE_{kind.upper()}")):
        pytest.skip(f"MONKEY_LIVE_{kind.upper()} names no key file")
    with Monkey(tmp_path) as monkey:
        monkey("provider", "add", kind, "--yes", "--credentials", os.path.abspath(key), "--budget", "1")
        try:
            monkey("provider", "check", kind)
            monkey.write("data/input", "from the bucket")
            job = monkey.submit("-p", kind, "--data", "data", "--persist", "saved", SAVES_AND_WAITS)
            monkey.until_logged(job, "waiting", timeout=900)
            monkey("delete", "instance", "--force", monkey.info(job)["instance"], status=None)
            info = monkey.until_state(job, "succeeded", timeout=900)
            assert [attempt["outcome"] for attempt in info["attempts"]] == ["interrupted", "succeeded"]
            assert files_in(monkey.output(job))["result"] == "from the bucket"
        finally:
            for job in monkey.jobs():
                monkey("cancel", "--force", job["id"])
            monkey("provider", "remove", kind, "--yes")
