"""A pip for machines whose Python has none, as Debian's and Ubuntu's do not."""

import logging
import os
import subprocess
import sys

from monkey.agent import files
from monkey.agent.site.layout import Site
from monkey.agent.storage.listing import list_folder
from monkey.agent.storage.snapshot import take_snapshot

log = logging.getLogger(__name__)


def pip_for(site: Site, python: str, shell: dict[str, str] | None) -> str | None:
    """A snapshot holding the newest pip wheel that suits that version, or None if none can be had."""
    version = ".".join(str(int(part)) for part in python.split(".")[:2])
    folder = f"{site.path}/installers/{version}"
    os.makedirs(os.path.dirname(folder), exist_ok=True)
    with files.locked(f"{folder}.lock"):
        if not os.path.isdir(folder):
            draft = f"{folder}.tmp"
            files.remove(draft)
            options = ["--no-deps", "--only-binary=:all:", "--python-version", version, "--dest", draft]
            command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "download", *options, "pip"]
            done = subprocess.run(command, env=shell, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
            if done.returncode:
                log.warning("could not download pip for Python %s: %s", version, done.stderr.strip()[-500:])
                return None
            os.rename(draft, folder)
    with site.store.writer() as writer:
        return take_snapshot(writer, folder, list_folder(folder), {}).ref
