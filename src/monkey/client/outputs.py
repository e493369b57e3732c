"""Bringing a job's outputs into the user's folder."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any

from monkey._errors import MonkeyError
from monkey.agent import files, trees
from monkey.agent.layout import lay_out
from monkey.agent.manifest import FOLDER, BadManifest
from monkey.agent.store import Store
from monkey.client.connection import Client
from monkey.client.project import find_project
from monkey.client.submit import Voice


def fetch_output(
    client: Client, job: str, to: str | None, include: Sequence[str], exclude: Sequence[str], voice: Voice
) -> dict[str, Any]:
    info = client.get("job", job=job)
    store = Store(client.home.store)
    with store.lock():
        with voice.progress("fetching outputs"):
            snapshot = client.post("output", job=info["id"], include=list(include), exclude=list(exclude))["snapshot"]
        try:
            folder = os.path.abspath(to) if to else _default_folder(info)
            with voice.progress("copying outputs") as progress:
                lay_out(store, snapshot, folder, progress)
        except (OSError, BadManifest) as error:
            raise MonkeyError(
                f"Could not write the outputs of {info['id']}: {error}. They are safe; try --to DIR."
            ) from None
        names = [path for path, entry in trees.walk(store, snapshot) if entry.kind != FOLDER]
        size = trees.total_size(store, snapshot)
    return {"id": info["id"], "state": info["state"], "path": folder, "files": names, "size": size}


def _default_folder(info: dict[str, Any]) -> str:
    """Under the job's own project if that is still there, named by the job's letters unless another job has them."""
    root = info["folder"] if os.path.isdir(info["folder"]) else find_project().root
    base, letters = os.path.join(root, "monkey-output"), info["id"][-3:]
    os.makedirs(f"{base}/.ids", exist_ok=True)
    with contextlib.suppress(FileExistsError), open(f"{base}/.gitignore", "x") as file:
        file.write("*\n")
    if not os.path.lexists(f"{base}/{letters}") and not os.path.lexists(f"{base}/{info['id']}"):
        files.write_json(f"{base}/.ids/{letters}", info["id"], durable=False)
    return f"{base}/{letters if files.read_json(f'{base}/.ids/{letters}') == info['id'] else info['id']}"
