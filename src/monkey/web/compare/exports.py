"""A board's bands for its charts, and its table and figure as files. Each route takes the query of the page."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response

from monkey.common.errors import UsageError
from monkey.core.api.common import Given, answer
from monkey.core.results import tables
from monkey.core.store.job_store import JobStore
from monkey.spec.results import export, figure
from monkey.spec.views.results import Band
from monkey.web.charts import MOST_CHARTS
from monkey.web.compare.board import Board, board_of, resolved
from monkey.web.compare.filters import LARGEST
from monkey.web.compare.reader import Reader
from monkey.web.compare.standings import group_key
from monkey.web.compare.view import View, for_figure
from monkey.web.downloads import attachment
from monkey.web.hub import Hub
from monkey.web.rendering import query_of

router = APIRouter()

_FORMATS = {"md": "markdown", "csv": "csv", "tex": "latex"}


async def _board(request: Request, store: Given[JobStore], hub: Given[Hub], reader: Given[Reader]) -> Board:
    query = query_of(request)
    board = await board_of(hub, reader, resolved(store, query.get("job", []))[0], View.parse(query))
    if not board.runs.compared.jobs:
        raise UsageError("No job is in view. Remove a filter, or wait for the first trial.")
    return board


InView = Annotated[Board, Depends(_board)]


def _file(name: str, content: bytes) -> Response:
    return Response(content, media_type="application/octet-stream", headers=attachment(name))


@router.get("/export/table.{kind}")
async def table(hub: Given[Hub], board: InView, kind: Literal["md", "csv", "tex"]) -> Response:
    text = await hub.compute(lambda: export.FORMATS[_FORMATS[kind]](board.table))
    return _file(f"table.{kind}", text.encode(errors="backslashreplace"))


@router.get("/export/figure.{kind}")
async def drawing(
    request: Request, hub: Given[Hub], board: InView, kind: Literal["pdf", "svg", "png"], curve: str
) -> Response:
    def draw() -> bytes:
        bands = tables.bands(board.runs, for_figure(board.query), curve)
        return figure.draw(bands, kind, log=View.parse(query_of(request)).log)

    return _file(f"figure.{kind}", await hub.compute(draw))


@router.get("/export/jobs.txt")
async def job_ids(board: InView) -> Response:
    return _file("jobs.txt", "".join(f"{each}\n" for each in board.jobs).encode())


@router.get("/data/bands")
async def bands(hub: Given[Hub], board: InView, name: Annotated[list[str], Query(max_length=MOST_CHARTS)]) -> Response:
    """A chart for each name, with a line for each group."""

    def chart(metric: str) -> dict[str, object]:
        try:
            found = tables.bands(board.runs, board.query, metric)
        except UsageError as error:  # The other charts can still be drawn.
            return {"title": metric, "lines": [], "remark": str(error)}
        remark = "; ".join(note for note in found["notes"] if note not in board.table["notes"])
        return {"title": metric, "counted": found["unit"], "lines": list(map(_line, found["lines"])), "remark": remark}

    return await hub.compute(lambda: answer(list(map(chart, name))))


def _line(band: Band) -> dict[str, object]:
    mean, std = (
        [value if value is not None and abs(value) < LARGEST else None for value in values]
        for values in (band["mean"], band["std"])
    )
    key, count = group_key(band["params"]), len(band["jobs"])
    return {"key": key, "x": band["steps"], "y": mean, "band": {"std": std, "n": band["n"], "of": count}, "marks": []}
