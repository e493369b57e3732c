"""Monkey on the lab's laptop, with the stand-ins for both clouds."""

import contextlib
import json
import pkgutil

import pytest

from tests.e2e.hosts import WAIT
from tests.harness import Monkey, until
from tests.lab import Lab, require

LABS = {"aws": "tests.lab.aws:AwsLab", "gcp": "tests.lab.gcp:GcpLab"}

SAVES_AT_THE_END = f"""
trap 'echo bye >> saved/steps; exit 0' TERM
echo $MONKEY_ATTEMPT >> saved/steps
echo up $MONKEY_ATTEMPT
{WAIT}
"""


def on_both(*, in_ci=None):
    """Run a test on each cloud. The one that is not `in_ci` is left to `make soak`."""
    kinds = [pytest.param(kind, marks=[] if kind == in_ci else [pytest.mark.soak]) for kind in LABS]
    return pytest.mark.parametrize("cloud", kinds, indirect=True)


class Cloud:
    """One stand-in, and the provider that is named after it. What it lacks, it takes from its lab."""

    def __init__(self, kind, lab, monkey):
        self.kind, self.lab, self.monkey = kind, lab, monkey

    def __getattr__(self, name):
        return getattr(self.lab, name)

    def provider(self, **settings):
        return {"name": self.kind, **self.lab.settings, **settings}

    def use(self, **settings):
        self.monkey.set_providers(self.provider(**settings))

    def view(self):
        return self.monkey._ask(lambda client: client.post("providers", name=self.kind))[0]

    def book(self):
        path = self.monkey.home / f"clouds/{self.kind}/machines.json"
        return json.loads(path.read_text())["entries"] if path.exists() else {}

    def until_none_left(self):
        until(lambda: not self.alive() and not self.book(), "every machine to go", explain=self.monkey.story)

    def release(self, name):
        """Let the jobs that stand at WAIT on that machine go on."""
        self.host(name).run("touch /home/monkey/go", root=True)

    def published(self):
        """By the machines of this test."""
        return [key for key in self.objects() if any(f"/machines/{name}/" in key for name in self.made())]


class Sky(dict):
    """The clouds by name. Each starts when it is first asked for."""

    def __init__(self, laptop, monkey, stack):
        self.laptop, self.monkey, self._stack = laptop, monkey, stack

    def __missing__(self, kind):
        require(kind)
        lab = self._stack.enter_context(pkgutil.resolve_name(LABS[kind])(within=self.laptop))
        self.monkey.env |= lab.env
        return self.setdefault(kind, Cloud(kind, lab, self.monkey))


@contextlib.contextmanager
def clouds_and_monkey(folder, within=None):
    require("ssh")
    with contextlib.ExitStack() as stack:
        laptop = within or stack.enter_context(Lab())
        with Monkey(folder, laptop) as monkey:
            yield Sky(laptop, monkey, stack), monkey
