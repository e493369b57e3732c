"""Make a conda channel of one environment's packages. Usage: conda_channel.py ENVIRONMENT PACKAGE_CACHE CHANNEL"""

import json
import shutil
import sys
from collections import defaultdict
from pathlib import Path

FIELDS = ("name", "version", "build", "build_number", "depends", "constrains", "noarch", "subdir", "sha256", "size")


def main(environment: Path, cache: Path, channel: Path) -> None:
    subdirs = defaultdict(lambda: {"packages": {}, "packages.conda": {}})
    for installed in environment.glob("conda-meta/*.json"):
        record = json.loads(installed.read_text())
        archive, subdir = record["fn"], record["subdir"]
        (channel / subdir).mkdir(parents=True, exist_ok=True)
        shutil.copy(next(cache.rglob(archive)), channel / subdir)
        section = "packages.conda" if archive.endswith(".conda") else "packages"
        subdirs[subdir][section][archive] = {field: record[field] for field in FIELDS if field in record}
    for subdir, sections in subdirs.items():
        (channel / subdir / "repodata.json").write_text(json.dumps({"info": {"subdir": subdir}, **sections}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
