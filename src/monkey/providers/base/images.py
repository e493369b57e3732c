"""Builds a job's Dockerfile on the core's machine and pushes it, for clusters that can only pull."""

import asyncio
import contextlib
import functools
import json
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field

from monkey.agent import files
from monkey.agent.environments.recipe import dockerfile_inputs
from monkey.agent.site.layout import Site
from monkey.agent.site.order import Order, Unprepared
from monkey.agent.storage import manifest
from monkey.agent.storage.layout import lay_out
from monkey.common.errors import MonkeyError
from monkey.providers.contract import Trouble
from monkey.providers.transport.batching import Shared
from monkey.providers.transport.connection import in_thread

Say = Callable[[str], None]

_REPOSITORY = "monkey-env"
# How the engines report a registry that is out of reach or overloaded. A Dockerfile's own steps speak otherwise.
_PASSING = re.compile(
    r"dial tcp|(read|write) tcp|TLS handshake timeout|Client\.Timeout|context deadline exceeded|toomanyrequests"
    r"|(status|code):? (429|5\d\d)|unexpected EOF",
    re.IGNORECASE,
)
_builds: dict[str, "_Build"] = {}  # by the file that will name the result
_building: Shared[str] = Shared()


async def pushed_image(
    site: Site,
    order: Order,
    registry: str,
    say: Say,
    *,
    platform: str = "linux/amd64",
    shell: dict[str, str] | None = None,
) -> str:
    """The job's image in `registry`, by digest. `shell` is the submitter's environment, if not the core's own.

    Raises MonkeyError if there can never be one, and Trouble if asking again may help.
    """
    assert order.env_file
    repository = f"{re.sub(r'^https?://', '', registry).rstrip('/')}/{_REPOSITORY}"
    key = _key(site, order.code, order.env_file, repository, platform)
    record = f"{site.path}/images/{key}"
    if known := files.read_json(record):
        return str(known["image"])
    build = _builds.setdefault(record, _Build(site, order.code, order.env_file, repository, key, platform, shell))
    say(build.stage)
    build.listeners.append(say)
    try:
        return await _building.run(record, build.make)
    finally:
        build.listeners.remove(say)
        if not build.listeners:
            del _builds[record]


@functools.lru_cache(256)
def _key(site: Site, code: str, dockerfile: str, repository: str, platform: str) -> str:
    try:
        inputs = dockerfile_inputs(site.store, code, dockerfile)
    except Unprepared as error:
        raise MonkeyError(str(error)) from None
    return manifest.digest_of(json.dumps([inputs, repository, platform]).encode())[:20]


@dataclass
class _Build:
    """One build and push, shared by all the jobs that wait for it, and stopped when none does."""

    site: Site
    code: str
    dockerfile: str
    repository: str
    key: str
    platform: str
    shell: dict[str, str] | None
    listeners: list[Say] = field(default_factory=list)
    stage: str = "building the image"

    def __post_init__(self) -> None:
        self.record = f"{self.site.path}/images/{self.key}"
        self._tag = f"{self.repository}:{self.key}"
        self._log = f"{self.record}.log"

    async def make(self) -> str:
        try:
            os.makedirs(os.path.dirname(self.record), exist_ok=True)
            engine = await self._find_engine()
            if not await self._platform_of_tag(engine):  # it is there if only the push failed last time
                await self._build(engine)
            await self._check_platform(engine)
            self.stage = f"pushing the image to {self.repository}"
            for say in list(self.listeners):
                say(self.stage)
            image = f"{self.repository}@{await self._push(engine)}"
            files.write_json(self.record, {"v": 1, "image": image})
        except OSError as error:
            raise Trouble(f"the image for {self.dockerfile} cannot be built on the core's machine: {error}") from None
        return image

    async def _find_engine(self) -> str:
        path = (self.shell or os.environ).get("PATH")
        installed = [name for name in ("docker", "podman") if shutil.which(name, path=path)]
        if not installed:
            raise MonkeyError(
                f"building {self.dockerfile} needs Docker or Podman on the core's machine, which has neither; "
                "install one, or name a pushed `image` in job.yml"
            )
        for engine in installed:
            if await self._run(engine, "version"):
                return engine
        raise Trouble(f"waiting for {engine} on the core's machine, to build {self.dockerfile}: {self._last_words()}")

    async def _build(self, engine: str) -> None:
        context = f"{self.record}.{files.unique_name()}"
        try:
            await in_thread(lambda: lay_out(self.site.store, self.code, context))
            options = [f"--platform={self.platform}", f"--tag={self._tag}", f"--file={context}/{self.dockerfile}"]
            built = await self._run(engine, "build", "--network=host", "--force-rm", *options, context)
        finally:
            await in_thread(lambda: files.remove(context))
        if built:
            return
        failure = f"{engine} build failed: {self._last_words()}"
        if _PASSING.search(self._last_words(1)):
            raise Trouble(failure)
        if "exec format error" in failure.lower():
            raise MonkeyError(f"{failure}; to build for {self.platform} here, install QEMU's binfmt support")
        raise MonkeyError(f"{failure}; see {self._log}, correct {self.dockerfile} and run the job again")

    async def _platform_of_tag(self, engine: str) -> str | None:
        found = await self._run(engine, "image", "inspect", "--format={{.Os}}/{{.Architecture}}", "--", self._tag)
        return self._last_words(1) if found else None

    async def _check_platform(self, engine: str) -> None:
        """Given a base image of another platform, some builders only warn."""
        built_for = await self._platform_of_tag(engine)
        if built_for and not f"{self.platform}/".startswith(f"{built_for}/"):
            await self._run(engine, "rmi", "--", self._tag)
            raise MonkeyError(
                f"{self.dockerfile} gave an image for {built_for}, and the cluster is {self.platform}; "
                "use a base image of that platform, or correct the provider's `platform`"
            )

    async def _push(self, engine: str) -> str:
        # Docker prints the digest. Podman's own record of it may be of another compression.
        options = ["--digestfile", f"{self.record}.digest"] if engine == "podman" else []
        if await self._run(engine, "push", *options, "--", self._tag):
            with open(options[1] if options else self._log, errors="replace") as file:
                if digests := re.findall(r"sha256:[0-9a-f]{64}", file.read()):
                    return str(digests[-1])
        failure = f"{engine} could not push {self._tag}: {self._last_words(1)}"
        if _PASSING.search(failure):
            raise Trouble(failure)
        raise MonkeyError(
            f"{failure}; check the provider's `registry`, and `{engine} login` to it on the core's machine"
        )

    async def _run(self, *argv: str) -> bool:
        with open(self._log, "wb") as log:
            process = await asyncio.create_subprocess_exec(
                *argv, env=self.shell, stdin=asyncio.subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            return await process.wait() == 0
        except asyncio.CancelledError:
            with contextlib.suppress(ProcessLookupError):
                process.terminate()
            await process.wait()
            raise

    def _last_words(self, count: int = 4) -> str:
        lines = re.sub(r"\x1b\[[\d;]*m", "", files.last_text(self._log, 8192)).splitlines()
        return " ".join([line.strip() for line in lines if line.strip()][-count:])[-600:]
