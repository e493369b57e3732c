"""What a member ran on and with: hardware, image, Python and packages. It is kept beside the logs, for reruns."""

from __future__ import annotations

import ast
import contextlib
import functools
import glob
import json
import os
import platform
import re
import sys
import urllib.parse
from typing import Iterable, Mapping

from .. import files
from ..environments import conda_meta
from ..folder.libraries import is_within
from ..site.member import Member
from ..site.order_parts import Software

VERSION = 1


@functools.lru_cache(maxsize=None)
def hardware() -> dict[str, object]:
    processor = ""
    with contextlib.suppress(OSError), open("/proc/cpuinfo", errors="replace") as file:
        processor = next((line.partition(":")[2].strip() for line in file if line.startswith("model name")), "")
    return {
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "processor": processor or platform.machine(),
        "cpus": os.cpu_count(),
        "memory": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
    }


def platform_of() -> list[str]:
    """What a compiled package must have been built for: the system, the processor and the C library."""
    libc = os.confstr("CS_GNU_LIBC_VERSION") if "CS_GNU_LIBC_VERSION" in os.confstr_names else ""
    return [sys.platform, platform.machine(), libc or ""]


def distributions(folders: Iterable[str]) -> list[str]:
    return [
        f"{folder}/{name}"
        for folder in folders
        if os.path.isdir(folder)
        for name in sorted(os.listdir(folder))
        if name.endswith(".dist-info")
    ]


def versions(paths: Iterable[str]) -> dict[str, str]:
    """Given `.dist-info` folders in the order of the search path."""
    found: dict[str, str] = {}
    for path in paths:
        name, _, version = os.path.basename(path)[: -len(".dist-info")].rpartition("-")
        found.setdefault(re.sub(r"[-_.]+", "-", name).lower(), version)
    return found


def site_folders(prefix: str) -> list[str]:
    return sorted({os.path.realpath(path) for path in glob.glob(f"{glob.escape(prefix)}/lib/python*/site-packages")})


def _source_of(path: str, project: str, built: str) -> list[str] | None:
    """The words with which pip installs a `.dist-info` folder's package again from the same path, file or commit."""
    origin = files.read_json(f"{path}/direct_url.json") or {}
    url = origin.get("url", "")
    if "vcs_info" in origin:
        url = f"{origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}"
    elif url.startswith("file://"):
        place = os.path.realpath(urllib.parse.unquote(url[len("file://") :]))
        if not os.path.exists(place):
            return None
        url = os.path.relpath(place, project) if is_within(place, built) else place
        url = url if url.startswith(("/", "..")) or url == "." else f"./{url}"
    if "subdirectory" in origin:
        url += f"#subdirectory={origin['subdirectory']}"
    return ["--editable", url] if origin.get("dir_info", {}).get("editable") else [url] if url else None


def describe_prefix(prefix: str, project: str) -> Software:
    """Of an environment that Monkey built from the copy of the code in `project`."""
    paths = distributions(site_folders(prefix))
    direct = [path for path in paths if os.path.exists(f"{path}/direct_url.json")]
    described = _packages(os.path.realpath(prefix), paths, direct, conda_meta.builds_in(prefix))
    project, built = os.path.realpath(project), os.path.realpath(os.path.dirname(prefix))
    sources = {name: _source_of(path, project, built) for path in direct for name in versions([path])}
    return {**described, "sources": {name: words for name in described["direct"] if (words := sources[name])}}


def _packages(prefix: str, paths: list[str], direct: list[str], builds: list[str]) -> Software:
    """Given the `.dist-info` folders, those of them that name a path or URL as their source, and conda's packages."""
    of_conda, folders = conda_meta.describe(prefix, builds) if builds else ({}, set())
    by_conda = {path for path in paths if os.path.basename(path) in folders and is_within(path, prefix)}
    packages = {**versions(paths), **{f"conda:{name}": version for name, version, _ in map(conda_meta.parse, builds)}}
    # Conda's packages name the folder that they were built in, which is no source.
    described: Software = {
        "packages": packages,
        "direct": sorted(versions(path for path in direct if path not in by_conda)),
    }
    return {**described, **of_conda, "from_conda": sorted(versions(by_conda))} if builds else described


def record_start(member: Member) -> None:
    order, recorded = member.order, member.record.facts
    facts: dict[str, object] = {
        "host": member.site.host,
        "hardware": {**hardware(), "gpus": order.gpu_names},
        "code": order.submitted_code or order.code,
    }
    facts["platform"] = platform_of()
    if order.choices:
        facts["choices"] = order.choices
    if recorded.get("image"):
        facts["image"] = recorded["image"]
    if recorded.get("built"):
        facts.update(files.read_json(f"{recorded['built']}/packages.json") or {})
    _append(member, facts)


def record_engine(member: Member, **facts: str | None) -> None:
    """What the engine that started it calls the job."""
    os.makedirs(member.launch.logs, exist_ok=True)
    _append(member, facts)


def record_python(member: Member) -> None:
    """What the job's first Python said of itself, the only way to know an environment that we did not build."""
    try:
        with open(f"{member.control}/python", "rb") as file:
            told = ast.literal_eval(file.read().decode("ascii"))
    except (OSError, ValueError, SyntaxError):
        return
    if member.record.facts.get("built"):
        _append(member, {"python": told["python"]})
    else:
        paths, direct = ([os.path.realpath(path) for path in told.pop(key)] for key in ("distributions", "direct"))
        listed = _packages(told["prefix"], paths, direct, told.pop("builds", []))
        _append(member, {**told, **listed})


def record_deleted(member: Member, paths: list[str]) -> None:
    """Outputs hold only what was written, and a job that takes this one's folder as data needs the rest too."""
    _append(member, {"deleted": paths})


def _append(member: Member, facts: Mapping[str, object]) -> None:
    with contextlib.suppress(OSError), open(member.stream("runtime"), "ab") as file:
        file.write(json.dumps({"v": VERSION, **facts}).encode() + b"\n")
