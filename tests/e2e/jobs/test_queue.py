"""Who runs when, and providers.yml as it changes under a running core."""

from tests.harness import until


def test_jobs_share_cpus_memory_and_gpus_within_the_providers_limits(monkey):
    settings = {"name": "local", "cpus": 4, "memory": "4G", "gpus": 3, "max_gpus": 2}
    monkey.set_providers(settings)
    gate = monkey.gate()
    hold = f"echo $CUDA_VISIBLE_DEVICES.; {gate.wait}"
    first, second = monkey.submit("--gpus", 1, "--memory", "3G", hold), monkey.submit("--gpus", 1, hold)
    for job in (first, second):
        monkey.until_logged(job, ".")
    third = monkey.submit("--gpus", 1, hold)
    monkey.until_reason(third, "max_gpus of 2")
    assert "max_gpus 2" in monkey("run", "--gpus", 3, "true", status=2).stderr

    monkey.set_providers({**settings, "max_gpus": None, "max_jobs": 2})
    monkey.until_reason(third, "max_jobs of 2")
    monkey.set_providers({**settings, "max_gpus": None})
    monkey.until_logged(third, ".")
    assert sorted(map(monkey.log, (first, second, third))) == ["0.\n", "1.\n", "2.\n"]
    (machine,) = monkey.json("list", "instances")
    assert (machine["cpus_free"], machine["memory_free"], machine["gpus_free"]) == (1, 1 << 30, 0)

    waiting = {
        "0 of 3 GPUs free": monkey.submit("--gpus", 1, "true"),
        "1G of memory free": monkey.submit("--memory", "2G", "true"),
        "1 of 4 CPUs free": (wide := monkey.submit("--cpus", 2, "true")),
    }
    for reason, job in waiting.items():
        monkey.until_reason(job, reason)
    status = monkey.home / "monkey.status"
    until(lambda: status.exists() and "3 queued, 3 running" in status.read_text(), "the status table")
    assert wide in status.read_text()

    monkey.set_providers({**settings, "cpus": 16})
    monkey.until_state(wide, "succeeded")
    gate.open()
    monkey("wait", "--all")
    assert [len(job["attempts"]) for job in monkey.jobs()] == [1] * 6


def test_priority_goes_first_and_small_jobs_cannot_starve_a_large_one(warm):
    gate, order = warm.gate(), warm.project.parent / "order"
    warm.until_state(warm.submit(gate.wait), "running")
    large = warm.submit("--cpus", 4, f"echo large >> {order}")
    small = warm.submit(f"echo small >> {order}")
    warm.until_reason(small, f"making room for {large}")
    warm.submit("--cpus", 4, "--priority", 5, f"echo urgent >> {order}")
    warm.run("--priority", 9, f"echo fits >> {order}")
    gate.open()
    warm.until_state(small, "succeeded")
    assert order.read_text().split() == ["fits", "urgent", "large", "small"]


def test_a_bad_providers_file_is_explained_and_harms_no_job(monkey):
    gate = monkey.gate()
    running, queued = monkey.submit("--cpus", 4, gate.wait), monkey.submit("true")
    (monkey.home / "providers.yml").write_text("providers:\n  - name: local\n    cpsu: 4\n")
    for words in (["run", "true"], ["list", "providers"]):
        said = monkey(*words, status=2).stderr
        assert "providers.yml:3" in said and "cpus" in said
    monkey("core", "stop")
    gate.open()
    assert "providers.yml:3" in monkey("core", "start").stderr
    monkey.until_state(running, "succeeded")
    monkey.until_state(queued, "succeeded")


PLUGIN = """
from monkey.providers.local import LocalProvider

class Bench(LocalProvider):
    def host_names(self):
        return [self.spec.options["host"]]
"""


def test_a_third_party_provider_is_found_by_entry_point(monkey):
    monkey.write("plugins/bench.py", PLUGIN)
    monkey.write("plugins/bench-1.dist-info/METADATA", "Name: bench\nVersion: 1\n")
    points = "[monkey.providers]\nbench = bench:Bench\nbroken = not_installed:Provider\n"
    monkey.write("plugins/bench-1.dist-info/entry_points.txt", points)
    monkey.env["PYTHONPATH"] = str(monkey.project / "plugins")
    for wrong, why in [("broken", "not_installed"), ("bnech", "bench"), ("bench", "host")]:
        monkey.set_providers({"name": "mine", "type": wrong})
        said = monkey("run", "true", status=2).stderr
        assert "provider 'mine'" in said and why in said
    monkey.set_providers({"name": "mine", "type": "bench", "host": "desk", "before": ["export SET_UP=yes"]})
    job = monkey.run("echo $SET_UP")
    assert (monkey.info(job)["provider"], monkey.info(job)["instance"], monkey.log(job)) == ("mine", "desk", "yes\n")
