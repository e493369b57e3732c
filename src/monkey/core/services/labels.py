"""Tags and notes, which a job's owner or an admin may change at any time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from monkey.core.auth.rights import Rights
from monkey.core.auth.team import Caller
from monkey.core.store.job_store import JobStore
from monkey.core.store.text import storable
from monkey.spec.job.labels import checked_note, checked_tags
from monkey.spec.sweeps.plan import is_sweep


@dataclass(eq=False)
class Labels:
    """The API and the dashboard call this. A refusal raises UsageError or Forbidden, and changes nothing."""

    _store: JobStore
    _rights: Rights

    async def tag(self, caller: Caller, jobs: Iterable[str], tags: Iterable[str], *, remove: bool = False) -> list[str]:
        """Returns the ids. A sweep's tags go on its trials too, and on those that it has yet to make."""
        store, tags = self._store, checked_tags(tags)
        ids = store.resolve_all(jobs)
        self._rights.require_control(caller, ids)
        await store.written()  # The history then has every trial.
        before = {each: store.details(each).tags for each in ids}
        for sweep_id in filter(is_sweep, ids):
            before |= store.history.tags_of_trials(sweep_id)
        after = {
            each: [tag for tag in old if tag not in tags] if remove else checked_tags([*old, *tags])
            for each, old in before.items()
        }
        for each, new in after.items():
            if new != before[each] and is_sweep(each):
                store.change_sweep(each, details=replace(store.details(each), tags=new))
            elif new != before[each]:
                store.set_details(each, tags=new)
        await store.written()
        return ids

    async def note(self, caller: Caller, job: str, text: str) -> str:
        """Replace the note of a job or a sweep, and return its id. Empty text removes the note."""
        store, note = self._store, storable(checked_note(text))
        self._rights.require_control(caller, [found := store.resolve(job, sweeps=True)])
        if is_sweep(found):
            store.change_sweep(found, details=replace(store.details(found), note=note))
        else:
            store.set_details(found, note=note)
        await store.written()
        return found
