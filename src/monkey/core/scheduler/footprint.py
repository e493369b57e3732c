"""The disk that a job's inputs take at a site: each once in the store, and once more where the job reads it."""

from collections.abc import Collection

from monkey.agent.storage import trees
from monkey.agent.storage.store import Store
from monkey.spec.job.submission import JobSpec

_GRAIN = 16 << 20  # jobs with equal needs wait in one line, and an edit of the code should not make another


def inputs_of(spec: JobSpec) -> list[str]:
    return [spec.code, *spec.libraries.snapshots(), *spec.data.values(), *filter(None, [spec.seed, spec.start])]


def whole(store: Store, spec: JobSpec) -> int:
    """Roughly, at a site that has none of them. A dry run's are in no store."""
    size = 2 * sum(trees.total_size(store, each) for each in set(inputs_of(spec)) if each and store.has_tree(each))
    return size - size % _GRAIN


def beyond(store: Store, inputs: Collection[str], held: Collection[str]) -> int:
    """The bytes of the inputs that are in none of the snapshots `held`. Versions of a dataset share their files."""
    tally, new = trees.Tally(store), set(inputs).difference(held)
    for each in held if new else ():
        tally.add(each)
    return sum(map(tally.add, new))
