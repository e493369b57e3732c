"""Running a command in Apptainer or Singularity. Images are files in the site's cache, so nodes need no network."""

from __future__ import annotations

import os
import re
import shlex

from .. import files
from ..runner import threads
from ..site.member import Member
from ..site.order import Unfit, Unprepared
from ..storage import manifest
from . import pins
from .builder import Builder, exports

_SETUP_FOLDER = "/opt/monkey-setup"  # not under /tmp, which is the host's
_TRANSPORT = re.compile(r"(docker|oras|library|shub)://|(docker-archive|oci-archive):")
# The user's lines stay out of it, since Apptainer reads `%` and `{{ }}` there.
_DEFINITION = f"""\
Bootstrap: localimage
From: ../base
%setup
    root=${{APPTAINER_ROOTFS:-$SINGULARITY_ROOTFS}}
    mkdir -p "$root{_SETUP_FOLDER}"
    cp -RP . "$root{_SETUP_FOLDER}"
    cp ../setup.sh "$root{_SETUP_FOLDER}.sh"
%post
    sh -e {_SETUP_FOLDER}.sh
"""
# Apptainer passes each SIGTERM on to its child. This shell takes that one, so that the command is warned only once.
# A terminal's Ctrl-C reaches it too, and is the command's alone to act on.
# The variables come from a file because Apptainer would evaluate their values, and refuses some names.
_ENTRY = 'trap : TERM INT QUIT; . "$0"; exec 3>&2 2>/dev/null; (exec 2>&3 3>&-; exec "$@")'


def is_needed_for(image: str | None) -> bool:
    """Whether Docker could make nothing of this image."""
    return bool(image and not image.startswith("docker://") and (_TRANSPORT.match(image) or _is_path(image)))


def wrap(builder: Builder, engine: str, variables: dict[str, str], mounts: list[str], hook_folder: str) -> list[str]:
    """The argv that runs the words after it in the job's image."""
    member, order = builder.member, builder.order
    image = _provide_image(builder, engine)
    # An editable install made by `setup` then imports the job's own code.
    builder.copies.add_build(builder.place_in_image(_SETUP_FOLDER))
    inside = {
        "USER": builder.env.get("USER", "monkey"),
        **{name: value for name, value in builder.env.items() if name.startswith("SLURM_")},
        **variables,
        **threads.variables(member, variables, builder.held),
        **_gpu_variables(builder),
        **builder.copies.variables(),
    }
    hook = f'export PYTHONPATH={shlex.quote(hook_folder)}${{PYTHONPATH:+:"$PYTHONPATH"}}\n'
    script = f"{member.scratch}/variables"
    files.write_atomically(script, os.fsencode("\n".join([*exports(inside), hook])), durable=False)

    argv = [engine, "--silent", "exec", "--cleanenv", *mounts]
    argv += ["--home", f"{member.scratch}/home"]  # in the user's own, ~/.local would override the image's packages
    argv += ["--pwd", os.path.normpath(f"{member.project}/{order.workdir}")]
    if order.gpus or order.request.get("gpus"):
        argv.append("--nv")
    return [*argv, image, "/bin/sh", "-c", _ENTRY, script]


def entry(member: Member, argv: list[str]) -> list[str]:
    """What `wrap` gave, of the job's whole argv. Another container of its image sees the same files and devices."""
    return argv[: argv.index(f"{member.scratch}/variables") + 1]


def _gpu_variables(builder: Builder) -> dict[str, str]:
    """Every GPU of the machine is in the container's /dev."""
    if builder.order.engine == "slurm":
        return {
            name: builder.env[name] for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER") if name in builder.env
        }
    return builder.order.gpu_variables()


def _is_path(image: str) -> bool:
    return not _TRANSPORT.match(image) and (image.startswith(("/", "~", "./")) or image.endswith(".sif"))


def _provide_image(builder: Builder, engine: str) -> str:
    order = builder.order
    pinned = order.pins.get("image") or ""
    source = pinned if pins.can_be_pulled(pinned) else order.image
    if not source:
        raise Unfit(
            f"runs containers with Apptainer, which cannot build {order.env_file}; name an `image` in job.yml, "
            "or give a Slurm provider a `registry`"
        )
    image = _find(builder, source) if _is_path(source) else _convert(builder, engine, source)
    if order.setup:
        image = _add_setup(builder, engine, image)
    by_digest = "@sha256:" in source and not (order.setup or is_needed_for(source))
    identity = _TRANSPORT.sub("", source) if by_digest else f"sif:{_fingerprint(image)}"
    builder.member.record.add(image=identity)
    if pinned and pinned not in (identity, source):
        pins.note_absent(builder, pinned)
    if order.engine == "slurm" and not order.no_persist and os.path.isfile(image):
        return _unpack(builder, engine, image)
    return image


def _find(builder: Builder, path: str) -> str:
    found = os.path.join(builder.member.project, os.path.expanduser(path))
    if not os.path.exists(found):
        advice = "" if path.startswith(("/", "~")) else " (list it under `data`, or give its full path)"
        raise Unfit(f"has no image at {path}{advice}")
    return found


def _fingerprint(image: str) -> str:
    """Without reading gigabytes: a SIF file begins with an id that each build draws afresh."""
    if os.path.isdir(image):
        return manifest.digest_of(os.fsencode(f"{os.path.realpath(image)} {os.stat(image).st_mtime}"))[:20]
    with open(image, "rb") as file:
        return manifest.digest_of(file.read(1 << 16))[:20]


def _convert(builder: Builder, engine: str, source: str) -> str:
    address = source if _TRANSPORT.match(source) else f"docker://{source}"

    def build(folder: str) -> None:
        builder.member.stage(f"pulling {source}")
        # Apptainer's own cache would keep a second copy in the user's home.
        builder.run([engine, "build", "--disable-cache", f"{folder}/image.sif", address], f"pulling {source}")

    return builder.cached("Apptainer", [address], build, of_job=False, any_libc=True) + "/image.sif"


def _add_setup(builder: Builder, engine: str, base: str) -> str:
    def build(folder: str) -> None:
        place, builder.cwd = builder.place_in_image(_SETUP_FOLDER), f"{folder}/source"
        script = "\n".join([f"cd {shlex.quote(place)}", *exports(builder.order.env), *builder.order.setup, ""])
        files.write_atomically(f"{folder}/setup.sh", os.fsencode(script), durable=False)
        files.write_atomically(f"{folder}/image.def", _DEFINITION.encode(), durable=False)
        os.symlink(base, f"{folder}/base")
        as_root = ["--fakeroot"] if os.getuid() else []
        builder.run([engine, "--silent", "build", *as_root, "../image.sif", "../image.def"], "`setup`")

    return builder.cached("Apptainer", ["setup", _fingerprint(base)], build, any_libc=True) + "/image.sif"


def _unpack(builder: Builder, engine: str, image: str) -> str:
    """Slurm preempts by sending SIGTERM to every process of the job, and the one that serves a SIF file obeys.

    A job that has something to save then needs an image that is still there, which a plain folder is.
    """

    def build(folder: str) -> None:
        root = f"{folder}/root"
        builder.run([engine, "--silent", "build", "--fix-perms", "--sandbox", root, image], "unpacking the image")
        try:
            builder.run([engine, "--silent", "exec", root, "/bin/sh", "-c", ":"], "trying the unpacked image")
        except Unprepared:  # a cluster may allow SIF files only
            builder.member.note("the image stays packed, so a job that Slurm preempts may be unable to save")
            files.remove(root)

    folder = builder.cached("unpacked Apptainer", [_fingerprint(image)], build, of_job=False, any_libc=True)
    return f"{folder}/root" if os.path.exists(f"{folder}/root") else image
