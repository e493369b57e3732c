"""Reads job.yml. The tables at the end list its keys, along with those that `options.py` declares."""

import re
from typing import Any, get_args

from monkey.spec.checks import port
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
from monkey.spec.job.declaration import declared
from monkey.spec.job.options import RunOptions, Settings
from monkey.spec.job.paths import OverlapError, check_overlaps, code_path, project_path
from monkey.spec.providers.provider_keys import CHOICE_KEYS
from monkey.spec.yaml.document import load_document
from monkey.spec.yaml.keys import Key
from monkey.spec.yaml.readers import checked, count, flag, one_of, text, texts
from monkey.spec.yaml.value import Reader, Value, suggest

_WORKERS = ("chief", "master", "worker")
_INSTALLABLE = ("pip", "conda", "docker", "nvidia-docker", "cudaX.Y", "pytorch")


def load_job_file(path: str) -> JobFile:
    document = load_document(path)
    for name in (_RESOURCES.keys() - KEYS.keys()) & document.pairs().keys():
        raise document.pairs()[name].error(f"`{name}` belongs under `resources`; write `resources: {{{name}: ...}}`")
    fields = document.fields(KEYS)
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


def _ports(value: Value) -> tuple[int, ...]:
    return tuple(item.parse(port) for item in value.items())


def _resume(value: Value) -> Resume:
    fields = value.fields(_RESUME)
    return Resume(fields.get("with", ()), fields.get("from"))


def _resume_words(value: Value) -> tuple[str, ...]:
    items = value.items()
    return items[0].parse(resume_words) if len(items) == 1 else tuple(item.text() for item in items)


def _run(value: Value) -> Run:
    fields = value.fields(_RUN)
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
    fields = value.fields(_METRICS)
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
    return Code(**value.fields(_CODE))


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
    fields = value.fields(_DATA)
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
    fields = value.fields(_RESOURCES)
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
    fields = value.fields(_ROLE)
    if stray := {"nodes", "timeout"} & set(fields.get("resources", ())):
        raise value.error(f"a role takes no `{min(stray)}`; it has a `count`, and `timeout` is the whole job's")
    return fields


def _providers(value: Value) -> tuple[ProviderChoice, ...]:
    choices = []
    for item in value.items():
        options = item.fields(_PROVIDER) if item.is_mapping else {"name": text(item)}
        if "name" not in options:
            raise item.error("this provider has no `name`; add one that `monkey list providers` shows")
        choices.append(ProviderChoice(options.pop("name"), options))
    return tuple(choices)


def _declared(section: str, **readers: Reader) -> dict[str, Key]:
    """The keys that options declare in a section. Each is read by its check, unless a reader is given for it."""
    keys = {}
    for option in declared(RunOptions, Settings).values():
        where, _, name = option.key.rpartition(".")
        read = readers.get(name) or (option.check and checked(option.check))
        if name and where == section and read:
            keys[name] = Key(read, option.help, option.default)
    return keys


# fmt: off
_RUN = {
    "env_type": Key(
        one_of(*get_args(EnvType)),
        "The kind of environment: `none` (whatever is on the machine), `pip`, `uv`, `conda` or `docker`.",
        "as `env_file` or `image` suggests"),
    "env_file": Key(
        lambda file: None if _says_none(file) else _path(file),
        "The file to build from, such as `requirements.txt` or `Dockerfile`. Empty or `None` means no file.",
        "the type's usual file"),
    "image": Key(
        lambda image: None if _says_none(image) else image.text(),
        "With `docker`, the image to run in, in place of a Dockerfile. With neither, the command calls docker itself."),
    **_declared("run", use_env=_existing_environment),
    "env": Key(
        lambda env: {_variable(name, typed): typed.text() for name, typed in env.pairs().items()},
        "Variables, as `NAME: value`. Values arrive as typed: `012`, `1.10` and `true` stay that text, and an empty "
        "one is the empty string."),
    "secrets": Key(
        lambda names: tuple(_variable(name.text(), name) for name in names.items()),
        "The names of variables whose values come from the submitting shell, and are masked in all that Monkey shows."),
    "setup": Key(texts, "Shell lines that are run once for each environment and site."),
    "before": Key(texts, "Shell lines that are sourced before each build and attempt, such as `module load cuda`."),
}
_CODE = {
    "path": Key(
        checked(code_path),
        "The project, or a folder or file in it. What is named here is taken even if git ignores it, and a file even "
        "if it is a key.",
        "`.`"),
    "ignore": Key(
        texts,
        "Paths from the root, or globs as in `.gitignore`, where `!` takes a file back. Quote one that starts with `*` "
        "or `!`."),
}
_DATA = {
    "path": Key(_path, "Where the job sees it.", "its `name`"),
    "name": Key(text, "A label."),
    "type": Key(
        one_of("copy", "mount"),
        "`copy` is a snapshot, which no job can change for another. `mount` links to a path that is already on the "
        "machine.",
        "`copy`"),
    "source": Key(
        lambda source: source,  # It is read once `type` is known.
        "A copy takes a local path, an `https://` or `http://` URL, an object or folder at `s3://` or `gs://`, or "
        "`job:JOB/SUBPATH` or `best:SWEEP/SUBPATH`, which also wait for that job or sweep. A mount needs a path that "
        "starts with `/` or `~`, or one for each provider. The job goes only where its mounts are.",
        "for a copy, its `path`"),
    "compression": Key(Value.text, "This is accepted and ignored."),
}
_RESUME = _declared("resume", **{"with": _resume_words, "from": _path})
_RESOURCES = {
    **_declared("resources"),
    "timeout": Key(_declared("")["timeout"], "The job's `timeout` may be written here instead."),
}
_METRICS = _declared(
    "metrics", from_output=flag, pattern=lambda value: tuple(item.parse(checked_pattern) for item in value.items())
)
_ROLE = {
    "count": Key(count, "How many members have this role. `worker: 3` is short for it.", "1"),
    "resources": Key(_resources, "`cpus`, `memory` and `gpus`, in place of the job's."),
    "command": Key(texts, "A shell line or a list of words, in place of the job's command."),
    "serves": Key(
        flag,
        "With `true`, it is stopped once the others are done.",
        "`true` for the other roles if there is a `chief`, `master` or `worker`"),
}
_PROVIDER: dict[str, Reader] = {"name": Key(text, "The provider's name in `providers.yml`."), **CHOICE_KEYS}

KEYS: dict[str, Key] = {
    **_declared("", name=Value.text, cluster=text, notify=texts, tags=texts, ports=_ports),
    "project_name": Key(Value.text, "A label for the project.", "the folder's name"),
    "persist": Key(
        _persist,
        "The folders or files that are restored after an interruption, and sent along at first. `false` means none.",
        "all that the job writes"),
    "engine": Key(one_of("ray"), "`ray` runs the command as the driver of a private Ray cluster."),
    "install": Key(installables, f"Software for cloud machines: {', '.join(f'`{each}`' for each in _INSTALLABLE)}."),
    "run": Key(
        _run,
        "The environment. With no `env_type`, `env_file` or `image`, a local job uses the environment of the shell "
        "that submitted it. A remote one builds from the first of `uv.lock`, `requirements.txt`, `environment.yml` "
        "and `pyproject.toml` that the project has. `use_env` takes the place of those three keys.",
        keys=_RUN),
    "code": Key(
        lambda value: tuple(map(_code, value.items())) or (Code(),),
        "What the code snapshot holds, as one entry or a list. That is every tracked or unignored file, less what "
        "`data`, `persist` and `ignore` name. Submodules are included, and `.gitignore` files count outside a "
        "repository too. Links stay links, and an absolute one into the project is made relative.",
        "the whole project", _CODE),
    "data": Key(
        Value.items,  # They are read once `persist` is known.
        "Inputs that are kept apart from the code, as one entry or a list. A bare path is short for `{path: PATH}`. A "
        "data path may not overlap another, or a `persist` path.",
        keys=_DATA),
    "resources": Key(
        _resources,
        "What the job reserves, which decides what fits on a machine. A job is not held to these, except to its "
        "`memory` in Docker, Podman or a pod, and to whatever a Slurm cluster enforces.",
        "1 CPU", _RESOURCES),
    "resume": Key(_resume, "How the command is told of a saved model.", keys=_RESUME),
    "metrics": Key(
        _metrics,
        "How metrics are read from the output. `true` or `false` is short for `from_output`.",
        "`true`", _METRICS),
    "roles": Key(_roles, "Groups of members by name, such as `ps` and `worker`. Each takes these keys.", keys=_ROLE),
    "providers": Key(
        _providers,
        "Where the job may run, the preferred provider first. Each is a name from `providers.yml`, or a mapping whose "
        "other keys replace that provider's own for this project. A name that this core lacks matters only if no "
        "listed one exists and `-p` names none.",
        "the first in `providers.yml`", _PROVIDER),
}
# fmt: on
