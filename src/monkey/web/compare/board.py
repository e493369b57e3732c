"""The table that an address asks for. The page, its bands and its exports all start from this, so they agree."""

from dataclasses import dataclass, replace

from monkey.common.errors import UsageError
from monkey.core.results import tables
from monkey.core.store.errors import NotFound
from monkey.core.store.job_store import JobStore
from monkey.spec.results.query import Query
from monkey.spec.sweeps import ranking
from monkey.spec.views.results import JobRow, TableView
from monkey.web.compare.filters import Filter, value_of
from monkey.web.compare.reader import Reader
from monkey.web.compare.view import View
from monkey.web.hub import Hub

_COLUMNS = 12  # of parameters, and of metrics unless they are chosen


@dataclass
class Field:
    """All the jobs, before any is filtered out or averaged."""

    query: Query  # It has the step, the order and the columns.
    table: TableView
    names: list[str]  # These are all the metrics, with the one that matters most first.
    params: list[str]
    filters: dict[str, Filter]
    matches: list[JobRow]

    @classmethod
    def of(cls, runs: tables.Runs, view: View) -> "Field":
        query = Query(at=view.at or None, sort=view.metric or None)
        table = tables.tabulate(runs, query)
        if (order := table["order"]) and view.best == ("lowest" if order["maximize"] else "highest"):
            table = tables.tabulate(runs, query := replace(query, reverse=True))
        first = order["metric"] if order else next(iter(ranking.measures(table["metrics"])), None)
        names = sorted(runs.compared.metrics, key=lambda name: (name != first, name in ranking.COUNTERS))
        usual = [name for name in names if name == first or name in table["metrics"]][:_COLUMNS]
        query = replace(query, metrics=[name for name in names if name in view.columns] or usual)
        params = ranking.parameters(runs.compared.jobs)[0][:_COLUMNS]
        axes = [*(f"param:{name}" for name in params), *(f"metric:{name}" for name in names[:1] if params)]
        filters = {key: Filter.parse(key, view.filters[key]) for key in axes if key in view.filters}
        matches = [
            job for job in table["jobs"] if all(each.passes(value_of(job, key)) for key, each in filters.items())
        ]
        return cls(query, table, names, params, filters, matches)


@dataclass
class Board:
    everyone: tables.Runs
    field: Field
    jobs: list[str]  # These name the jobs that pass the filters, as a command would.
    runs: tables.Runs  # These are those jobs.
    query: Query
    table: TableView


def resolved(store: JobStore, references: list[str]) -> tuple[list[str], list[str]]:
    """The ids of some jobs and sweeps, and the references that stand for nothing now."""
    if not references:
        raise UsageError("No jobs are chosen. Tick some in the list of jobs, then choose Compare.")
    found, gone = [], []
    for reference in references:
        try:
            found.append(store.resolve(reference, sweeps=True))
        except NotFound:
            gone.append(reference)
            if len(gone) == len(references):
                raise
    return list(dict.fromkeys(found)), gone


async def board_of(hub: Hub, reader: Reader, ids: list[str], view: View) -> Board:
    """Raises UsageError if these jobs cannot be shown so. Filters come first, so a mean is of the jobs that pass."""
    runs = everyone = await reader.runs_of(ids)
    field = await hub.compute(lambda: Field.of(everyone, view))
    query = replace(field.query, mean_over=view.mean_over, best_over=view.best_over)
    if query == field.query and not field.filters:
        return Board(everyone, field, ids, runs, query, {**field.table, "metrics": query.metrics})
    if field.filters:
        passing = {job["id"] for job in field.matches}
        runs = await reader.runs_among([job for job in everyone.compared.jobs if job["id"] in passing])
        ids = [job["id"] for job in runs.compared.jobs]
        reported = runs.compared.metrics  # Those that pass may all have crashed.
        query = replace(query, metrics=[name for name in query.metrics if name in reported])
    return Board(everyone, field, ids, runs, query, await hub.compute(lambda: tables.tabulate(runs, query)))
