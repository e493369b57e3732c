"""What the core says of a job that it has only been asked about."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from monkey.spec.views.jobs import ResourcesView


class Amount(TypedDict):
    files: int
    size: int


class InputsView(TypedDict):
    """What would be sent. The client works this out itself."""

    folder: str
    code: Amount
    libraries: dict[str, Amount]
    data: dict[str, Amount]
    secrets: list[str]
    private_files: list[str]
    left_out: dict[str, str]


class PlacementView(TypedDict):
    """Where the job could run, and how."""

    name: str
    command: list[str]
    notes: list[str]
    after: Sequence[str]
    resources: ResourcesView
    provider: str | None
    instance: str | None
    plan: str
    # The rest is missing while none of its machines answers.
    workdir: NotRequired[str]
    persist: NotRequired[list[str]]
    no_persist: NotRequired[bool]
    resume_with: NotRequired[list[str]]
    mounts: NotRequired[dict[str, str]]
    env_type: NotRequired[str]
    env_file: NotRequired[str | None]
    image: NotRequired[str | None]
    use_env: NotRequired[str | None]
    env: NotRequired[dict[str, str]]
    setup: NotRequired[list[str]]
    before: NotRequired[list[str]]
    timeout: NotRequired[float | None]


class DryRunView(PlacementView, InputsView):
    """What `monkey run --dry-run` shows."""


class SweepDryRunView(DryRunView):
    trials: int
    commands: list[list[str]]  # This is empty if TPE chooses the points.


class GpuMachine(TypedDict):
    name: str
    gpus: int | None  # This is None until the machine has answered.
    free: int
    bound: str | None  # This is what limits the GPUs that the job may use, in words.
    is_home: bool


class GpuOffer(TypedDict):
    """Where a job that names no `gpus` would get one, from which the client decides or asks its user."""

    machines: list[GpuMachine]
    on_request: list[str]  # These providers give a GPU only to a job that asks.
    passed_over: list[str]  # These are the reasons why machines with GPUs do not count.
    is_early: bool
