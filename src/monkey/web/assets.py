"""Styles and scripts. Their addresses change with their content, so a browser fetches and compiles each once."""

import hashlib
from pathlib import Path

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse

_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
FILES = {path.name: path for path in sorted(Path(__file__).with_name("static").iterdir())}
BUILD = hashlib.sha256(repr([path.stat().st_mtime_ns for path in FILES.values()]).encode()).hexdigest()[:10]

router = APIRouter()


@router.get("/static/{build}/{name}")
async def asset(name: str) -> Response:
    if not (path := FILES.get(name)):
        raise HTTPException(404)
    forever = {"cache-control": "private, max-age=31536000, immutable"}
    return FileResponse(path, media_type=_TYPES.get(path.suffix), headers=forever)
