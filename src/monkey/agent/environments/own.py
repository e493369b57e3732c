"""An environment of the user's own: the submitting shell's, or one that `before` activates."""

from __future__ import annotations

import os
import re

from .. import files
from ..folder.libraries import is_within
from ..runner import runtime
from ..site.order_parts import Software
from ..storage.layout import make_parents
from ..storage.listing import is_environment
from . import conda, conda_meta, conda_tool, pins, python
from .builder import Builder


def activated_by_before(builder: Builder, usual_python: str | None) -> str | None:
    """The prefix of the virtual or conda environment that it left first on the PATH."""
    chosen = builder.which("python3", "python")
    prefix = os.path.dirname(os.path.dirname(chosen or ""))
    lines = "\n".join(builder.order.before)
    is_new = chosen != usual_python or re.search(r"\b(activate|workon)\b", lines)
    # Conda's base comes with conda itself, as from `module load miniforge`, so it counts only if it is asked for.
    is_base = os.path.isdir(f"{prefix}/condabin") and not re.search(r"activate +base\b", lines)
    return prefix if chosen and is_new and is_environment(prefix) and not is_base else None


def adapt(builder: Builder) -> None:
    """The editable installs of the submitting shell's environment lead to code that may change."""
    order = builder.order
    for site in order.editable_sites:
        builder.lend_hook_to(site)
        above, found, _ = site.partition("/.venv/lib/")
        if found and is_within(os.path.dirname(order.origin), above) and os.path.exists(f"{above}/uv.lock"):
            builder.env.setdefault("UV_PROJECT_ENVIRONMENT", f"{above}/.venv")  # of the workspace around the project
    if order.local_environments or "UV_PROJECT_ENVIRONMENT" in builder.env:
        builder.env.setdefault("UV_NO_SYNC", "1")  # `uv run` would point the editable installs at the job's folder


def keep_as_it_was(builder: Builder) -> None:
    """For a rerun: stand in for the first run's environment if that has changed, or is not on this machine."""
    recorded = builder.order.pins
    if "prefix" not in recorded or not (change := _change_in(recorded)):
        return
    if not recorded["isolated"]:
        builder.note_once(f"{recorded['prefix']} is not as it was ({change}); `monkey diff` shows how")
        return
    builder.note_once(
        f"{recorded['prefix']} is not as it was ({change}), so its packages are installed anew (--unpinned: not)"
    )
    has_conda = recorded.get("conda") and conda_tool.find(builder.env)
    if recorded.get("conda") and not has_conda:
        builder.note_once(
            "there is no conda here, so pip installs the Python packages, and conda's others are left out"
        )
    prefix = conda.stand_in(builder) if has_conda else python.stand_in(builder)
    for path in builder.order.local_environments:  # for a command such as .venv/bin/python
        files.remove(make_parents(builder.member.project, path))
        os.symlink(prefix, f"{builder.member.project}/{path}")


def _change_in(recorded: Software) -> str | None:
    prefix = recorded["prefix"]
    if not os.path.isdir(prefix):
        return "it is not here"
    present = pins.comparable(recorded, runtime.versions(runtime.distributions(recorded.get("sites", ()))))
    changed = [name for name, version in pins.requirements(recorded).items() if present.get(name) != version]
    builds = set(map(conda_meta.parse, conda_meta.builds_in(prefix)))
    changed += [each[0] for each in map(conda_meta.parse, recorded.get("conda", ())) if each not in builds]
    names = list(dict.fromkeys(changed))
    return f"{', '.join(names[:5])}{' and more' * (len(names) > 5)} changed" if names else None
