"""Real Ray, real ZooKeeper and real signals, each run in a network of its own with no route out."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.harness import describe, until
from tests.lab import require
from tests.lab.paths import CACHE
from tests.lab.process import ENV

pytestmark = [pytest.mark.timeout(1800), pytest.mark.xdist_group("train-on-ray")]

ROOT = Path(__file__).parents[2]
TRAIN = ["-m", "monkey", "train", "--metrics-port", "0"]
SYNC = ["sync+none", "sync+disk", "sync+object_store", "sync+chain", "sync+stateless"]
SCRATCH = "/tmp/monkey-train-"
LOOPBACK = {"0100007F", "0000000000000000FFFF00000100007F"}  # as /proc writes it


class Alone:
    """A Python, and all that it starts: they are told by their network, which nothing else shares."""

    def __init__(self, folder, *arguments):
        require("train")
        self.out, self.err = folder / "stdout", folder / "stderr"
        path = f"{ROOT}:{CACHE / 'frameworks'}"
        env = {"PATH": ENV["PATH"], "HOME": str(folder), "PYTHONPATH": path, "RAY_USAGE_STATS_ENABLED": "0"}
        argv = ["unshare", "--net", "sh", "-c", 'ip link set lo up && echo && read _ && exec "$@"', "sh"]
        with self.err.open("w") as err:
            self.process = subprocess.Popen(
                [*argv, "sh", "-c", 'exec "$@" >stdout', "sh", sys.executable, *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=err,
                cwd=folder,
                env=env,
                start_new_session=True,
            )
        self.process.stdout.readline()
        self._network = open(f"/proc/{self.process.pid}/ns/net")  # noqa: SIM115 (held, so its number is not reused)
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError):
                if os.path.samestat(os.stat(f"/proc/{process.pid}/ns/net"), os.fstat(self._network.fileno())):
                    found.append(process)
        return found

    def finish(self, status=0):
        assert self.process.wait() == status, self.err.read_text()
        until(lambda: not self.processes(), "all that it started to end", explain=self.processes)

    def close(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.communicate()
        self._network.close()


def play(folder, *scenarios):
    with contextlib.closing(Alone(folder, "-m", "tests.train.on_ray", *scenarios)) as alone:
        alone.finish()
    return {name: json.loads((folder / f"{name}.json").read_text()) for name in scenarios}


def command(folder, *options):
    with contextlib.closing(Alone(folder, *TRAIN, "--json", *options)) as alone:
        alone.finish()
        return json.loads(alone.out.read_text())


def test_a_chain_loses_nothing_when_its_head_and_a_worker_are_killed(tmp_path):
    result = play(tmp_path, "brief")["brief"]
    assert (result["kills"], result["worker_deaths"], result["updates_lost"]) == (1, 1, 0)
    assert result["is_exact"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    scenarios = [*SYNC, "async+object_store", "async+chain", "async+stateless", "frozen", "unwelcome"]
    return play(tmp_path_factory.mktemp("scenarios"), *scenarios)


@pytest.mark.soak
class TestOnOneRay:
    @pytest.mark.parametrize("name", SYNC)
    def test_a_synchronous_run_with_kills_ends_as_a_plain_loop_does(self, results, name):
        assert (results[name]["kills"], results[name]["worker_deaths"], results[name]["is_exact"]) == (2, 1, True)

    @pytest.mark.parametrize("name", ["sync+disk", "sync+object_store", "async+object_store"])
    def test_a_checkpoint_outlives_its_server(self, results, name):
        for outage in [each for each in results[name]["outages"] if each["injected"]]:
            assert 0 < outage["step_after"] == outage["step_before"] // 5 * 5

    @pytest.mark.parametrize("name", ["sync+chain", "async+chain", "sync+stateless", "async+stateless"])
    def test_nothing_is_lost(self, results, name):
        result = results[name]
        assert (result["kills"], result["updates_lost"], result["gradients_lost"]) == (2, 0, 0)
        assert result["gradients_applied"] == result["gradients_computed"]

    def test_a_head_that_freezes_is_deposed_by_zookeeper_and_does_no_harm_when_it_wakes(self, results):
        result = results["frozen"]
        assert result["outages"][0]["step_before"] == 7
        assert (result["kills"], result["updates_lost"], result["is_exact"]) == (0, 0, True)

    def test_a_module_that_workers_lack_is_named(self, results):
        assert "only_on_the_driver" in results["unwelcome"]["error"]


@pytest.mark.soak
def test_the_command_learns_fashion_mnist_through_a_kill(tmp_path):
    kill = ["--kill_times", 1, "--server_kill_timeout", 1, "--server_recovery_timeout", 2]
    result = command(tmp_path, "--experiment", "ASYNC_RELAXED_CONSISTENCY", "--steps", 400, *kill, "--output", "r.json")
    assert (result["kills"], result["updates_applied"], result["updates_lost"]) == (1, 400, 0)
    assert result["stall_seconds"][0] >= 2
    assert result["final_accuracy"] > 0.55
    assert result == json.loads((tmp_path / "r.json").read_text())


@pytest.mark.soak
def test_the_command_learns_from_an_image_folder(tmp_path):
    for colour, pixel in {"red": b"\xff\0\0", "blue": b"\0\0\xff"}.items():
        (tmp_path / "images" / colour).mkdir(parents=True)
        for number in range(3):
            (tmp_path / f"images/{colour}/{number}.ppm").write_bytes(b"P6 8 8 255 " + pixel * 64)
    chosen = ["--experiment", "DEBUG_DISK_CHECKPOINTING", "--model", "IMAGENET", "--data", "images"]
    result = command(tmp_path, *chosen, "--steps", 60)  # BatchNorm's running statistics lag far behind the loss
    assert (result["steps"], result["final_accuracy"]) == (60, 1)


@pytest.mark.soak
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_nothing_outlives_the_command_and_nothing_listens_beyond_this_machine(tmp_path, number, status):
    chosen = ["--experiment", "SYNC_CHAIN_REPLICATION", "--model", "tests.train.tiny:task", "--workers", 1]
    saving = ["--duration", 900, "--checkpoint-dir", "saved", "--checkpoint-interval", 10**6]
    with contextlib.closing(Alone(tmp_path, *TRAIN, *chosen, *saving)) as alone:
        until(lambda: alone.err.read_text().count(" steps") > 1, "training", 600, alone.err.read_text)
        processes = describe(alone.processes(), "cmdline", "name")
        folders = {word for each in processes for word in each["cmdline"] if word.startswith(SCRATCH)}
        assert {"java", "raylet"} < {each["name"] for each in processes}
        assert listening(alone.process.pid) <= LOOPBACK
        (os.killpg if number == signal.SIGINT else os.kill)(alone.process.pid, number)  # as a terminal does
        alone.finish(status)
    assert len(folders) >= 2
    assert not any(map(os.path.exists, folders))
    assert (tmp_path / "saved/checkpoint.pt").exists() == (number != signal.SIGKILL)
    assert "Traceback" not in alone.err.read_text()


def listening(pid):
    rows = [row.split() for kind in ("tcp", "tcp6") for row in Path(f"/proc/{pid}/net/{kind}").read_text().splitlines()]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A"}
