"""What a job that has ended under Slurm leaves for those that are queued behind it, which start with no core.

A job is due only if the site is sure that the core would start it too, and with the same data. If not, it is
withdrawn, and waits for the core.
"""

from __future__ import annotations

import math
import os
from typing import Any, Mapping

from .. import files
from ..filesystems import netfs
from ..metrics.batch import outranks, read_lines, source_of, unpack
from ..metrics.names import stand_in_for
from ..site.facts import Facts
from ..site.layout import Launch, Site
from ..site.order import Cause, Order, has_succeeded
from ..site.order_parts import Contest


def record(launch: Launch, order: Order, facts: Facts, left: Mapping[str, object]) -> None:
    """A success is stored under the job's name. A failure is stored under the launch's, since a retry undoes it."""
    if has_succeeded(facts):
        path, left = launch.site.result_path(order.job), {**left, **_score(launch, order, facts["attempt"])}
    elif is_last_word(order, facts, is_stopped=launch.is_stopped()):
        path = launch.site.result_path(launch.name)
    else:
        return
    netfs.make_folders(os.path.dirname(path))
    files.write_json(path, {"v": 1, **left})


def is_last_word(order: Order, facts: Facts, *, is_stopped: bool) -> bool:
    """Whether the core will take this ending as the job's own, and start no other attempt."""
    cause = facts["ending"]["cause"]
    if cause in (Cause.EXITED, Cause.BROKEN, Cause.OUT_OF_MEMORY):
        return order.is_last_try and not facts.get("failed_on_loading")
    is_final = cause == Cause.CANCELLED or (cause == Cause.TIME_LIMIT and not facts.get("checkpointed"))
    return cause == Cause.TIMEOUT or (is_final and not is_stopped)


def of(site: Site, order: Order, job: str) -> dict[str, Any] | None:
    """The result of a job in `order.after`, if it has ended as that order needs."""
    for name in [job, order.after[job]] if job in order.after_any else [job]:
        if netfs.exists(site.result_path(name)):
            found: dict[str, Any] = files.read_json(site.result_path(name))
            return found
    return None


def is_due(site: Site, order: Order) -> bool:
    have_ended = all(of(site, order, job) for job in order.after)
    return have_ended and all(winner(site, each) for each in order.contests.values())


def winner(site: Site, contest: Contest) -> str | None:
    """The best trial that succeeded, and of equals the first. None if there is none, or if the scores leave a doubt."""
    scores = {}
    for job in contest["trials"]:
        if job in contest["known"]:
            scores[job] = [contest["known"][job]] * 2
        elif netfs.exists(site.result_path(job)):
            result = files.read_json(site.result_path(job))
            if "score" not in result:
                return None
            if result["score"]:
                scores[job] = result["score"]
    if not scores:
        return None
    best = max(scores, key=lambda job: scores[job][0])
    least = scores.pop(best)[0]
    return best if all(most < least or low == most == least for low, most in scores.values()) else None


def _score(launch: Launch, order: Order, attempt: int) -> dict[str, list[float] | None]:
    """The least and the most that the core will score this trial at, with higher as better. None is no score.

    The two differ if the best value may be one that a later attempt went back over. The answer is empty if an
    attempt that counts ran in another launch.
    """
    if not order.goal:
        return {}
    sign = 1 if order.goal_is_high else -1
    standing, doubtful = _values(launch.stream_path(attempt, 0, "metrics"), order.goal)
    if not standing:
        return {"score": None} if attempt == 1 else {}
    if not order.goal_is_best:
        return {"score": [sign * standing[-1]] * 2 if math.isfinite(standing[-1]) else None}
    for earlier in range(order.attempt, attempt):
        netfs.refresh(path := launch.stream_path(earlier, 0, "metrics"))
        doubtful += [value for values in _values(path, order.goal) for value in values]
    sure, possible = ([sign * value for value in values if math.isfinite(value)] for values in (standing, doubtful))
    if order.attempt > 1 or (possible and not sure):
        return {}
    return {"score": [max(sure), max(sure + possible)] if sure else None}


def _values(path: str, goal: str) -> tuple[list[float], list[float]]:
    """Of the goal's metric in one attempt: those that stand, and those that it may have reported again."""
    tracks: dict[str, tuple[str, list[float], list[float]]] = {}
    for line, _ in read_lines(path):
        source = source_of(line)
        for name, new in line.get("renamed", {}).items():
            if (track := tracks.pop(name, None)) and new:
                tracks.setdefault(new, track)
        for name, (_, packed) in line["points"].items():
            if name not in tracks or outranks(source, tracks[name][0]):
                tracks[name] = source, [], []
            if tracks[name][0] == source:
                _, standing, doubtful = tracks[name]
                if name in line.get("again", ()):
                    doubtful.extend(standing)
                    standing.clear()
                standing.extend(unpack(packed))
    return tracks.get(stand_in_for(goal, tracks), ("", [], []))[1:]
