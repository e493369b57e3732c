"""Browsing a job's outputs or its code."""

import csv
import io
import itertools

from fastapi import APIRouter, Response

from monkey.agent.server.browse import File, Listing
from monkey.agent.storage.manifest import FILE
from monkey.common.errors import MonkeyError, UsageError
from monkey.core.results import browse
from monkey.providers.contract import Trouble
from monkey.web.pages.job import JobTabs
from monkey.web.selection import Selected

router = APIRouter()

_MEDIA = {"image": "png jpg jpeg gif webp bmp svg", "audio": "wav mp3 ogg flac", "video": "mp4 webm"}
_LARGEST_MEDIA = 100 << 20
_PREVIEWED = 128 << 10
_ROWS, _CELLS, _LINES = 200, 50, 3000
_PICTURES = 24


def media_kind(path: str) -> str | None:
    """Of the few that a browser is trusted to show."""
    suffix = path.rpartition(".")[2].lower() if "." in path else ""
    return next((kind for kind, suffixes in _MEDIA.items() if suffix in suffixes.split()), None)


@router.get("/jobs/{job}/outputs")
@router.get("/jobs/{job}/code")
async def files(tabs: JobTabs, chosen: Selected) -> Response:
    try:
        source, found = await chosen.survey()
        shown = await _preview(source, found["file"]) if "file" in found else _folder(found)
        shown["source"] = source.source
    except UsageError as error:  # A checkpoint that was open may have given way to newer ones.
        shown = {"absent": str(error)}
    except (Trouble, MonkeyError, OSError) as error:
        shown = {"problem": str(error)}
    versions = chosen.code_versions() if chosen.area == "code" else {}
    return tabs.page(
        "files.html", area=chosen.area, path=chosen.path, versions=versions, **vars(chosen.choice), **shown
    )


def _folder(found: Listing) -> dict[str, object]:
    pictures = [each for each in found["entries"] if each.kind == FILE and media_kind(each.path) == "image"]
    return {**found, "pictures": [each for each in pictures if each.size < 4 << 20][:_PICTURES]}


async def _preview(source: browse.Folder, file: File) -> dict[str, object]:
    if file.kind != FILE:
        return {"file": file}
    if kind := media_kind(file.path):
        return {"file": file, "media": kind if file.size < _LARGEST_MEDIA else None}
    if b"\0" in (start := await source.read(file.path, 0, _PREVIEWED)):
        return {"file": file}
    text, cut = start.decode("utf-8-sig", "replace"), file.size > _PREVIEWED
    if delimiter := {".csv": ",", ".tsv": "\t"}.get(file.path[-4:].lower()):
        rows = list(itertools.islice(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), _ROWS + 1))
        if cut and len(rows) <= _ROWS:  # The last row ends where the reading did, perhaps within a number.
            rows = rows[:-1] or [rows[0][:-1]]
        cut = cut or len(rows) > _ROWS or any(len(row) > _CELLS for row in rows)
        return {"file": file, "rows": [row[:_CELLS] for row in rows[:_ROWS]], "cut": cut}
    lines = (text + "…" * cut).replace("\r\n", "\n").removesuffix("\n").split("\n")
    return {"file": file, "lines": lines[:_LINES], "cut": cut or len(lines) > _LINES}
