"""Everything that exists in one story, and the things that happen in it when nothing goes wrong."""

import errno
import random
from collections import Counter

from monkey.agent.site.layout import Site as SiteAtHome
from monkey.common.home import Home
from monkey.core.jobs.model import Standing
from monkey.core.store.errors import Unwritable
from monkey.spec.providers.provider import ProviderSpec
from tests.simulation.cloud import BOOT_TIMEOUT, IDLE_TIMEOUT, Cloud
from tests.simulation.loop import MOMENT
from tests.simulation.money import PROVIDER, Money
from tests.simulation.promises import LOST_AFTER, Promises
from tests.simulation.site import Site
from tests.simulation.slurm import Cluster

_EPOCH = 1_800_000_000
# A story with a few of these is quick, and keeps each from hiding the others' faults.
_PLACES = {("hosts",): 9, ("slurm",): 4, ("cloud",): 4, ("hosts", "slurm"): 1, ("hosts", "cloud"): 1}
_FEATURES = {"gangs": 0.25, "sweeps": 0.25, "checkpoints": 0.25, "gpus": 0.25, "bugs": 0.3, "failed writes": 0.3}
_FEATURES |= {"lull": 0.15, "crowd": 0.05}


class Planted(Exception):
    """An error that the simulation raises inside the core, which must survive it."""


class DiskIsFull(OSError):
    def __init__(self):
        super().__init__(errno.ENOSPC, "No space left on device")


class World:
    def __init__(self, seed, folder, features=None):
        self.random = chance = random.Random(seed)
        self.entropy = random.Random(seed)  # the core's
        self.home, self.history, self.tally = Home(folder), [], Counter()
        self.site_at_home = SiteAtHome(self.home.site)
        self.now = 1000.0
        self.is_stormy = True
        self.features = set(features or self._draw_features())
        self.history.append(f"features: {', '.join(sorted(self.features))}")
        self.promises, self.money = Promises(self), Money(self)

        self.addresses, self.limits, self.providers = {}, {}, []
        self.hosts = self._add_hosts() if "hosts" in self.features else []
        self.cluster = self._add_cluster() if "slurm" in self.features else None
        self.cloud, self.max_instances = Cloud(self), chance.choice([1, 2, 2, 3])
        if "cloud" in self.features:
            self._add_cloud()
        self.sites = list(self.addresses.values())
        self.gangs = {}  # by the key of their meeting
        self.flaky = set()  # the names of jobs whose command may fail
        self.unfit = set()  # a job's name, and a site's

        self.core = None
        self.delayed = []  # work in the core's threads, and its results
        self.strays = []  # requests that are held up for a long time
        self.requests = []  # the user's, that have no answer yet
        self.forced = set()  # jobs and sweeps that the user has cancelled by force
        self.is_disk_full = False
        self.backups = {}  # by path, of the files that the user must put back
        self.armed = set()  # the bugs that will strike at their next chance
        self.booked_in_vain = set()  # machines whose placement a failed write, a bug or a crash may have undone
        self.errors = []  # raised inside the core, which would survive them

        # What the database has been given
        self.jobs, self.sweeps = {}, {}
        self.names = {}  # of each job and sweep, which a trial shares with its sweep
        self.plans = {}  # by name
        self.has_new_commits = False
        self._told = {}  # each job's last line in the history

    def _draw_features(self):
        chance = self.random
        features = set(chance.choices(list(_PLACES), list(_PLACES.values()))[0])
        features |= {name for name, share in _FEATURES.items() if chance.random() < share}
        for name, needs, share in [("tpe", "sweeps", 0.4), ("budgets", "cloud", 0.5)]:
            features |= {name} if needs in features and chance.random() < share else set()
        return features

    def _add_hosts(self):
        chance = self.random
        gpus = [["A100", "T4"], chance.choice([[], ["T4"]])] if "gpus" in self.features else [[], []]
        hosts = [Site(self, "lab", "h1", chance.choice([2, 4]), 8, gpus[0]), Site(self, "lab", "h2", 2, 4, gpus[1])]
        self.limits["lab"] = chance.choice([{}, {}, {"max_jobs": 2}, {"max_gpus": 2}])
        options = {"hosts": [{"host": each.name} for each in hosts], "lost_after": LOST_AFTER}
        self.providers.append(ProviderSpec("lab", "ssh", **self.limits["lab"], options=options))
        return hosts

    def _add_cluster(self):
        self.providers.append(ProviderSpec("cluster", "slurm", options={"host": "login", "poll": 3}))
        return Cluster(self)

    def _add_cloud(self):
        options = {"max_instances": self.max_instances, "lost_after": LOST_AFTER}
        options |= {"idle_timeout": IDLE_TIMEOUT, "boot_timeout": BOOT_TIMEOUT}
        if "budgets" in self.features and self.random.random() < 0.4:
            options["budget"] = self.money.budgets[PROVIDER] = self.random.choice([0.1, 0.2])
        self.providers.append(ProviderSpec(PROVIDER, "simulated", options=options))

    def date(self, at=None):
        return _EPOCH + (at or self.now)

    def happens(self, share, *, in_fair_weather=False):
        return self.random.random() < share if self.is_stormy else in_fair_weather

    def strikes(self, bug):
        if bug not in self.armed:
            return False
        self.armed.remove(bug)
        self.tell(bug)
        return True

    def tell(self, kind, subject=""):
        self.tally[kind] += 1
        self.history.append(f"{kind}: {subject}" if subject else kind)

    def note_error(self, error):
        if not isinstance(error, Planted | Unwritable | DiskIsFull):
            self.errors.append(error)

    def on_commit(self, changes):
        self.has_new_commits = True
        self.sweeps |= changes.sweeps
        self.names |= {sweep: it.details.name for sweep, it in changes.sweeps.items()}
        self.names |= {job: details.name for job, details in changes.new.items()}
        before = {job_id: self.jobs.get(job_id) for job_id in changes.jobs}
        self.jobs |= {job_id: job for job_id, (_, job) in changes.jobs.items()}
        for job_id, old in before.items():
            job = self.jobs[job_id]
            launches = [f"{n}={each.standing}@{each.allocation.instance}" for n, each in enumerate(job.launches, 1)]
            line = f"    stored {job.id}: {job.state} ({job.reason}) {' '.join(launches)}"
            line = line.replace(self.home.path, "HOME")
            if line != self._told.get(job.id):
                self.history.append(line)
                self._told[job.id] = line
            self.tally["pruned"] += job.pruned
            self.tally["given up"] += any(each.standing is Standing.REPLACED for each in job.launches)
            self.judge(self.promises.on_commit, old, job)

    def judge(self, promise, *arguments):
        """From within the core, which would survive the error."""
        try:
            promise(*arguments)
        except AssertionError as broken:
            self.errors.append(broken)

    def sooner_or_later(self, work):
        self.delayed.append(work) if self.happens(0.25) else work()

    # Each of these returns whether there was anything to do.

    def deliver(self):
        """One request or reply, or the end of a thread's work."""
        moves = [lambda: self.delayed.pop(self.random.randrange(len(self.delayed)))()] if self.delayed else []
        for site in self.sites:
            if (connection := site.connection) and (connection.requests or connection.replies) and connection.carries:
                moves += [connection.serve_next] * bool(connection.requests)
                moves += [connection.answer_next] * bool(connection.replies)
        return self._one_of(moves)

    def work(self):
        return self._one_of([step for site in self.sites for step in site.steps()])

    def _one_of(self, moves):
        if moves:
            self.random.choice(moves)()
        return bool(moves)

    def pass_a_moment(self):
        if has_timers := self.core.loop.fire_short_timers():
            self.now += MOMENT
        return has_timers

    def pass_time(self, seconds):
        """With the core away, or else at rest."""
        self.history.append(f"{seconds} s pass")
        self.now += seconds
        self.money.pass_time(seconds)
        for site in list(self.sites):
            site.pass_time(seconds)
        self.promises.on_time_passed()
        if self.core:
            self.core.loop.fire_long_timers()
            self.core.loop.call_soon(self.core.poll)
