"""Jobs on real OpenSSH hosts of the test lab."""

import os
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

from benchmarks.bench import CLOCK, Bench, directly, duration, finish, make_dataset, need, time_direct_start, time_start
from benchmarks.report import MB, Bytes, Figure, Row, size
from tests.harness import Monkey
from tests.lab import Host

# It saves only when warned, so no part of the checkpoint has travelled before it exits.
_SAVES_WHEN_WARNED = """
if [ "$MONKEY_ATTEMPT" -gt 1 ]; then {clock}; test "$(wc -c < state/model)" -eq {size}; exit; fi
trap 'head -c {size} /dev/urandom > state/model; {clock}; exit 0' TERM
echo ready
sleep 600 & wait
"""


def start(bench: Bench) -> Iterator[Row]:
    with bench.monkey(hosts=1) as monkey:
        _, *rounds = [  # in turn, so that all three meet the same load; the first round warms up
            (
                time_start(monkey, "-p", "local").first_instruction,
                time_start(monkey, "-p", "lab").first_instruction,
                time_direct_start(monkey, *_ssh(monkey), "h1"),
            )
            for _ in range(1 + bench.pick(21, 2))
        ]
    local, remote, ssh = map(Figure, zip(*rounds, strict=True))
    baselines = {"local": local, "plain ssh": ssh}
    yield Row("ssh: monkey run, to first instruction", remote, baselines, local.median + 0.1, "local + 100 ms")


def gang(bench: Bench) -> Iterator[Row]:
    with bench.monkey(hosts=3) as monkey:
        _, *rounds = [(_time_gang(monkey), _time_gang_by_hand(monkey)) for _ in range(1 + bench.pick(11, 2))]
    ours, ssh = map(Figure, zip(*rounds, strict=True))
    yield Row("ssh: monkey run --nodes 3, to the last rank's first instruction", ours, {"three plain ssh": ssh}, 1)


def _time_gang(monkey: Monkey) -> float:
    began = time.time()
    finish(monkey, job := monkey.submit("-p", "lab", "--nodes", "3", *CLOCK))
    return max(float(line.split()[1]) for line in monkey.log(job).splitlines()) - began


def _time_gang_by_hand(monkey: Monkey) -> float:
    lines = [shlex.join([*_ssh(monkey), name, *CLOCK]) + " &" for name in monkey.lab.hosts]
    began = time.time()
    return max(map(float, directly(monkey, "sh", "-c", " ".join([*lines, "wait"])).split())) - began


def data(bench: Bench) -> Iterator[Row]:
    need("rsync")
    files = bench.pick(1000, 20)
    rounds = defaultdict(list)
    for _ in range(bench.pick(3, 1)):
        with bench.monkey(hosts=1) as monkey:
            for name, value in _send_twice(monkey, files).items():
                rounds[name].append(value)

    dataset = f"ssh: {size(files * MB)} in {files:,} files"
    rsync = {line: Figure(rounds[line]) for line in ("rsync -a", "rsync -a --fsync")}
    yield Row(f"{dataset}: run returns", Figure(rounds["returned"]), rsync)
    limit = 1.5 * rsync["rsync -a"].median
    yield Row(f"{dataset}: first instruction", Figure(rounds["first_instruction"]), rsync, limit, "1.5 x rsync -a")
    for case, changed in (("unchanged", 0), ("one file changed", MB)):
        theirs = {"rsync -a": Bytes(rounds[f"rsync, {case}"])}
        work = f"{dataset}, {case}: on the link"
        yield Row(work, Bytes(rounds[case]), theirs, changed + MB / 2, "changed + half a file")


def _send_twice(monkey: Monkey, files: int) -> dict[str, float]:
    host, options = monkey.lab.hosts["h1"], ("-p", "lab", "--data", "data")
    time_start(monkey, "-p", "lab")
    paths, found = make_dataset(monkey, files), {}
    for line in ("rsync -a --fsync", "rsync -a"):
        host.run("rm -rf copy")
        os.sync()
        found[line] = duration(_rsync, monkey, "data/", "h1:copy", line)
    os.sync()
    found |= time_start(monkey, *options)._asdict()
    for case, changed in (("unchanged", []), ("one file changed", paths[:1])):
        for path in changed:
            path.write_bytes(os.urandom(MB))
        found[case] = _traffic(host, lambda: time_start(monkey, *options))
        found[f"rsync, {case}"] = _traffic(host, lambda: _rsync(monkey, "data/", "h1:copy"))
    return found


def preempt(bench: Bench) -> Iterator[Row]:
    need("rsync")
    checkpoint, ours, theirs = bench.pick(100 * MB, 5 * MB), [], []
    with bench.monkey(hosts=2, cpus=1) as monkey:
        for name in monkey.lab.hosts:
            time_start(monkey, "-p", "lab", "-i", name)
        for number in range(bench.pick(5, 1)):
            ours.append(_time_restart(monkey, checkpoint))
            theirs.append(_time_restart_by_hand(monkey, checkpoint, f"model-{number}"))
    work = f"ssh: preempted exit to restart elsewhere, {size(checkpoint)} saved"
    yield Row(work, Figure(ours), {"rsync home, rsync out, ssh": Figure(theirs)}, 2)


def _time_restart(monkey: Monkey, checkpoint: int) -> float:
    script = _SAVES_WHEN_WARNED.format(size=checkpoint, clock=shlex.join(CLOCK))
    job = monkey.submit("-p", "lab", "--persist", "state", script)
    monkey.until_logged(job, "ready")
    host = monkey.info(job)["instance"]
    usurper = monkey.submit("-p", "lab", "-i", host, "--priority", "1", "sleep", "600")  # takes the freed slot
    monkey("preempt", job)
    finish(monkey, job)
    assert monkey.info(job)["instance"] != host
    monkey("cancel", usurper)
    monkey.until_state(usurper, "cancelled")
    *_, exited, restarted = monkey.log(job).split()
    return float(restarted) - float(exited)


def _time_restart_by_hand(monkey: Monkey, checkpoint: int, name: str) -> float:
    monkey.lab.hosts["h1"].run(f"head -c {checkpoint} /dev/urandom > {name}")
    began = time.time()
    _rsync(monkey, f"h1:{name}", f"{monkey.project.parent}/{name}")
    _rsync(monkey, f"{monkey.project.parent}/{name}", f"h2:{name}")
    return float(directly(monkey, *_ssh(monkey), "h2", *CLOCK)) - began


def _ssh(monkey: Monkey) -> list[str]:
    return ["ssh", "-F", str(monkey.lab.ssh_config)]


def _rsync(monkey: Monkey, source: str, target: str, line: str = "rsync -a") -> None:
    directly(monkey, *line.split(), "-e", shlex.join(_ssh(monkey)), source, target)


def _traffic(host: Host, work: Callable[[], object]) -> int:
    """The bytes that the host's network card received and sent meanwhile, headers included."""

    def so_far() -> int:
        counters = host.run("cat /proc/net/dev").stdout.partition("eth0:")[2].split()
        return int(counters[0]) + int(counters[8])

    before = so_far()
    work()
    return so_far() - before
