import pytest

from tests.simulation import planted, seeds

# The least share of stories that must have each kind of event.
EVENTS = {
    0.1: [
        *("core crash", "cut", "power off", "reboot", "kill agent", "late request", "resume", "retry"),
        *("gang", "sweep", "Slurm starts", "machine made", "machine deleted", "runner saves", "runner fails"),
    ],
    0.05: [
        *("cancel", "cancel by force", "pause", "move", "preempt", "core stays away", "kill runner", "lull"),
        *("given up", "cut under a start", "runner judges its gang", "after a sweep", "listener raises"),
    ],
    0.02: [
        *(
            "failed write",
            "extend",
            "after any",
            "placement raises",
            "launch left out",
            "shutdown signal",
            "foreign GPU",
        ),
        *("node fails", "Slurm is down", "Slurm preempts"),
        *("cloud is down", "zone is full", "machine ends itself", "deadline", "out of budget"),
    ],
    0.01: ["wipe", "scancel", "Slurm requeues", "answer lost", "machines.json is damaged"],
    0.003: ["machine vanishes", "preemption notice", "no capacity", "backup is put back"],
}

# A change to the simulation gives a seed another story, so the soak is what guards these in the long run.
PINNED = {
    580: "Slurm withdraws a job whose lead was cancelled there, and the core has yet to hear why",
    881: "a node fails while a gang's peer on Slurm collects its outputs",
    982: "two trials of a search on Slurm are queued again together",
    3954: "a crash loses a refusal, and the next core accepts the request",
    8807: "a job runs after any ending of one that is cancelled before Slurm has it",
    9336: "a cloud machine is cut off just after it has booted",
}


@pytest.fixture(scope="module")
def worker():
    with seeds.workers(1) as pool:
        yield lambda *call: pool.submit(*call).result()


@pytest.mark.parametrize("count", [200, pytest.param(10_000, marks=[pytest.mark.soak, pytest.mark.timeout(3600)])])
def test_the_promises_hold(worker, count):
    result = worker(seeds.try_seeds, range(count))
    assert result.failures == {}, "`python -m tests.simulation SEED` tells the story"
    seen = result.stories_with
    assert {kind: seen[kind] for share, kinds in EVENTS.items() for kind in kinds if seen[kind] < share * count} == {}


def test_the_seeds_that_once_found_a_fault_are_sound(worker):
    assert worker(seeds.try_seeds, list(PINNED)).failures == {}


def test_a_seed_always_tells_the_same_story(worker):
    """Whatever its process has done before."""
    stories = [worker(seeds.story, seed)[0] for seed in range(8)]
    with seeds.workers(1) as another:
        assert list(another.map(seeds.story, reversed(range(8))))[::-1] == [(each, True) for each in stories]
    assert len(set(map(tuple, stories))) == 8


@pytest.mark.parametrize("name", planted.FAULTS)
def test_a_fault_in_the_code_is_caught(worker, name):
    story = worker(seeds.first_failure, name, range(1000))
    assert story, "no seed caught it"
    assert "submit: " in story, "the history is missing"
