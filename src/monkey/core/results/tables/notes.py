"""What a reader must know before believing a table."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from monkey.common.tables import number_text
from monkey.common.units import plural
from monkey.core.results.tables.groups import REPEATED, counted_in
from monkey.spec.results.marks import MARKS, has_mixed_code
from monkey.spec.results.values import canonical
from monkey.spec.sweeps import ranking
from monkey.spec.sweeps.plan import Goal
from monkey.spec.views.results import GroupRow, JobRow

Row = JobRow | GroupRow
_NAMED = 5


def label(row: Row, among: Sequence[Row]) -> str:
    """Its values of the parameters that differ."""
    differing = [
        f"{name}={value}"
        for name, value in row["params"].items()
        if any(canonical(other["params"].get(name)) != canonical(value) for other in among)
    ]
    values = " ".join(differing[:_NAMED])
    if "id" in row:
        return f"{row['id'][-3:]} ({values})" if values else row["id"][-3:]
    return values or f"the group of {row['jobs'][0][-3:]}"


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)


def on_winners(rows: Sequence[Row], goal: Goal | None) -> str | None:
    """Says so if the best values and the last values name different winners."""
    if not goal:
        return None
    sign = 1 if goal.maximize else -1
    scores = [_best_and_last(row) for row in rows]
    winners = []
    for side in (0, 1):
        entered = [n for n, each in enumerate(scores) if math.isfinite(each[side])]
        entered = [n for n in entered if rows[n].get("state") not in ranking.CUT_SHORT] or entered
        top = max((sign * scores[n][side] for n in entered), default=None)
        winners.append([n for n in entered if sign * scores[n][side] == top])
    if not all(winners) or set(winners[0]) & set(winners[1]):
        return None
    best, last = (
        f"{label(rows[each[0]], rows)} wins with {number_text(scores[each[0]][side])}"
        for side, each in enumerate(winners)
    )
    other = "--at last" if goal.best else f"--at {'max' if goal.maximize else 'min'}:{goal.metric}"
    return (
        f"the winners differ: by the best `{goal.metric}`, {best}, and by the last, {last}; "
        f"`monkey compare {other}` ranks by the {'last' if goal.best else 'best'}"
    )


def _best_and_last(row: Row) -> tuple[float, float]:
    if "id" in row:
        return ranking.number(row["best"]), ranking.number(row["last"])
    return ranking.number(row["best"]["mean"]), ranking.number(row["last"]["mean"])


def on_groups(
    groups: list[GroupRow], jobs: list[JobRow], followers: list[str], over: Sequence[str], goal: Goal | None
) -> Iterator[str]:
    """Of all groups, whether or not --best-over keeps them."""
    seed = " and ".join(f"`{name}`" for name in over)
    left_out: dict[str, list[str]] = {}
    for row in groups:
        for reason, ids in row["left_out"].items():
            left_out.setdefault(reason, []).extend(each[-3:] for each in ids)
    if repeats := left_out.pop(REPEATED, None):
        yield (
            f"the same {seed} ran more than once with the same parameters; the newest counts, which leaves out "
            f"{_some(repeats)}"
        )
    if left_out:
        listed = "; ".join(f"{len(ids):,} {reason} ({_some(ids)})" for reason, ids in left_out.items())
        yield f"the means leave out {sum(map(len, left_out.values())):,} of {plural(len(jobs), 'job')}: {listed}"
    counted = {job for row in groups for job in counted_in(row)}
    ended_badly = [
        job["id"][-3:] for job in jobs if job["id"] in counted and not math.isfinite(ranking.number(job["last"]))
    ]
    if goal and ended_badly:
        yield f"`{goal.metric}` ended as NaN or infinite in {_some(ended_badly)}; the best value before that counts"
    if mixed := [row for row in groups if has_mixed_code(row)]:
        yield f"versions of the code are mixed in {plural(len(mixed), 'group')}, such as {label(mixed[0], groups)}"
    if followers:
        yield f"what only follows {seed} splits no group: {_some(followers)}"
    if len(jobs) > 1 and len(groups) == len(jobs):
        yield f"no two jobs differ only in {seed}, so each is a group by itself"


def on_inputs(mixed: list[str]) -> str | None:
    return f"these jobs also differ in {_some(mixed)}; check that this does not change the result" if mixed else None


def on_choices(
    families: Sequence[Sequence[Row]], tied: Sequence[Row], over: Sequence[str], goal: Goal
) -> Iterator[str]:
    """Each family has its winner first."""
    if ranking.is_test(goal.metric):
        yield f"`{goal.metric}` is a test result, so choosing by it flatters it; choose by a validation metric"
    everyone = [row for family in families for row in family]
    if tied:
        example = label(tied[0], everyone)
        yield f"a tie by `{goal.metric}` went to the first in {plural(len(tied), 'row')}, such as {example}"
    fewer = []
    for winner, *others in families:
        most = max((each["n"] for each in others if "id" not in each), default=0)
        if "id" not in winner and winner["n"] < most:
            fewer.append((winner, most))
    for winner, most in fewer[:_NAMED]:
        yield f"the row {label(winner, everyone)} won with fewer runs than a rival: {winner['n']} against {most}"
    if len(fewer) > _NAMED:
        yield f"{plural(len(fewer) - _NAMED, 'more row')} won with fewer runs than a rival"
    states = Counter(row["state"] for _, *others in families for row in others if "id" in row)
    if unfinished := [f"{count:,} {state}" for state, count in states.items() if state != "succeeded"]:
        yield f"of the jobs that lost, not all succeeded: {', '.join(unfinished)}"
    if len(everyone) > 1 and len(families) == len(everyone):
        yield f"no two rows differ only in {' and '.join(f'`{name}`' for name in over)}, so there was nothing to choose"


def on_means(groups: list[GroupRow], metrics: list[str]) -> Iterator[str]:
    if short := [name for name in metrics if any(0 < row["counts"][name] < row["n"] for row in groups)]:
        yield f"some jobs have no finite value of {_some(short)}, so those means are of fewer than n"


def on_marks(jobs: list[JobRow], metrics: list[str], goal: Goal | None) -> Iterator[str]:
    shown = {*metrics, goal and goal.metric}
    marked: dict[str, dict[str, None]] = {}
    counts: Counter[str] = Counter()
    for job in jobs:
        own = {name: mark for name, mark in job["marks"].items() if name in shown}
        counts.update(set(own.values()))
        for name, mark in own.items():
            marked.setdefault(mark, {})[f"`{name}`"] = None
    for mark, (sign, meaning) in MARKS.items():
        if mark in marked:
            yield f"{sign} {_some(list(marked[mark]))}, in {plural(counts[mark], 'job')}: {meaning}"
