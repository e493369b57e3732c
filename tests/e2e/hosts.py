"""Monkey on the lab's laptop, and jobs that a test can hold still on a host."""

import contextlib

from tests.harness import Monkey, until
from tests.lab import SshLab, require

# Ends once the file `go` is in the home of the host that it runs on.
WAIT = "until [ -e ~/go ]; do sleep 0.05; done"

# Saves the names of the hosts that it has been on, then waits.
TRAVELLER = f"""
hostname >> saved/hosts
python3 -c 'import monkey; monkey.checkpoint()'
echo "attempt $MONKEY_ATTEMPT on $(hostname)"
{WAIT}
echo "$MONKEY_ATTEMPT" > result
"""


def provider(lab, **settings):
    return {"name": "lab", "type": "ssh", "hosts": list(lab.hosts), "ssh_config": lab.ssh_config, "cpus": 4, **settings}


@contextlib.contextmanager
def lab_and_monkey(folder, hosts=2, shared_home=False, netfs=0, **settings):
    """No core runs until the first command, so a test may still change the hosts or the providers."""
    require("netfs" if netfs else "ssh")
    with SshLab(hosts, shared_home=shared_home, netfs=netfs) as lab, Monkey(folder, lab) as monkey:
        monkey.set_providers(provider(lab, **settings), {"name": "local", "cpus": 4})
        yield lab, monkey


def instances(monkey):
    return {each["name"]: each for each in monkey.json("list", "instances")}


def until_connected(monkey, *names):
    def connected():
        found = instances(monkey)
        return all(found[name]["state"] != "unreachable" for name in names)

    until(connected, f"contact with {names}", explain=monkey.story)


def start_traveller(monkey, *options, **how):
    """The job and its host, once its first checkpoint has come home."""
    job = monkey.submit("--persist", "saved", *options, TRAVELLER, **how)
    monkey.until_logged(job, "attempt 1")
    return job, monkey.until(job, lambda info: info["checkpoint"], "a checkpoint")["instance"]


def story_of(info):
    return [(attempt["instance"], attempt["outcome"]) for attempt in info["attempts"]]


def is_waiting(host):
    """Whether a command is still at its WAIT there."""
    return not host.run("grep -qs 'until . -e ~/g[o]' /proc/[0-9]*/cmdline", check=False).returncode
