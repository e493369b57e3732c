"""A sweep and its progress."""

from typing import final

from monkey.spec.views.jobs import FullJobView, JobView, Origin, Summary
from monkey.spec.views.results import GoalView, JobRow


class SweepView(Summary):
    """A row of `monkey list sweeps`."""

    trials: int
    counts: dict[str, int]  # This many of its trials are in each state.
    search: str
    goal: GoalView | None
    pruner: str | None
    seed: int
    max_parallel: int | None


class ExtendedSweepView(SweepView):
    """What `monkey sweep --extend` answers with."""

    added: list[str]  # These are the new trials. TPE makes its own later, and a dry run makes none.
    commands: list[list[str]]  # Only a dry run gives these.


@final
class FullSweepView(SweepView, Origin):
    """What `monkey info sweep` shows."""

    ranked_by: GoalView | None
    best: JobRow | None
    winners_note: str | None  # It is given if best values and last values name different winners.
    jobs: list[str]


JobOrSweep = JobView | SweepView
FullJobOrSweep = FullJobView | FullSweepView  # `"trials" in view` tells them apart.
