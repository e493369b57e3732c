"""`monkey provider add`, `check` and `remove`, for a cloud."""

import pytest

from tests.e2e.clouds import LABS, clouds_and_monkey
from tests.e2e.hosts import WAIT


@pytest.mark.soak
@pytest.mark.parametrize("kind", LABS)
def test_from_a_key_file_to_a_job_and_back_to_nothing(tmp_path, kind):
    with clouds_and_monkey(tmp_path) as (clouds, monkey):
        cloud = clouds[kind]
        reach = {key: cloud.settings[key] for key in ("endpoint", "storage_endpoint", "metadata_url")}
        flags = [word for key, value in reach.items() for word in (f"--{key}", value)]
        answers = f"\n{cloud.settings['credentials']}\n" + "\n" * 8
        added = monkey("provider", "add", kind, *flags, input=answers)
        assert "Region [" in added.stderr and f"monkey run -p {kind}" in added.stderr
        assert all(each["ok"] for each in monkey.json("provider", "check", kind))

        assert "Repaired" in monkey("provider", "add", kind, "--yes", "--budget", "12").stderr
        assert [(each["name"], each["budget"]) for each in monkey.json("list", "providers")] == [
            ("local", None),
            (kind, 12),
        ]

        job = monkey.submit("-p", kind, WAIT)
        name = monkey.until_state(job, "running")["instance"]
        assert job in monkey("provider", "remove", kind, "--force", status=1).stderr
        cloud.release(name)
        monkey.until_state(job, "succeeded")
        assert name in monkey("provider", "remove", kind).stderr
        assert cloud.alive() == []
        assert list((monkey.home / "clouds" / kind).iterdir()) == []
        assert [each["name"] for each in monkey.json("list", "providers")] == ["local"]
