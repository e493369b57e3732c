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
import urllib.parse
from typing import Any, Iterable

from . import files
from .member import Member

VERSION = 1


@functools.lru_cache(maxsize=None)
def hardware() -> dict[str, Any]:
    processor = ""
    with contextlib.suppress(OSError), open("/proc/cpuinfo", errors="replace") as file:
        processor = next((line.partition(":")[2].strip() for line in file if line.startswith("model name")), "")
    return {
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "processor": processor or platform.machine(),
        "cpus": os.cpu_count(),
        "memory": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
    }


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


def _source_of(path: str, project: str) -> list[str] | None:
    """The words with which pip installs a `.dist-info` folder's package again from the same path, file or commit."""
    origin = files.read_json(f"{path}/direct_url.json") or {}
    url = origin.get("url", "")
    if "vcs_info" in origin:
        url = f"{origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}"
    elif url.startswith("file://"):
        place = os.path.realpath(urllib.parse.unquote(url[len("file://") :]))
        if not os.path.exists(place):  # conda's packages name the folder that they were built in
            return None
        url = "." + place[len(project) :] if f"{place}/".startswith(f"{project}/") else place
    if "subdirectory" in origin:
        url += f"#subdirectory={origin['subdirectory']}"
    return ["--editable", url] if origin.get("dir_info", {}).get("editable") else [url] if url else None


def describe_prefix(prefix: str, project: str) -> dict[str, Any]:
    """Of an environment that Monkey built from the copy of the code in `project`."""
    paths = distributions(site_folders(prefix))
    direct = [path for path in paths if os.path.exists(f"{path}/direct_url.json")]
    described: dict[str, Any] = {"packages": versions(paths), "direct": sorted(versions(direct))}
    sources = {name: _source_of(path, os.path.realpath(project)) for path in direct for name in versions([path])}
    described["sources"] = {name: words for name, words in sources.items() if words}
    records = [files.read_json(path) or {} for path in sorted(glob.glob(f"{glob.escape(prefix)}/conda-meta/*.json"))]
    if records:
        # A private channel's address may carry a password or a token.
        described["conda"] = [re.sub(r"(?<=//)[^/@]*@|/t/[^/]+(?=/)", "", each.get("url", "")) for each in records]
        described["packages"].update({f"conda:{each.get('name')}": each.get("version") for each in records})
    return described


def record_start(member: Member) -> None:
    order, recorded = member.order, member.record.facts
    facts = {"host": member.site.host, "hardware": {**hardware(), "gpus": order.gpu_names}, "code": order.code}
    if recorded.get("image"):
        facts["image"] = recorded["image"]
    if recorded.get("built"):
        facts.update(files.read_json(f"{recorded['built']}/packages.json") or {})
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
        listed = {"packages": versions(told.pop("distributions")), "direct": sorted(versions(told.pop("direct")))}
        _append(member, {**told, **listed})


def _append(member: Member, facts: dict[str, Any]) -> None:
    with contextlib.suppress(OSError), open(member.stream("runtime"), "ab") as file:
        file.write(json.dumps({"v": VERSION, **facts}).encode() + b"\n")
