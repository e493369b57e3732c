"""What the cloud's machines really cost, held against the budgets."""

from collections import Counter

PROVIDER = "cloud"
_GRACE = 30  # seconds for each runner: what the docs allow it for stopping


class Money:
    """It counts only what the docs promise to keep within a budget: the time in which a runner is not told to stop."""

    def __init__(self, world):
        self.world = world
        self.budgets = {}  # by the name of a job or sweep, or the provider's
        self.spent, self.allowed = Counter(), Counter()

    def _payers(self, job):
        return [payer for payer in (self.world.names[job], PROVIDER) if payer in self.budgets]

    def has_limit(self, job):
        return bool(self._payers(job))

    def on_claim(self, runner):
        for payer in self._payers(runner.order.job):
            self.allowed[payer] += runner.site.kind.price * _GRACE / 3600

    def pass_time(self, seconds):
        """Called before the machines notice it."""
        start = self.world.now - seconds
        for machine in self.world.cloud.alive() if self.budgets else ():
            for runner in machine.runners:
                if not runner.is_alive or runner.stop_cause or "ending" in runner.record:
                    continue
                worked = max(0, min(self.world.now, machine.deadline(runner.order.launch)) - start)
                for payer in self._payers(runner.order.job):
                    self._charge(payer, machine.kind.price * runner.order.cpus / machine.cpus * worked / 3600)

    def _charge(self, payer, dollars):
        self.spent[payer] += dollars
        spent, budget = self.spent[payer], self.budgets[payer]
        assert spent <= budget + self.allowed[payer], f"budget passed: {payer} has spent ${spent:.3f} of ${budget}"
