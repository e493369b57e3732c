"""What conda has recorded of an environment, in its conda-meta folder."""

from __future__ import annotations

import contextlib
import re
from typing import Iterable

from .. import files
from ..folder.libraries import read_text
from ..site.order_parts import Software

_URL = re.compile(rb'"url": *"([^"]+)"')
_LOGIN = re.compile(r"(?<=//)[^/@]*@|/t/[^/]+(?=/)")  # a private channel's address may carry a password or a token
_DEPENDS = re.compile(rb'"depends":\s*\[((?:\s*"[^"]*",?)*)')
_SYSTEM = re.compile(r"^(_|lib|cuda)|_(linux|osx)-")
_METADATA = b".dist-info/METADATA"


def builds_in(prefix: str) -> list[str]:
    """Each package, as NAME-VERSION-BUILD."""
    return sorted(name[: -len(".json")] for name in files.names_in(f"{prefix}/conda-meta") if name.endswith(".json"))


def parse(package: str) -> tuple[str, str, str]:
    """The name, version and build, given those or the address of the package's file."""
    name, version, build = ["", "", *re.sub(r"^.*/|\.(conda|tar\.bz2)(#.*)?$", "", package).rsplit("-", 2)][-3:]
    return name, version, build


def describe(prefix: str, builds: Iterable[str]) -> tuple[Software, set[str]]:
    """What a rerun needs to know, and the names of the `.dist-info` folders that conda made.

    The records list every file and may be megabytes long, so they are searched and not parsed.
    """
    addresses, with_python, folders, needed = [], [], set(), set()
    for build in builds:
        record = b""  # if the package was removed while the job ran
        with contextlib.suppress(OSError), open(f"{prefix}/conda-meta/{build}.json", "rb") as file:
            record = file.read()
        url = _URL.match(record, max(0, record.rfind(b'"url"')))
        addresses.append(_LOGIN.sub("", url[1].decode(errors="replace")) if url else build)
        if depends := _DEPENDS.match(record, max(0, record.find(b'"depends"'))):
            needed.update(re.findall(r'"([\w.-]+)[^"]*"', depends[1].decode(errors="replace")))
        end = record.find(_METADATA)
        with_python += [parse(build)[0]] * (end >= 0)
        while end >= 0:
            folders.add(record[record.rfind(b"/", 0, end) + 1 : end].decode(errors="replace") + ".dist-info")
            end = record.find(_METADATA, end + 1)
    # An environment that came from a list of files has asked for every library, also those of one platform alone.
    history = re.findall(r"(?m)^# \w+ specs: *(.*)", read_text(f"{prefix}/conda-meta/history"))
    named = {parse(each)[0] for each in addresses}.intersection(re.findall(r"[\w.-]+", " ".join(history)))
    asked = [name for name in named - needed if name in with_python or not _SYSTEM.search(name)]
    return {"conda": addresses, "conda_python": with_python, "conda_asked": sorted(asked)}, folders
