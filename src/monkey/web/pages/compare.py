"""Many jobs side by side, be they a sweep or a selection; and two in full."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from monkey.agent.site.layout import Site
from monkey.common.abbreviate import numbers_apart
from monkey.common.errors import UsageError
from monkey.core.api.common import Given
from monkey.core.results.difference import between
from monkey.core.results.job_views import JobViews
from monkey.core.results.machine_views import MachineViews
from monkey.core.results.sweep_views import SweepViews
from monkey.core.store.job_store import JobStore
from monkey.core.store.search import grouped
from monkey.providers.transport.connection import in_thread
from monkey.spec.views.results import GroupRow, JobRow
from monkey.web import charts
from monkey.web.compare.board import Board, board_of, resolved
from monkey.web.compare.reader import Reader
from monkey.web.compare.standings import labels, standings
from monkey.web.compare.view import MOST_TYPED, View, compare_command, plot_command
from monkey.web.hub import Hub
from monkey.web.rendering import link, page, query_of

router = APIRouter()

_OTHER_CHARTS = 6
_DIFF_LINES = 5000


@dataclass(frozen=True)
class Boards:
    """Makes the page of the view that a request's address holds."""

    _request: Request
    _store: JobStore
    _site: Site
    _hub: Hub
    _reader: Reader
    _view: View

    async def page(self, ids: list[str], /, **values: object) -> Response:
        """A view that these jobs do not allow gives way to a plainer one, so that the controls can still undo it."""
        view, mistake = self._view, None
        try:
            board = await board_of(self._hub, self._reader, ids, view)
        except UsageError as error:
            view, mistake = View(), str(error)
            board = await board_of(self._hub, self._reader, ids, view)
        shown = await self._hub.compute(lambda: standings(board, view))
        shown |= self._pictures(ids, board, view)
        tally = grouped(shown["counts"])
        return page(self._request, "compare.html", view=self._view, mistake=mistake, tally=tally, **shown, **values)

    def _pictures(self, ids: list[str], board: Board, view: View) -> dict[str, object]:
        """The addresses of the charts and the exports, and the commands that give the same."""
        table, reported = board.table, board.runs.compared.metrics
        asked = {**query_of(self._request), "job": ids, "page": None} if view is self._view else {"job": ids}
        names = [name for name in board.field.names if name in reported]
        first = view.curve if view.curve in names else next(iter(names), "")
        others = [name for name in charts.worth_drawing(board.query.metrics, first) if name != first][:_OTHER_CHARTS]
        if groups := table["groups"]:
            rows: Sequence[JobRow | GroupRow] = [row for row in groups if row["n"]]
            stamp = hash(repr([(row["n"], row["metrics"]) for row in groups]))
            route, source = "/data/bands", {**asked, "scale": None, "curve": None}
        else:
            with_curves = {job["id"] for job in board.runs.compared.jobs if job["metrics"]}
            rows = overlaid = [job for job in table["jobs"] if job["id"] in with_curves][: charts.MOST_OVERLAID]
            found = self._store.history.jobs(drawn := [job["id"] for job in overlaid])
            stamp = hash(tuple((charts.metric_streams(self._site, job), job.state) for job, _ in found))
            route, source = "/data/curves", {"job": drawn}
        return {
            "labels": labels(rows[: charts.MOST_OVERLAID], table["params"] if groups else board.field.params),
            "curve": first,
            "curves": rows and link(route, **{**source, "name": first}),
            "other_curves": rows and others and link(route, **{**source, "name": others}),
            "stamp": stamp,
            "most_overlaid": charts.MOST_OVERLAID,
            "exported": link("", **{**asked, "curve": first}),
            "needs_ids": len(board.jobs) > MOST_TYPED,
            "compare_command": compare_command(board.jobs, board.query),
            "plot_command": plot_command(board.jobs, board.query, first, log=view.log),
        }


async def _boards(
    request: Request, store: Given[JobStore], site: Given[Site], hub: Given[Hub], reader: Given[Reader], page: int = 1
) -> Boards:
    return Boards(request, store, site, hub, reader, View.parse(query_of(request), page))


@router.get("/sweeps/{sweep}")
async def sweep_page(
    store: Given[JobStore],
    sweep_views: Given[SweepViews],
    machine_views: Given[MachineViews],
    boards: Annotated[Boards, Depends(_boards)],
    sweep: str,
) -> Response:
    found = store.sweep(store.resolve(sweep, sweeps=True)).id
    return await boards.page([found], sweep=sweep_views.brief(found), places=machine_views.places())


@router.get("/compare")
async def selection(request: Request, store: Given[JobStore], boards: Annotated[Boards, Depends(_boards)]) -> Response:
    found, gone = resolved(store, query_of(request).get("job", []))
    return await boards.page(found, gone=gone)


@router.get("/diff")
async def diff(
    request: Request,
    store: Given[JobStore],
    site: Given[Site],
    job_views: Given[JobViews],
    job: Annotated[list[str], Query(min_length=2, max_length=2)],
) -> Response:
    ids = [store.resolve(each) for each in job]
    (a, b), specs = map(job_views.full, ids), list(map(job_views.as_it_ran, ids))
    found = await in_thread(lambda: between(site.store, [a, b], specs))
    names = {**a["metrics"], **b["metrics"]}
    pairs = {name: [a["metrics"].get(name), b["metrics"].get(name)] for name in names}
    results = {name: list(map(numbers_apart(pair).get, pair)) for name, pair in pairs.items()}
    lines = found["code"].split("\n")[:-1]
    cut = len(lines) > _DIFF_LINES
    return page(request, "diff.html", a=a, b=b, found=found, results=results, lines=lines[:_DIFF_LINES], cut=cut)
