"""A job's files as they are: one output, an archive of many, or the whole log."""

import io
import mimetypes
import stat
import time
import zipfile
from collections.abc import AsyncIterator, Iterator
from typing import Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, Response
from fastapi.responses import FileResponse, StreamingResponse

from monkey.agent import files
from monkey.agent.server.browse import File
from monkey.agent.site.layout import Site
from monkey.agent.storage import trees
from monkey.agent.storage.manifest import FILE, FOLDER, LINK, Entry
from monkey.agent.storage.store import Store
from monkey.core.api.common import Calling, Given, NamedJob
from monkey.core.auth.rights import Rights
from monkey.core.launches.store_lock import StoreLock
from monkey.core.results import browse
from monkey.core.results.streams import Logs
from monkey.core.store.errors import NotFound
from monkey.web.pages.files import media_kind
from monkey.web.selection import Selected

Area = Literal["outputs", "code"]

# Opened by itself, an SVG or anything mistaken for a page gets no script, no cookie and no network.
_INERT = {"content-security-policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"}
_WORTH_COMPRESSING = 8 << 20  # larger files are mostly weights, which do not shrink


async def _keep_store(lock: Given[StoreLock]) -> AsyncIterator[None]:
    async with lock.held():
        yield


router = APIRouter()


def attachment(name: str) -> dict[str, str]:
    return {**_INERT, "content-disposition": f"attachment; filename*=utf-8''{quote(name, safe='', errors='replace')}"}


async def _as_it_lies(source: browse.Folder, file: File) -> AsyncIterator[bytes]:
    for start in range(0, file.size, browse.MOST_READ):
        yield await source.read(file.path, start, start + browse.MOST_READ)


@router.get("/jobs/{job}/{area}/file", dependencies=[Depends(_keep_store)])
async def one_file(site: Given[Site], chosen: Selected, area: Area, inline: bool = False) -> Response:
    path, absent = chosen.path, NotFound(f"There is no file {chosen.path!r} in the {area} of {chosen.job.id}.")
    shown_as = mimetypes.guess_type(f"/{path}")[0] if inline and media_kind(path) else None
    if shown_as and chosen.job.live:  # an open page asks at every change, and each copy would be kept
        source, found = await chosen.survey()
        if "file" not in found or (file := found["file"]).kind != FILE:
            raise absent
        return StreamingResponse(_as_it_lies(source, file), media_type=shown_as, headers=_INERT)
    entry = await chosen.entry([]) if path else None
    if not entry or entry.kind != FILE:
        raise absent
    blob = site.store.blob_path(entry.ref)
    if shown_as:
        return FileResponse(blob, media_type=shown_as, headers=_INERT)
    return FileResponse(blob, media_type="application/octet-stream", headers=attachment(path.rpartition("/")[2]))


@router.get("/jobs/{job}/{area}/archive", dependencies=[Depends(_keep_store)])
async def archive(site: Given[Site], chosen: Selected, area: Area, models: bool = True) -> Response:
    large = [] if models or area == "code" else (await chosen.survey())[1].get("large", [])
    entry, job_id, path = await chosen.entry([each.path for each in large]), chosen.job.id, chosen.path
    if not (entry or large) or (entry and entry.kind != FOLDER):
        raise NotFound(f"There is no folder {path!r} in the {area} of {job_id}.")
    name = f"{job_id}-{path.rpartition('/')[2] or area}"
    entries = trees.walk(site.store, entry.ref, f"{name}/") if entry else iter(())
    pieces = filter(None, _zipped(site.store, entries))
    return StreamingResponse(pieces, media_type="application/zip", headers=attachment(f"{name}.zip"))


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
async def whole_log(
    logs: Given[Logs], rights: Given[Rights], caller: Calling, job: NamedJob, rank: int = 0
) -> Response:
    """One member's output, through all attempts."""
    rights.require_log(caller, job.id)
    members = [each for each in await logs.sizes(job) if each["rank"] == rank]

    async def pieces() -> AsyncIterator[bytes]:
        for member in members:
            attempt = next(each for each in job.attempts if each.number == member["attempt"])
            async for piece in logs.read(job.launch_of(attempt, rank), (attempt.number, rank, "log"), 0, member["log"]):
                yield piece

    # With its length, a download that breaks off cannot pass for whole.
    headers = {**attachment(f"{job.id}.log"), "content-length": str(sum(member["log"] for member in members))}
    return StreamingResponse(pieces(), media_type="text/plain", headers=headers)
