"""The web server that stands in for the internet: a package index, a conda channel and published files."""

import shlex
from pathlib import Path
from urllib.parse import quote

from tests.lab.paths import CACHE

ADDRESS = "10.79.0.1"
URL = f"http://{ADDRESS}"
INDEX = f"{URL}/simple"

CONFIG_FILES = {
    "/etc/pip.conf": f"[global]\nindex-url = {INDEX}\ntrusted-host = {ADDRESS}\ndisable-pip-version-check = true\n"
    "[install]\ncompile = false\n",  # which is most of the time that an install takes
    "/etc/uv/uv.toml": f'python-downloads = "never"\n[[index]]\nurl = "{INDEX}"\ndefault = true\n',
    "/etc/conda/.condarc": f"channels: [conda-forge]\nchannel_alias: {URL}/conda\n",
}


class Mirror:
    def __init__(self, folder: Path) -> None:
        self._files = folder / "files"
        self._files.mkdir(parents=True)
        for name in ("simple", "conda"):
            (folder / name).symlink_to(CACHE / name)
        self.log = folder.with_suffix(".log")
        self.log.touch()
        server = f"/usr/bin/python3 -uI -m http.server --bind {ADDRESS} --directory {shlex.quote(str(folder))} 80"
        self.start_line = f"setsid --fork {server} >> {shlex.quote(str(self.log))} 2>&1"

    def is_up(self) -> bool:
        return "Serving HTTP" in self.log.read_text()

    def publish(self, name: str, content: bytes) -> str:
        path = self._files / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return f"{URL}/files/{quote(name)}"

    def requests(self, name: str) -> int:
        return self.log.read_text().count(f'"GET /files/{quote(name)} ')
