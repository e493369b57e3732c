"""Which checkpoints a job keeps, and which of them it goes on from."""

import math
from dataclasses import replace

from monkey.common.errors import UsageError
from monkey.core.jobs.model import FINAL, Checkpoint, Job, State


def added(job: Job, new: Checkpoint) -> Job:
    """It is the one to go on from, unless another attempt has got further."""
    current = job.current_checkpoint
    same = next((each for each in job.checkpoints if new.saves and each.saves == new.saves), None)
    new = replace(new, number=same.number if same else max((each.number for each in job.checkpoints), default=0) + 1)
    if not current or current is same or current.attempt == new.attempt or new.worked >= current.worked:
        if current and current is not same and current.attempt > new.attempt:  # one that was given up has come back
            job = _overtaken(job, {current.number})
        job = replace(job, checkpoint=new.snapshot, output=None)  # an earlier attempt's outputs are now older
    else:
        new = replace(new, overtaken=True)
    return trimmed(replace(job, checkpoints=(*(each for each in job.checkpoints if each is not same), new)))


def trimmed(job: Job) -> Job:
    """With only those that it may go on from, and the last of an attempt if that is set aside."""
    if not job.checkpoints:
        return job
    kept = {each for each in {each.attempt: each for each in job.checkpoints}.values() if _is_set_aside(job, each)}
    if job.state is not State.SUCCEEDED:
        kept.update([each for each in job.checkpoints if not each.rejected][-1 if job.pruned else -2 :])
        if current := job.current_checkpoint:  # if it fell back to that, it may yet return to a newer one
            kept.update(
                [current, *(each for each in job.checkpoints if each.rejected and each.number > current.number)]
            )
    listed = tuple(each for each in job.checkpoints if each in kept)
    return job if listed == job.checkpoints else replace(job, checkpoints=listed)


def _is_set_aside(job: Job, last: Checkpoint) -> bool:
    """Whether what came after its attempt started over, or may yet prove to, or whether nothing else has its files."""
    later = [each for each in job.attempts if each.number > last.attempt]
    next_saved = min((each.attempt for each in job.checkpoints if each.attempt > last.attempt), default=math.inf)
    if any(each.started_over for each in later if each.number <= next_saved):
        return True
    if job.state not in FINAL and not (later and job.launch(later[-1].launch).checkpointed):
        return True
    own = job.attempt(last.attempt)
    is_carried_on = not last.overtaken and any(each.restored_until for each in later)
    return not (is_carried_on or (own and own.output and not own.output.is_away))


def fallen_back(job: Job) -> tuple[Job, str | None]:
    """An attempt has failed on loading. Gives why the next should try the checkpoint before, if it should."""
    current = job.current_checkpoint
    if not current or current.rejected:
        return job, None
    place = job.checkpoints.index(current)
    if rejected := [each for each in job.checkpoints[place:] if each.rejected]:  # so that one was not at fault
        return _going_on_from(job, rejected[-1]), None
    before = next((each for each in reversed(job.checkpoints[:place]) if not each.rejected), None)
    if not before or (current.model and not before.model):
        return job, None
    listed = tuple(replace(each, rejected=True) if each is current else each for each in job.checkpoints)
    why = f"it failed on loading checkpoint {current.number}, so it falls back to checkpoint {before.number}"
    return _going_on_from(replace(job, checkpoints=listed), before), why


def chosen(job: Job, number: int | None) -> Job:
    """For a retry, which may fall back again."""
    job = replace(job, checkpoints=tuple(replace(each, rejected=False) for each in job.checkpoints))
    return _going_on_from(job, numbered(job, number)) if number else job


def _going_on_from(job: Job, start: Checkpoint) -> Job:
    """In place of the current one. What that and any newer one hold, no later attempt will."""
    left = {each.number for each in job.checkpoints if each.number > start.number or each.snapshot == job.checkpoint}
    listed = (replace(each, overtaken=False) if each == start else each for each in job.checkpoints)
    return _overtaken(replace(job, checkpoints=tuple(listed), checkpoint=start.snapshot), left - {start.number})


def _overtaken(job: Job, numbers: set[int]) -> Job:
    listed = (replace(each, overtaken=True) if each.number in numbers else each for each in job.checkpoints)
    return replace(job, checkpoints=tuple(listed))


def numbered(job: Job, number: int) -> Checkpoint:
    if found := next((each for each in job.checkpoints if each.number == number), None):
        return found
    numbers = ", ".join(str(each) for each in sorted(each.number for each in job.checkpoints))
    raise UsageError(f"{job.id} has no checkpoint {number}. It keeps {numbers or 'none'}; see `monkey info {job.id}`.")
