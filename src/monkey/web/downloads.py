"""A job's files as they are: one output, an archive of many, or the whole log."""

import glob
import io
import mimetypes
import stat
import time
import zipfile
from collections.abc import AsyncIterator, Iterator
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import FileResponse, StreamingResponse

from monkey.agent import files
from monkey.agent.server.browse import File
from monkey.agent.storage import trees
from monkey.agent.storage.manifest import FILE, FOLDER, LINK, Entry
from monkey.agent.storage.store import Store
from monkey.common.errors import UsageError
from monkey.core.api.common import core_of
from monkey.core.app import Core
from monkey.core.results import browse, outputs, streams
from monkey.web.code_versions import code_of
from monkey.web.news import log_parts
from monkey.web.pages.files import Area, Chosen, media_kind, path_of, survey_of

# Opened by itself, an SVG or anything mistaken for a page gets no script, no cookie and no network.
_INERT = {"content-security-policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"}
_WORTH_COMPRESSING = 8 << 20  # larger files are mostly weights, which do not shrink


async def _keep_store(request: Request) -> AsyncIterator[None]:
    async with core_of(request).keeping_store():
        yield


router = APIRouter()


def _attachment(name: str) -> dict[str, str]:
    return {**_INERT, "content-disposition": f"attachment; filename*=utf-8''{quote(name, safe='', errors='replace')}"}


async def _entry(
    core: Core, job_id: str, area: Area, path: str, choice: outputs.Choice, without: list[str]
) -> Entry | None:
    """What is at `path`, once it is in the home store. No more than that is brought home."""
    if area == "code":
        snapshot = code_of(core, job_id, choice.attempt or 0)
    else:
        exactly = [f"./{glob.escape(each)}" for each in (path, *without)]
        snapshot, _ = await outputs.fetch(core, job_id, exactly[:1] if path else [], exactly[1:], choice)
    return trees.find(core.site.store, snapshot, path)


async def _as_it_lies(source: browse.Outputs, file: File) -> AsyncIterator[bytes]:
    for start in range(0, file.size, browse.MOST_READ):
        yield await source.read(file.path, start, start + browse.MOST_READ)


@router.get("/jobs/{job}/{area}/file", dependencies=[Depends(_keep_store)])
async def one_file(request: Request, job: str, area: Area, choice: Chosen, inline: bool = False) -> Response:
    core, path = core_of(request), path_of(request)
    job_id, absent = core.engine.resolve(job), UsageError(f"There is no file {path!r} in the {area} of {job}.")
    shown_as = mimetypes.guess_type(f"/{path}")[0] if inline and media_kind(path) else None
    if shown_as and core.engine.job(job_id).live:  # an open page asks at every change, and each copy would be kept
        source, found = await survey_of(core, job_id, area, path, choice)
        if "file" not in found or (file := File(*found["file"])).kind != FILE:
            raise absent
        return StreamingResponse(_as_it_lies(source, file), media_type=shown_as, headers=_INERT)
    entry = await _entry(core, job_id, area, path, choice, []) if path else None
    if not entry or entry.kind != FILE:
        raise absent
    blob = core.site.store.blob_path(entry.ref)
    if shown_as:
        return FileResponse(blob, media_type=shown_as, headers=_INERT)
    return FileResponse(blob, media_type="application/octet-stream", headers=_attachment(path.rpartition("/")[2]))


@router.get("/jobs/{job}/{area}/archive", dependencies=[Depends(_keep_store)])
async def archive(request: Request, job: str, area: Area, choice: Chosen, models: bool = True) -> Response:
    core, path = core_of(request), path_of(request)
    job_id = core.engine.resolve(job)
    large = [] if models or area == "code" else (await survey_of(core, job_id, area, path, choice))[1].get("large", [])
    entry = await _entry(core, job_id, area, path, choice, [each[0] for each in large])
    if not (entry or large) or (entry and entry.kind != FOLDER):
        raise UsageError(f"There is no folder {path!r} in the {area} of {job}.")
    name = f"{job_id}-{path.rpartition('/')[2] or area}"
    entries = trees.walk(core.site.store, entry.ref, f"{name}/") if entry else iter(())
    pieces = filter(None, _zipped(core.site.store, entries))
    return StreamingResponse(pieces, media_type="application/zip", headers=_attachment(f"{name}.zip"))


class _Pipe(io.RawIOBase):
    """Holds what an archive has written until it is sent."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        taken, self._pieces = b"".join(self._pieces), []
        return taken


def _zipped(store: Store, entries: Iterator[tuple[str, Entry]]) -> Iterator[bytes]:
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as zipped:
        for path, entry in entries:
            modified = time.localtime(entry.mtime_ns / 1e9 or None)[:6]
            name = path.encode(errors="backslashreplace").decode().replace("\\", "_") + "/" * (entry.kind == FOLDER)
            info = zipfile.ZipInfo(name, modified if 1980 <= modified[0] <= 2107 else (1980, 1, 1, 0, 0, 0))
            mode = {FILE: stat.S_IFREG | entry.mode, FOLDER: stat.S_IFDIR | 0o755, LINK: stat.S_IFLNK | 0o777}
            info.external_attr = mode[entry.kind] << 16
            if entry.kind != FILE:
                zipped.writestr(info, entry.ref.encode(errors="surrogateescape") if entry.kind == LINK else b"")
                continue
            info.file_size = entry.size
            info.compress_type = zipfile.ZIP_DEFLATED if entry.size < _WORTH_COMPRESSING else zipfile.ZIP_STORED
            with open(store.blob_path(entry.ref), "rb") as blob, zipped.open(info, "w") as member:
                while chunk := blob.read(files.CHUNK):
                    member.write(chunk)
                    yield pipe.take()
    yield pipe.take()


@router.get("/jobs/{job}/log.txt")
async def whole_log(request: Request, job: str, rank: int = 0) -> Response:
    """One member's output, through all attempts."""
    core = core_of(request)
    found = core.engine.job(core.engine.resolve(job))
    attempts = {attempt.number: attempt for attempt in found.attempts}
    parts = [part for part in await log_parts(core, found) if (part["name"], part["rank"]) == ("log", rank)]

    async def pieces() -> AsyncIterator[bytes]:
        for part in parts:
            stream = (part["attempt"], part["rank"], "log")
            async for piece in streams.read(
                core, found.launch_of(attempts[part["attempt"]], part["rank"]), stream, 0, part["size"]
            ):
                yield piece

    # With its length, a download that breaks off cannot pass for whole.
    headers = {**_attachment(f"{found.id}.log"), "content-length": str(sum(part["size"] for part in parts))}
    return StreamingResponse(pieces(), media_type="text/plain", headers=headers)
