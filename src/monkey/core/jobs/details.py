"""What a job or a sweep is, apart from its progress."""

from dataclasses import dataclass, field

from monkey.spec.views.jobs import Metrics, Params


@dataclass(frozen=True, slots=True)
class Details:
    """These are read when they are needed, so that a long queue stays small in memory."""

    name: str
    project: str
    owner: str
    command: list[str]  # One word is a shell line.
    spec: str
    private: str | None = None
    request: str | None = None
    params: Params = field(default_factory=dict)
    metrics: Metrics = field(default_factory=dict)
    point: dict[str, str | None] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    note: str | None = None
