"""Which checkpoints a job keeps, and which of them it goes on from."""

from dataclasses import replace

from monkey._errors import UsageError
from monkey.core.model import Checkpoint, Job


def added(job: Job, new: Checkpoint) -> Job:
    """It is the one to go on from, unless another attempt has got further."""
    current = job.current_checkpoint
    same = next((each for each in job.checkpoints if new.saves and each.saves == new.saves), None)
    new = replace(new, number=same.number if same else max((each.number for each in job.checkpoints), default=0) + 1)
    if not current or current is same or current.attempt == new.attempt or new.worked >= current.worked:
        job = replace(job, checkpoint=new.snapshot, output=None)  # an earlier attempt's outputs are now older
    listed = [*(each for each in job.checkpoints if each is not same), new]
    sound = [each for each in listed if not each.rejected]
    kept = {*sound[-2:], *{each.attempt: each for each in listed}.values()}
    return replace(job, checkpoints=tuple(each for each in listed if each in kept or each.snapshot == job.checkpoint))


def fallen_back(job: Job) -> tuple[Job, str | None]:
    """An attempt has failed on loading. Gives why the next should try the checkpoint before, if it should."""
    current = job.current_checkpoint
    if not current or current.rejected:
        return job, None
    place = job.checkpoints.index(current)
    if rejected := [each for each in job.checkpoints[place:] if each.rejected]:  # so that one was not at fault
        return replace(job, checkpoint=rejected[-1].snapshot), None
    before = next((each for each in reversed(job.checkpoints[:place]) if not each.rejected), None)
    if not before or (current.model and not before.model):
        return job, None
    listed = tuple(replace(each, rejected=True) if each is current else each for each in job.checkpoints)
    why = f"it failed on loading checkpoint {current.number}, so it falls back to checkpoint {before.number}"
    return replace(job, checkpoints=listed, checkpoint=before.snapshot), why


def chosen(job: Job, number: int | None) -> Job:
    """For a retry, which may fall back again."""
    listed = tuple(replace(each, rejected=False) for each in job.checkpoints)
    return replace(job, checkpoints=listed, checkpoint=numbered(job, number).snapshot if number else job.checkpoint)


def numbered(job: Job, number: int) -> Checkpoint:
    if found := next((each for each in job.checkpoints if each.number == number), None):
        return found
    numbers = ", ".join(str(each) for each in sorted(each.number for each in job.checkpoints))
    raise UsageError(f"{job.id} has no checkpoint {number}. It keeps {numbers or 'none'}; see `monkey info {job.id}`.")


def after_success(job: Job, attempt: int) -> Job:
    """The outputs stand for that attempt's own."""
    lasts = {each.attempt: each for each in job.checkpoints if each.attempt != attempt}
    return replace(job, checkpoint=None, checkpoints=tuple(each for each in job.checkpoints if each in lasts.values()))
