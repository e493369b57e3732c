"""What job.yml says, as values. Durations are seconds and sizes are bytes."""

import math
import re
from dataclasses import field
from typing import Any, Literal

from monkey.common.frozen import frozen
from monkey.spec.job.options import Settings

EnvType = Literal["none", "pip", "uv", "conda", "docker"]


@frozen()
class Resources:
    cpus: float = 1
    memory: int = 0  # 0 reserves none
    gpus: int | float = 0  # a count, or below 1 a share of one
    gpu_type: str | None = None
    nodes: int = 1

    @property
    def devices(self) -> int:
        """How many GPUs it is put on."""
        return math.ceil(self.gpus)

    @property
    def gpu_share(self) -> float:
        """How much of each of those is its own."""
        return self.gpus if 0 < self.gpus < 1 else 1


@frozen()
class Role:
    name: str
    count: int = 1
    resources: dict[str, Any] = field(default_factory=dict)  # in place of the job's own
    command: tuple[str, ...] = ()  # in place of the job's own; one word is a shell line
    serves: bool = False  # it is stopped once the others are done


def is_gpu_of_type(name: str, gpu_type: str) -> bool:
    """Each word of a type must be in the name, however spaced: `rtx3090` and `a100-80gb` match; `a10` is no A100."""
    words = [re.findall(r"[a-z]+|\d+", word) for word in re.findall(r"[a-z\d]+", gpu_type.lower())]
    return all(re.search(r"(?<![a-z\d])" + r"[\s_-]*".join(parts) + r"(?!\d)", name.lower()) for parts in words)


@frozen()
class Run:
    env_type: EnvType | None = None  # None: the file does not say
    env_file: str | None = None
    image: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    before: tuple[str, ...] = ()
    use_env: str | None = None  # one that is already on the machine: its name or its folder
    finds_env_file: bool = True  # False: `env_file` says "none", which is not the same as being absent


@frozen()
class Code:
    path: str = "."
    ignore: tuple[str, ...] = ()


@frozen()
class Data:
    path: str  # where the job sees it
    type: Literal["copy", "mount"] = "copy"
    # A copy takes a local path, a URL, `job:JOB/SUBPATH` or `best:SWEEP/SUBPATH`; None means `path` itself.
    # A mount takes one path, or a path for each provider.
    source: str | dict[str, str] | None = None
    name: str | None = None


@frozen()
class ProviderChoice:
    name: str
    options: dict[str, Any] = field(default_factory=dict)  # such as machine_type; empty values are left out


@frozen()
class Metrics:
    from_output: bool = True
    patterns: tuple[str, ...] = ()


@frozen()
class Resume:
    words: tuple[str, ...] = ()  # for the command, when it starts with a saved model
    pattern: str | None = None  # what counts as one


def resume_words(text: str) -> tuple[str, ...]:
    import shlex

    try:
        return tuple(shlex.split(text))
    except ValueError:
        raise ValueError(f"{text!r} has a quotation mark that is not closed") from None


def checked_pattern(text: str) -> str:
    try:
        pattern = re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{text!r} is not a regular expression ({error})") from None
    if not pattern.groupindex and pattern.groups != 2:
        raise ValueError(rf"{text!r} names no metric; use named groups, like 'score is (?P<score>\S+)'")
    return text


@frozen()
class JobFile(Settings):
    """A project's job.yml once it is read and checked. A project without one has these defaults."""

    name: str | None = None
    project_name: str | None = None
    run: Run = field(default_factory=Run)
    install: tuple[str, ...] = ()
    code: tuple[Code, ...] = (Code(),)
    persist: tuple[str, ...] = ()  # with none, all that the job writes
    no_persist: bool = False
    resume: Resume = field(default_factory=Resume)
    data: tuple[Data, ...] = ()
    resources: Resources | None = None  # None: the file does not say
    unstated: tuple[str, ...] = ("cpus", "gpus")  # the resources that it leaves open
    providers: tuple[ProviderChoice, ...] = ()
    cluster: str | None = None  # a name, or the path of a cluster.yml
    metrics: Metrics = field(default_factory=Metrics)
    notify: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()
    roles: tuple[Role, ...] = ()  # in order of rank
    engine: Literal["ray"] | None = None
