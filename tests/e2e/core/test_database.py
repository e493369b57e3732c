"""A core on a real PostgreSQL, and backups of a live core on either database."""

import json
import stat
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pytest

from tests.harness import Monkey, describe, files_in, until
from tests.lab.postgres import PASSWORD

SAVING = """
n=$(cat out/n 2>/dev/null || echo 0); echo "from $n with ${#TOKEN}"
[ $n = 0 ] || exit 0
echo 7 > out/n; exec sleep 600
"""


def holding(folder, text):
    return [name for name, content in files_in(folder).items() if text in content]


def test_a_home_moves_to_postgresql_and_its_core_outlasts_a_restart(monkey, postgres, tmp_path):
    url, gate, told = postgres.new_schema(), monkey.gate(), tmp_path / "told"
    old = monkey.run("echo", "loss: 0.5")
    running = monkey.submit("--notify", f"echo $MONKEY_STATE >> {told}", f"{gate.wait}; touch {tmp_path}/ended")
    after = monkey.submit("--after", running, "--after", old, "true")
    monkey.until_state(running, "running")
    assert "monkey core move" in monkey("core", "start", "--database", url, status=2).stderr
    assert "Moved 3 jobs" in monkey("core", "move", "-", input=url + "\n").stderr
    assert monkey.info(old)["metrics"] == {"loss": 0.5}
    core = monkey.core_pid()

    postgres.stop(crash=True)
    refusal = monkey("run", "echo", "refused", status=1).stderr
    assert "cannot reach the database" in refusal and "Running jobs go on" in refusal
    assert "cannot reach the database" in monkey.json("core", "status")["trouble"]
    gate.open()
    until((tmp_path / "ended").exists, "the job to end while the database is away")
    postgres.start()
    until(lambda: not monkey._client().get("core")["trouble"], "the core to connect again")
    monkey.until_state(after, "succeeded")
    until(lambda: told.exists() and told.read_text(), "the notice")
    assert [len(monkey.info(each["id"])["attempts"]) for each in monkey.jobs()] == [1, 1, 1]
    assert (monkey.core_pid(), told.read_text()) == (core, "succeeded\n")

    web = monkey._client().post("web", port=0)
    for path in ("jobs?q=loss<1&sort=-metric:loss", f"jobs/{old}", "sweeps", "machines", "metrics"):
        asked = Request(f"http://127.0.0.1:{web['port']}/{path}", headers={"Authorization": f"Bearer {web['token']}"})
        with build_opener(ProxyHandler({})).open(asked) as page:
            assert (old in page.read().decode()) == path.startswith("jobs")

    with Monkey(tmp_path / "other") as other:
        assert "Another core is using" in other("core", "start", "--database", url, status=1).stderr
    secret = quote(PASSWORD, safe="")
    assert holding(monkey.home, secret) + holding(monkey.home, PASSWORD) == ["database.json"]
    assert stat.S_IMODE((monkey.home / "database.json").stat().st_mode) == 0o600
    shown = str(describe(monkey.processes(), "cmdline", "environ"))
    assert "monkey.core" in shown and secret not in shown
    assert "Traceback" not in (monkey.home / "monkey.log").read_text()


def test_a_core_on_sqlite_loads_nothing_of_postgresql(warm):
    warm.jobs()
    assert not [each.path for each in psutil.Process(warm.core_pid()).memory_maps() if "psycopg" in each.path]


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgresql", marks=pytest.mark.soak)])
def test_a_backup_of_a_live_core_is_restored_elsewhere(monkey, request, tmp_path, database):
    backup = tmp_path / "backup"
    if database == "postgresql":
        monkey("core", "start", "--database", request.getfixturevalue("postgres").new_schema())
    monkey.write("save.sh", SAVING)
    monkey.write("job.yml", "persist: [out]\ncheckpoint_every: 0.1s")
    done = monkey.run("echo said; mkdir -p out; echo made > out/result")
    saving = monkey.submit("--secret", "TOKEN", "sh", "save.sh", env={"TOKEN": "t0p-secret"})
    waiting = monkey.submit("--after", saving, "cat", "save.sh")
    monkey.until(saving, lambda info: info["checkpoint"], "a checkpoint")
    assert monkey.json("core", "backup", backup)["jobs"] == 3
    later = monkey.submit("true")
    with Monkey(tmp_path / "trial") as trial:
        trial("core", "restore", "--trial", backup)
        assert [trial.info(job)["state"] for job in (done, saving, waiting)] == ["succeeded", "cancelled", "cancelled"]
        assert (trial.log(saving), files_in(trial.output(done))) == ("from 0 with 10\n", {"out/result": "made\n"})
        assert not holding(trial.home, "t0p-secret")
        assert trial("rerun", "-f", done).stdout == "said\n"
    core = monkey.core_pid()
    assert "has a history" in monkey("core", "restore", "--trial", backup, status=1).stderr
    assert (monkey.info(saving)["state"], monkey.core_pid()) == ("running", core)
    monkey.close()

    assert not holding(backup, quote(PASSWORD, safe="")) and stat.S_IMODE(backup.stat().st_mode) == 0o700
    with Monkey(tmp_path / "new") as new:
        assert "Restored 3 jobs" in new("core", "restore", backup).stderr
        assert json.loads((new.home / "providers.yml").read_text())["providers"][0]["cpus"] == 4
        new.until_state(waiting, "succeeded")
        assert (new.log(done), files_in(new.output(done))) == ("said\n", {"out/result": "made\n"})
        assert new.log(saving) == "from 0 with 10\nfrom 7 with 10\n"
        assert new.log(waiting) == SAVING
        assert new.submit("true") != later
        assert "has a history" in new("core", "restore", backup, status=1).stderr


def test_the_jobs_of_a_backup_without_secrets_are_rerun_and_not_retried(monkey, tmp_path):
    job = monkey.run("--secret", "TOKEN", "echo ${#TOKEN}; false", env={"TOKEN": "t0p-secret"}, state="failed")
    monkey("core", "backup", "--no-secrets", tmp_path / "backup")
    assert not holding(tmp_path / "backup", "t0p-secret")
    with Monkey(tmp_path / "new") as new:
        new("core", "restore", tmp_path / "backup")
        assert f"`monkey rerun {job}`" in new("retry", job, status=1).stderr
        assert (new.info(job)["reason"], new.log(job)) == (monkey.info(job)["reason"], "10\n")
        assert "Export TOKEN" in new("rerun", job, status=2).stderr
        again = new("rerun", "-f", job, env={"TOKEN": "new"}, status=1)
        assert again.stdout == "3\n" and "runs without them" in again.stderr


def test_on_postgresql_too_a_provider_with_jobs_is_not_replaced_by_another_type(monkey, postgres):
    monkey("core", "start", "--database", postgres.new_schema())
    monkey.set_providers({"name": "here", "type": "local"})
    before = (monkey.home / "providers.yml").read_text()
    monkey.until_state(monkey.submit(monkey.gate().wait), "running")
    refusal = monkey("provider", "add", "slurm", "--name", "here", "--replace", "--yes", status=2).stderr
    assert "Nothing was changed" in refusal
    assert (monkey.home / "providers.yml").read_text() == before
