"""What a submission may hold. The command checks most of this too, but any program may call the API."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_type_hints

from monkey.common.errors import UsageError
from monkey.core.store.text import storable
from monkey.spec.job.cloud import MachineRequest
from monkey.spec.job.config import Resources, checked_pattern
from monkey.spec.job.declaration import declared
from monkey.spec.job.options import RunOptions, Settings
from monkey.spec.job.paths import code_path, project_path
from monkey.spec.job.submission import JobSpec
from monkey.spec.sweeps.extension import More
from monkey.spec.sweeps.plan import Axis, Plan, Point
from monkey.spec.sweeps.template import with_resume_place

_LONGEST_LABEL = 500  # characters; PostgreSQL indexes no text of over 2,700 bytes
_LARGEST = 10**9
_DIGEST = re.compile(r"[0-9a-f]{64}")
_BASE64 = re.compile(r"(?:[A-Za-z\d+/]{4})*(?:[A-Za-z\d+/]{3}=|[A-Za-z\d+/]{2}==)?", re.ASCII)
_NO_ARGUMENT_HOLDS = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # the other surrogates stand for bytes


def check_job(request: str, command: Sequence[str], spec: JobSpec) -> None:
    for what, label in (("request id", request), ("project name", spec.project)):
        _require(len(storable(label)) <= _LONGEST_LABEL, what, f"one of at most {_LONGEST_LABEL} characters")
    _require(command, "command", "at least one word")
    _check_text("command", command)
    if spec.resume.words:
        with_resume_place(command)


def check_spec(spec: JobSpec) -> None:
    _require(all(map(_DIGEST.fullmatch, spec.snapshots())), "snapshots", "SHA-256 digests")
    _check_settings(spec)
    _check_resources(vars(spec.resources or Resources()))
    for role in spec.roles:
        _check_resources({**role.resources, "nodes": role.count})
        _require("nodes" not in role.resources, "roles", "each a `count`, and no `nodes`")
        _check_text("roles", [role.name, *role.command])
    for choice in spec.providers:
        _check_types("providers", choice.options, {**_types_of(MachineRequest), "instance": str | None})
    _require(all(0 < port < 65536 for port in spec.ports), "ports", "numbers from 1 to 65535")
    _check_text("environment", [*spec.env, *spec.env.values(), *spec.setup, *spec.before])
    _check_text("resume", [*spec.resume.words, spec.resume.pattern or ""])
    places = [*spec.persist, *spec.data, *spec.downloads, *spec.outputs, *spec.mounts]
    _check_text("paths", [spec.workdir, *places])
    extras = spec.extras
    made = [*(re.sub(r"^(\.\./){1,3}", "", path) for path in extras.folders), *extras.repositories.keys() - {"."}]
    _require(all(map(_is_inside, made)), "folders", "paths in the project")
    _require(extras.private_files.keys() >= set(extras.staying), "private files", "a topic for each")
    try:
        code_path(spec.workdir.replace("~", "_"))  # nobody typed it, so a `~` is just part of a folder's name
        for path in places:
            project_path(path)
        for pattern in spec.metrics.patterns:
            checked_pattern(pattern)
    except ValueError as error:
        raise UsageError(f"{error}.") from None


def _check_settings(spec: JobSpec) -> None:
    for name, option in declared(RunOptions, Settings).items():
        if option.check and name in Settings.__annotations__ and (value := getattr(spec, name)) is not None:
            try:
                option.check(value)
            except ValueError as error:
                raise UsageError(f"The core cannot take this job's {name}: {error}.") from None


def check_files(files: Mapping[str, str]) -> None:
    _require(sum(map(len, files.values())) < 1 << 20, "private files", "less than 1M")
    _require(all(map(_BASE64.fullmatch, files.values())), "private files", "their bytes in base64")
    _require(all(map(_is_inside, files)), "private files", "paths in the project")


def _is_inside(path: str) -> bool:
    return not {"", ".", ".."} & set(path.split("/")) and not _NO_ARGUMENT_HOLDS.search(path)


def check_sweep(plan: Plan, points: Sequence[Point]) -> None:
    is_counted = plan.trials > 0 and len(points) == (0 if plan.space else plan.trials)
    _require(is_counted, "sweep", "a point for each of its trials, or a space to choose them from")
    _require(plan.max_parallel is None or 0 < plan.max_parallel <= _LARGEST, "max_parallel", "a count of 1 or more")
    _check_number("budget", plan.budget or 0)
    _check_values({**plan.space, **plan.sampled}, points)


def check_extension(request: str, more: More, budget: float | None) -> None:
    _require(len(request) <= _LONGEST_LABEL, "request id", f"one of at most {_LONGEST_LABEL} characters")
    _check_number("budget", budget or 0)
    _check_values(more.axes, more.rows)


def _check_values(axes: Mapping[str, Axis], points: Sequence[Point]) -> None:
    for axis in axes.values():
        _check_text("points", axis.values)
        is_range = (0 if axis.draw == "loguniform" else -1e18) < axis.low <= axis.high < 1e18
        _require(is_range if axis.draw else axis.values, "space", "values, or a range from low to high")
    _check_text("points", ("".join(point.values()) for point in points))


def _check_resources(given: Mapping[str, Any]) -> None:
    known = _types_of(Resources)
    _require(known.keys() >= given.keys(), "resources", f"only {', '.join(known)}")
    _check_types("resources", given, known)
    resources = Resources(**given)
    _require(0 < resources.cpus <= _LARGEST, "cpus", "a number above 0")
    _require(0 <= resources.memory <= 2**62, "memory", "a size that a machine could have")
    _require(resources.nodes > 0, "count of machines", "1 or more")
    _check_number("gpus", resources.gpus)
    _require(isinstance(resources.gpus, int) or 0.01 <= resources.gpus <= 0.999, "gpus", "a count, or a share of one")


@functools.cache
def _types_of(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {
        name: hint | int if hint in (float, float | None) else hint for name, hint in hints.items() if name != "install"
    }


def _check_types(what: str, given: Mapping[str, Any], types: Mapping[str, Any]) -> None:
    for name in given.keys() & types.keys():
        _require(isinstance(given[name], types[name]), what, f"`{name}` a value of the right type")


def _check_number(what: str, number: float) -> None:
    _require(0 <= number <= _LARGEST, what, f"a number from 0 to {_LARGEST:,}")


def _check_text(what: str, texts: Iterable[str]) -> None:
    _require(not _NO_ARGUMENT_HOLDS.search("".join(texts)), what, "text without NUL or half a surrogate pair")


def _require(holds: object, what: str, advice: str) -> None:
    if not holds:
        raise UsageError(f"The core cannot take this job's {what}. Give {advice}.")
