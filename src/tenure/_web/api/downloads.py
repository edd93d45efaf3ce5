"""Sending a run's file, so that neither its name nor its content can act in a browser."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, Any
from urllib.parse import quote

from fastapi.responses import StreamingResponse

from tenure._api import run_reads
from tenure._api.run import Run
from tenure._model.states import FINAL
from tenure._web.problems import Problem
from tenure.errors import NotFound

_CHUNK = 256 * 1024
_INERT_TYPES = {
    ".csv": "text/csv",
    ".txt": "text/plain",
    ".json": "application/json",
    ".pdf": "application/pdf",
    ".zip": "application/zip",
}


def download(run: Run[Any], name: str) -> StreamingResponse:
    found = run_reads.open_file(run, name)
    if found is None:
        if run.status in FINAL:
            raise NotFound(f"Run {run.id} has no file {name!r:.200}.")
        raise Problem(409, "no_result", f"Run {run.id} has not written {name!r:.200} yet.")
    file, size = found
    headers = {
        "Content-Type": _INERT_TYPES.get(PurePosixPath(name).suffix, "application/octet-stream"),
        "Content-Length": str(size),
        "Content-Disposition": _attachment(name),
        "Content-Security-Policy": "default-src 'none'; sandbox allow-downloads",
    }
    return StreamingResponse(_chunks(file), headers=headers)


def _attachment(name: str) -> str:
    """RFC 6266: an ASCII name for old clients, and the full name, without slashes, for others."""
    name = re.sub(r"[\x00-\x1f\x7f/\\]", "_", name)
    plain = re.sub(r"[^A-Za-z0-9._ -]", "_", name)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK):
            yield chunk
