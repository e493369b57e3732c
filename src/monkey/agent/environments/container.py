"""Running a command in a container. The code is mounted, so an edit to it builds no image."""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
from typing import ContextManager, Iterator, TypedDict

from .. import files, processes
from ..runner import background, threads
from ..site.member import Member
from ..site.order import Unfit, Unprepared
from ..storage import manifest
from . import apptainer, pins
from .builder import Builder, exports
from .recipe import dockerfile_inputs

_SETUP_FOLDER = "/tmp/monkey-setup"
_APPTAINER = ("apptainer", "singularity")
# The engine's own keys would swallow Ctrl-P. These are Monkey's, so they never get this far.
_ON_A_TERMINAL = ("--tty", "--detach-keys=ctrl-],d")


class _Image(TypedDict, total=False):
    """The part that matters here of what the engine's `image inspect` says."""

    Id: str
    RepoDigests: list[str]
    Config: dict[str, list[str] | None]


def wrap(builder: Builder, variables: dict[str, str], visible: list[str], hook_folder: str) -> list[str]:
    """The argv that runs the job's command in its image. `visible` paths appear at the same place inside."""
    order = builder.order
    engine, rootless = _find_engine(builder)
    os.makedirs(f"{builder.member.scratch}/home", exist_ok=True)
    if os.path.basename(engine) in _APPTAINER:
        argv = apptainer.wrap(builder, engine, variables, _mount_options(builder, visible), hook_folder)
    else:
        argv = _docker_run(builder, engine, rootless, variables, visible, hook_folder)
    if not order.shell:
        return [*argv, *order.command]
    # The container ends with its shell, so the trap makes that wait for a program that is saving its state.
    return [*argv, *processes.BEST_SHELL, f"trap exit TERM; {background.in_a_container(order.command[0])}"]


def entry(member: Member, argv: list[str], variables: list[str], *, has_terminal: bool) -> list[str]:
    """The words that run a further program in the container that `argv` started, and pass it these variables."""
    if not (running := member.record.facts.get("container")):
        return apptainer.entry(member, argv) if member.order.needs_container else []
    options = ["--interactive", *_ON_A_TERMINAL * has_terminal, *(f"--env={name}" for name in variables)]
    return [running[0], "exec", *options, running[1]]


def is_up(member: Member, env: dict[str, str]) -> bool:
    """Whether `entry` can be used yet."""
    if not (running := member.record.facts.get("container")):
        return True
    argv = [running[0], "inspect", "--format={{.State.Running}}", running[1]]
    return subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True).stdout.strip() == b"true"


def _mount_options(builder: Builder, visible: list[str]) -> list[str]:
    writable = {builder.member.scratch, *map(os.path.expanduser, builder.order.mounts.values())}
    options = []
    for path in dict.fromkeys([builder.member.scratch, *visible]):
        fields = ['"' + f"{key}={path}".replace('"', '""') + '"' for key in ("source", "target")]
        options += ["--mount", ",".join(["type=bind", *fields, *([] if path in writable else ["readonly"])])]
    return options


def _docker_run(
    builder: Builder, engine: str, rootless: bool, variables: dict[str, str], visible: list[str], hook_folder: str
) -> list[str]:
    member, order = builder.member, builder.order
    is_podman = os.path.basename(engine) == "podman"
    image = _pinned_image(builder, engine) or _provide_image(builder, engine)
    name = f"monkey-{member.token}"
    member.record.add(container=[engine, name], image=(image.get("RepoDigests") or [image["Id"]])[0])

    argv = [engine, "run", "--rm", "--name", name, "--network=host", "--entrypoint="]
    argv += ["--log-driver=none", "--workdir", os.path.normpath(f"{member.project}/{order.workdir}")]
    if order.tty:
        argv += ["--interactive", *_ON_A_TERMINAL, "--env=TERM", "--env=COLORTERM"]
    # Data loaders pass batches through /dev/shm, and the default is 64M.
    argv.append(f"--shm-size={order.memory or os.sysconf('SC_PAGE_SIZE') * os.sysconf('SC_PHYS_PAGES') // 2}")
    # As process 1 the command would ignore SIGTERM. Podman's own --init would warn a shell but not its children.
    init = []
    if is_podman and (catatonit := builder.which("catatonit", "/usr/libexec/podman/catatonit")):
        init, visible = [catatonit, "-g", "--"], [*visible, catatonit]
    elif not is_podman:
        argv.append("--init")
    if not rootless:  # where it is, the container's root is the user already
        argv.append(f"--user={os.getuid()}:{os.getgid()}")
        argv += [f"--group-add={group}" for group in os.getgroups()]
    if order.memory:
        argv.append(f"--memory={order.memory}")
    argv += _gpu_options(order.gpus, is_podman)
    argv += _mount_options(builder, visible)

    # An editable install made by `setup` then imports the job's own code.
    builder.copies.add_build(builder.place_in_image(_SETUP_FOLDER))
    inherited = dict(each.partition("=")[::2] for each in image["Config"].get("Env") or [])
    search_path = variables.get("PYTHONPATH", inherited.get("PYTHONPATH"))
    inside = {
        "HOME": f"{member.scratch}/home",  # the image knows no such user
        "USER": builder.env.get("USER", "monkey"),
        "TINI_KILL_PROCESS_GROUP": "1",
        **({} if order.gpus else {"NVIDIA_VISIBLE_DEVICES": "void"}),
        **variables,
        **threads.variables(member, {**inherited, **variables}, builder.held),
        **builder.copies.variables(),
        "PYTHONPATH": ":".join(filter(None, [hook_folder, search_path])),
    }
    secrets = member.launch.private().secrets
    argv += [f"--env={key}" if key in secrets else f"--env={key}={value}" for key, value in inside.items()]
    return [*argv, image["Id"], *init]


def _gpu_options(gpus: dict[str, str], is_podman: bool) -> list[str]:
    if is_podman:  # it accepts --gpus and may do nothing
        return [f"--device=nvidia.com/gpu={index}" for index in gpus]
    devices = ",".join(uuid or index for index, uuid in gpus.items())
    return ["--gpus", f'"device={devices}"'] if gpus else []


def _ask(builder: Builder, *argv: str) -> subprocess.CompletedProcess[str]:
    """Podman's first call leaves a process that serves all the user's containers. It must not count as the job's."""
    env = {name: value for name, value in builder.env.items() if name != processes.MARK}
    processes.adopt_orphans(False)
    try:
        return subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    finally:
        processes.adopt_orphans()


def _find_engine(builder: Builder) -> tuple[str, bool]:
    """The first engine that answers this user, and whether it runs without root."""
    fallback = builder.which(*_APPTAINER)
    if fallback and (builder.order.engine == "slurm" or apptainer.is_needed_for(builder.order.image)):
        return fallback, True
    if apptainer.is_needed_for(builder.order.image):
        raise Unfit(f"has no apptainer, which the image {builder.order.image} needs")
    trouble = "has no docker, podman or apptainer"
    for name, question in (("docker", "{{.SecurityOptions}}"), ("podman", "rootless={{.Host.Security.Rootless}}")):
        if engine := builder.which(name):
            answer = _ask(builder, engine, "info", "--format", question)
            if answer.returncode == 0 and "cannot connect" not in answer.stderr.lower():
                return engine, bool(re.search("name=rootless|rootless=true", answer.stdout))
            trouble = f"cannot use {name} ({answer.stderr.strip()[-300:]})"
    if fallback:
        return fallback, True
    raise Unfit(trouble)


def _inspect(builder: Builder, engine: str, image: str) -> _Image | None:
    answer = _ask(builder, engine, "image", "inspect", "--", image)
    return json.loads(answer.stdout)[0] if answer.returncode == 0 else None


def _pinned_image(builder: Builder, engine: str) -> _Image | None:
    """The very image of a rerun's first run."""
    pinned = builder.order.pins.get("image")
    if not pinned:
        return None
    if pins.can_be_pulled(pinned) and not _inspect(builder, engine, pinned):
        builder.run([engine, "pull", "--", pinned], f"pulling {pinned}")
    found = _inspect(builder, engine, pinned)
    if not found:
        pins.note_absent(builder, pinned)
    return found


def _provide_image(builder: Builder, engine: str) -> _Image:
    order = builder.order
    image = re.sub("^docker://", "", order.image or "")
    if not image:
        assert order.env_file
        image = _build(builder, engine, [dockerfile_inputs(builder.store, order.code, order.env_file)], order.env_file)
    elif not _inspect(builder, engine, image):
        builder.member.stage(f"pulling {image}")
        builder.run([engine, "pull", "--", image], f"pulling {image}")
    if order.setup:
        steps = json.dumps(["sh", "-ec", "\n".join([*exports(order.env), *order.setup])])
        recipe = f"{builder.member.scratch}/setup/Dockerfile"
        os.makedirs(os.path.dirname(recipe), exist_ok=True)
        place = builder.place_in_image(_SETUP_FOLDER)
        copy = f"COPY . {_SETUP_FOLDER}\nWORKDIR {place}"
        files.write_atomically(recipe, f"FROM {image}\nUSER root\n{copy}\nRUN {steps}\n".encode())
        inputs: list[object] = [(_inspect(builder, engine, image) or {}).get("Id"), builder.setup_inputs()]
        if order.libraries:
            image = _build(builder, engine, [*inputs, place], recipe, _with_libraries(builder))
        else:
            image = _build(builder, engine, inputs, recipe)
    found = _inspect(builder, engine, image)
    if not found:
        raise Unprepared(f"the image {image} went missing; run the job again")
    return found


@contextlib.contextmanager
def _with_libraries(builder: Builder) -> Iterator[str]:
    """A build context in which `../common` is beside the project."""
    folder = f"{builder.member.scratch}/setup"
    with builder.laid_out(f"{folder}/{builder.place_in_build()}"):
        yield f"{folder}/source"


def _build(
    builder: Builder, engine: str, inputs: list[object], dockerfile: str, context: ContextManager[str] | None = None
) -> str:
    """`context` gives the folder to build from, if that is not the job's. It is entered only if there is a build."""
    key = manifest.digest_of(json.dumps(inputs).encode())[:20]
    tag = f"localhost/monkey-env:{key}"
    if not _inspect(builder, engine, tag):
        builder.member.stage("building the image")
        with files.locked(f"{builder.member.site.host_folder}/image-{key}.lock"):
            if not _inspect(builder, engine, tag):
                options = ["--network=host", "--force-rm", "--tag", tag, "--file", dockerfile]
                with context or contextlib.nullcontext(".") as folder:
                    builder.run([engine, "build", *options, folder], f"{os.path.basename(engine)} build")
    return tag
