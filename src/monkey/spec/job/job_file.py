"""Reads job.yml."""

import re
from typing import Any, get_args

from monkey.spec.job.config import (
    Code,
    Data,
    EnvType,
    JobFile,
    Metrics,
    ProviderChoice,
    Resources,
    Resume,
    Role,
    Run,
    checked_pattern,
    resume_words,
)
from monkey.spec.job.paths import OverlapError, check_overlaps, code_path, project_path
from monkey.spec.providers.provider_keys import CHOICE_KEYS
from monkey.spec.yaml.document import load_document
from monkey.spec.yaml.readers import count, duration, flag, gpu_request, number, one_of, positive, size, text, texts
from monkey.spec.yaml.value import Value, suggest

_WORKERS = ("chief", "master", "worker")
_INSTALLABLE = ("pip", "conda", "docker", "nvidia-docker", "cudaX.Y", "pytorch")


def load_job_file(path: str) -> JobFile:
    document = load_document(path)
    for name in {"cpus", "gpus", "memory", "nodes"} & set(document.pairs()):
        raise document.pairs()[name].error(f"`{name}` belongs under `resources`; write `resources: {{{name}: ...}}`")
    fields = document.fields(
        {
            "name": Value.text,
            "project_name": Value.text,
            "run": _run,
            "install": installables,
            "code": lambda value: tuple(map(_code, value.items())) or (Code(),),
            "persist": _persist,
            "resume": _resume,
            "data": lambda value: value.items(),  # read below, once `persist` is known
            "resources": _resources,
            "timeout": positive(duration),
            "retries": count,
            "budget": number,
            "max_interruptions": count,
            "checkpoint_every": positive(duration),
            "grace": duration,
            "providers": _providers,
            "cluster": text,
            "metrics": _metrics,
            "notify": texts,
            "roles": _roles,
            "engine": one_of("ray"),
        }
    )
    if fields.get("persist") is False:
        fields.update(persist=(), no_persist=True)
    fields["data"] = _datasets(fields.get("data", []), fields.get("persist", ()))
    resources = fields.pop("resources", {})
    if "timeout" in resources:
        if "timeout" in fields:
            raise document.pairs()["timeout"].error("`timeout` is also given under `resources`; keep one")
        fields["timeout"] = resources.pop("timeout")
    unstated = tuple(name for name in JobFile().unstated if name not in resources)
    return JobFile(**fields, resources=Resources(**resources) if resources else None, unstated=unstated)


def _persist(value: Value) -> tuple[str, ...] | bool:
    paths = tuple(dict.fromkeys(map(_path, value.items())))
    word = paths[0].lower() if len(paths) == 1 else ""
    return False if word in ("false", "no", "off") else () if word in ("true", "yes", "on") else paths


def _resume(value: Value) -> Resume:
    def words(given: Value) -> tuple[str, ...]:
        items = given.items()
        return items[0].parse(resume_words) if len(items) == 1 else tuple(item.text() for item in items)

    fields = value.fields({"with": words, "from": lambda pattern: pattern.parse(project_path)})
    return Resume(fields.get("with", ()), fields.get("from"))


def _run(value: Value) -> Run:
    fields = value.fields(
        {
            "env_type": one_of(*get_args(EnvType)),
            "env_file": lambda file: None if _says_none(file) else _path(file),
            "use_env": _existing_environment,
            "image": lambda image: None if _says_none(image) else image.text(),
            "env": lambda env: {_variable(name, typed): typed.text() for name, typed in env.pairs().items()},
            "secrets": lambda names: tuple(_variable(name.text(), name) for name in names.items()),
            "setup": texts,
            "before": texts,
        }
    )
    if "use_env" in fields and (rivals := [key for key in ("env_type", "env_file", "image") if fields.get(key)]):
        raise value.pairs()["use_env"].error(f"`use_env` takes the place of `{rivals[0]}`; keep one")
    return Run(**fields, finds_env_file=bool(fields.get("env_file")) or "env_file" not in value.pairs())


def _existing_environment(value: Value) -> str:
    if "/" in (name := text(value)) and not name.startswith(("/", "~")):
        raise value.error(f"`use_env` {name!r} is no name or full path on the machine; start a path with / or ~")
    return name


def _metrics(value: Value) -> Metrics:
    if not value.is_mapping:
        return Metrics(from_output=flag(value))
    patterns = lambda each: tuple(item.parse(checked_pattern) for item in each.items())  # noqa: E731
    fields = value.fields({"from_output": flag, "pattern": patterns})
    return Metrics(fields.get("from_output", True), fields.get("pattern", ()))


def _says_none(value: Value) -> bool:
    return value.text().lower() in ("", "none")


def _variable(name: str, place: Value) -> str:
    if "=" in name:  # what follows may be a secret, so it is not repeated
        raise place.error("a variable's name cannot hold `=`; write `NAME: value` in `env`, or `NAME` in `secrets`")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise place.error(f"{name!r} is not a variable name; use letters, digits and _, and start with a letter")
    return name


def installables(value: Value) -> tuple[str, ...]:
    return tuple(item.parse(checked_installable) for item in value.items())


def checked_installable(text: str) -> str:
    name = text.lower()
    if name not in _INSTALLABLE and not re.fullmatch(r"cuda\d+(\.\d+)*", name):
        raise ValueError(f"`install` cannot be {text!r}; {suggest(name, _INSTALLABLE)}")
    return name


def _path(value: Value) -> str:
    return value.parse(project_path)


def _code(value: Value) -> Code:
    if not value.is_mapping:
        return Code(value.parse(code_path))
    return Code(**value.fields({"path": lambda path: path.parse(code_path), "ignore": texts}))


def _datasets(items: list[Value], persist: tuple[str, ...]) -> tuple[Data, ...]:
    datasets = [(item, _dataset(item)) for item in items if not _is_blank_entry(item)]
    try:
        check_overlaps([data.path for _, data in datasets], persist)
    except OverlapError as error:
        raise datasets[error.index][0].error(str(error)) from None
    return tuple(data for _, data in datasets)


def _is_blank_entry(value: Value) -> bool:
    """An entry of a template that nobody filled in."""
    return value.is_mapping and all(
        field.is_empty or key in ("type", "compression") for key, field in value.pairs().items()
    )


def _dataset(value: Value) -> Data:
    if not value.is_mapping:
        return Data(_path(value))
    fields = value.fields(
        {
            "name": text,
            "path": _path,
            "type": one_of("copy", "mount"),
            "source": lambda source: source,  # read below, once `type` is known
            "compression": Value.text,
        }
    )
    fields.pop("compression", None)
    if "path" not in fields:
        if "name" not in fields:
            raise value.error("this `data` entry has no `path`; add the place where the job should find it")
        fields["path"] = _path(value.pairs()["name"])
    if fields.get("type") == "mount":
        fields["source"] = _mount_source(fields.get("source"), entry=value)
    elif source := fields.get("source"):
        if source.is_mapping:
            raise source.error("only a mount has a `source` for each provider; add `type: mount`, or give one source")
        fields["source"] = text(source)
    return Data(**fields)


def _mount_source(source: Value | None, entry: Value) -> str | dict[str, str]:
    if source and not source.is_mapping:
        return _machine_path(source)
    if source and (paths := source.fields({}, others=_machine_path)):
        return paths
    raise entry.error("a mount needs a `source`; add the path on the machine, like `source: /data/imagenet`")


def _machine_path(value: Value) -> str:
    path = value.text()
    if not path.startswith(("/", "~")):
        raise value.error(f"a mount's source {path!r} is not a full path on the machine; start it with / or ~")
    return path


def _resources(value: Value) -> dict[str, Any]:
    fields = value.fields(
        {
            "cpus": positive(number),
            "memory": size,
            "gpus": gpu_request,
            "nodes": positive(count),
            "timeout": positive(duration),
        }
    )
    if "gpus" in fields:
        fields["gpus"], fields["gpu_type"] = fields["gpus"]
    return fields


def _roles(value: Value) -> tuple[Role, ...]:
    """Those that the job waits for come first, so that rank 0, which keeps the checkpoint, is one of them."""
    given = {name: _role(name, each) for name, each in value.pairs().items()}
    has_workers = any(name in _WORKERS for name in given)
    roles = [Role(name, **{"serves": has_workers and name not in _WORKERS, **each}) for name, each in given.items()]
    roles = [role for role in roles if role.count]
    if given and all(role.serves for role in roles):
        raise value.error("no role here does the job's work, so it would never end; give one a count and no `serves`")
    return tuple(sorted(roles, key=lambda role: (role.serves, role.name not in ("chief", "master"))))


def _role(name: str, value: Value) -> dict[str, Any]:
    if not re.fullmatch(r"[A-Za-z][\w-]*", name):
        raise value.error(f"{name!r} is not a role's name; use letters, digits and _, like worker or ps")
    if not value.is_mapping:
        return {} if value.is_empty else {"count": count(value)}
    fields = value.fields({"count": count, "resources": _resources, "command": texts, "serves": flag})
    if stray := {"nodes", "timeout"} & set(fields.get("resources", ())):
        raise value.error(f"a role takes no `{min(stray)}`; it has a `count`, and `timeout` is the whole job's")
    return fields


def _providers(value: Value) -> tuple[ProviderChoice, ...]:
    choices = []
    for item in value.items():
        options = item.fields({"name": text, **CHOICE_KEYS}) if item.is_mapping else {"name": text(item)}
        if "name" not in options:
            raise item.error("this provider has no `name`; add one that `monkey list providers` shows")
        choices.append(ProviderChoice(options.pop("name"), options))
    return tuple(choices)
