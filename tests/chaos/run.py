"""One whole run, from an empty lab to the counts."""

import functools
from pathlib import Path

from tests.chaos import audit, trainer
from tests.chaos.storm import SLOTS, Storm
from tests.harness import Monkey
from tests.lab import SshLab

# An agent whose link was cut leaves by itself, but only after minutes. Quick probes end its dead connection sooner.
_KEEPALIVE = "k=/proc/sys/net/ipv4/tcp_keepalive; echo 2 > ${k}_time && echo 1 > ${k}_intvl && echo 100 > ${k}_probes"


def run(folder, *, jobs, faults, seed, steps=8, say=print):
    """Returns the counts, and a line for each thing that is wrong."""
    with SshLab(hosts=3) as lab, Monkey(folder, lab) as monkey:
        for host in lab.hosts.values():
            host.add_service(functools.partial(host.run, _KEEPALIVE, root=True))
        hosts = [{"host": name, "cpus": SLOTS} for name in lab.hosts]
        monkey.set_providers(
            {"name": "lab", "type": "ssh", "hosts": hosts, "ssh_config": lab.ssh_config, "lost_after": "3s"}
        )
        monkey.write("trainer.py", Path(trainer.__file__).read_text())
        monkey.write("job.yml", "{run: {env_type: none}, persist: [state], checkpoint_every: 0.5s, grace: 2s}")
        storm = Storm(monkey, lab, seed=seed, steps=steps, say=say)
        storm.blow(jobs, faults)
        say("every job has ended")
        counts, wrong = audit.results(monkey, storm.seeds, steps, Path(folder, "outputs"))
        say("waiting for the last processes to end")
        launches, processes = audit.leftovers(monkey, lab)
    left = {"launch folders left": len(launches), "processes left": len(processes)}
    return {**storm.hits, **counts, **left}, wrong + [f"left behind: {each}" for each in launches + processes]
