"""Bringing a job's outputs into the user's folder."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict

from monkey.agent import files
from monkey.agent.storage import trees
from monkey.agent.storage.manifest import EMPTY, BadManifest
from monkey.agent.storage.store import Store
from monkey.client.connection import stores
from monkey.client.connection.client import Client
from monkey.client.project.root import find_project
from monkey.client.reporter import Reporter
from monkey.client.results.delivery import Delivery
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.tables import printable

if TYPE_CHECKING:
    from monkey.spec.views.sweeps import FullJobOrSweep


class Fetched(TypedDict):
    """What `monkey output --json` prints."""

    id: str
    state: str
    path: str
    files: list[str]
    earlier: dict[str, int]  # Each file that came from an earlier attempt has that attempt's number.
    kept: dict[str, str]  # Each of the user's files that stayed has the name that the job's version got.
    renamed: dict[str, str]
    size: int


def fetch_output(
    client: Client,
    job: str,
    to: str | None,
    include: Sequence[str],
    exclude: Sequence[str],
    reporter: Reporter,
    attempt: int | None = None,
    checkpoint: int | None = None,
    force: bool = False,
) -> Fetched:
    """Of a job; or of a sweep, with a folder for each trial that has any. `force` replaces the user's files."""
    info: FullJobOrSweep = client.get("thing", id=job)
    store, trials = Store(client.home.store), info["jobs"] if "trials" in info else None
    letters = Counter(each[-3:] for each in trials or ())
    places = {each: f"{each[-3:] if letters[each[-3:]] == 1 else each}/" for each in trials or ()}
    names, earlier, kept, renamed, size = [], {}, {}, {}, 0
    asked = {"include": list(include), "exclude": list(exclude), "attempt": attempt, "checkpoint": checkpoint}
    suffix = f"-attempt-{attempt}" if attempt else f"-checkpoint-{checkpoint}" if checkpoint else ""
    if suffix and trials is not None:
        raise UsageError(f"{info['id']} is a sweep, and --attempt and --checkpoint are of one job. Name a trial.")
    losses: list[str] = []
    with stores.kept(store):
        try:
            folder = os.path.abspath(to) if to else _default_folder(info) + suffix
            for job_id, place in ({info["id"]: ""} if trials is None else places).items():
                with reporter.progress("fetching outputs"):
                    answer = client.post("output", job=job_id, **asked)
                    stores.bring(client, snapshot := answer["snapshot"])
                delivery = Delivery(client.home, os.path.join(folder, place).rstrip("/"), job_id[-3:], force=force)
                if snapshot != EMPTY:
                    with reporter.progress("copying outputs") as progress:
                        delivery.write(snapshot, progress)
                names += [place + path for path in delivery.written.values()]
                kept.update({place + path: place + other for path, other in delivery.kept.items()})
                renamed.update({place + path: place + other for path, other in delivery.renamed.items()})
                earlier.update({place + path: number for path, number in answer["earlier"].items()})
                losses += filter(None, [answer.get("lost")])
                size += trees.total_size(store, snapshot)
            os.makedirs(folder, exist_ok=True)
        except (OSError, BadManifest) as error:
            raise MonkeyError(
                f"Could not write the outputs of {info['id']}: {error}. They are safe; try --to DIR."
            ) from None
    if losses:
        raise MonkeyError(" ".join(losses) + f" The others are in {folder}." * bool(names))
    if "trials" not in info and info["state"] == "succeeded" and info["reason"] and info["output_size"] is None:
        raise MonkeyError(f"{info['id']} succeeded, but {info['reason']}")
    if kept:
        reporter.note("Kept your version of " + _listed(kept, "the job's is") + ". --force replaces yours.")
    if renamed:
        reporter.note(f"This disk ignores case, so it cannot hold {_listed(renamed, 'written as')}.")
    return Fetched(
        id=info["id"],
        state=info["state"],
        path=folder,
        files=names,
        earlier=earlier,
        kept=kept,
        renamed=renamed,
        size=size,
    )


def _listed(others: dict[str, str], link: str) -> str:
    first = [f"{printable(path)} ({link} {printable(other)})" for path, other in list(others.items())[:5]]
    return ", ".join(first) + f" and {len(others) - 5} more" * (len(others) > 5)


def _default_folder(info: FullJobOrSweep) -> str:
    """Under the job's own project if that is still there, named by the job's letters unless another job has them."""
    root = info["folder"] if info["mine"] and os.path.isdir(info["folder"]) else find_project().root
    base, letters = os.path.join(root, "monkey-output"), info["id"][-3:]
    os.makedirs(f"{base}/.ids", exist_ok=True)
    with contextlib.suppress(FileExistsError), open(f"{base}/.gitignore", "x") as file:
        file.write("*\n")
    if not os.path.lexists(f"{base}/{letters}") and not os.path.lexists(f"{base}/{info['id']}"):
        files.write_json(f"{base}/.ids/{letters}", info["id"], durable=False)
    return f"{base}/{letters if files.read_json(f'{base}/.ids/{letters}') == info['id'] else info['id']}"
