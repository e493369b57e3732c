"""Building a Dockerfile on the core's machine, with real engines, and pushing it to a real registry."""

import asyncio
import shlex
import subprocess
import sys

import pytest

from monkey.agent.site.layout import Site
from monkey.agent.site.order import Order
from monkey.agent.storage.listing import list_folder
from monkey.agent.storage.snapshot import take_snapshot
from monkey.common.errors import MonkeyError
from monkey.providers.base.images import pushed_image
from monkey.providers.contract import Trouble
from tests.harness import until
from tests.lab import IMAGE, SshLab, require
from tests.lab.images import PLATFORM, Registry, docker_address, install_laptop_podman

pytestmark = pytest.mark.xdist_group("images")


@pytest.fixture(scope="module")
def lab():
    require("images")
    with SshLab(hosts=1) as lab:
        lab.registry, lab.host = Registry(lab), lab.hosts["h1"]
        lab.host.start_docker()
        install_laptop_podman(lab)
        lab.host.run(f"docker tag {IMAGE} {lab.registry.address}/python && docker push {lab.registry.address}/python")
        yield lab


class Core:
    """A home site, and a machine whose only engine notes what it is asked."""

    def __init__(self, lab, engine, folder):
        self.site, self.project, self.said = Site(f"{folder}/site"), folder / "project", []
        self.registry, self._calls = f"{lab.registry.address}/team", folder / "calls"
        self.shell = {"PATH": f"{folder}/bin"}
        real = {
            "docker": ["docker", f"--host={docker_address(lab.host)}"],
            "podman": [*lab.prefix, "env", "BUILDAH_ISOLATION=chroot", "podman"],
        }[engine]
        self.program = folder / "bin" / engine
        self.program.parent.mkdir()
        self.program.write_text(
            f'#!/bin/sh\necho $1 >> {self._calls}\ncd /; PATH=/usr/bin:/usr/sbin exec {shlex.join(real)} "$@"\n'
        )
        self.program.chmod(0o755)
        self._calls.touch()
        self.project.mkdir()

    def count(self, verb):
        return self._calls.read_text().split().count(verb)

    def order(self, **written):
        for name, text in written.items():
            (self.project / name).write_text(text)
        with self.site.store.writer() as writer:
            code = take_snapshot(writer, str(self.project), list_folder(str(self.project)), {}).ref
        return Order("job.1", "job", 1, ["true"], code, env_type="docker", env_file="Dockerfile")

    def ask(self, order, platform=PLATFORM):
        return pushed_image(self.site, order, self.registry, self.said.append, platform=platform, shell=self.shell)

    def push(self, platform=PLATFORM, **written):
        return asyncio.run(self.ask(self.order(**written), platform))


@pytest.fixture(params=["docker", pytest.param("podman", marks=pytest.mark.soak)])
def core(lab, tmp_path, request):
    return Core(lab, request.param, tmp_path)


def test_a_thousand_jobs_share_one_build_which_only_what_it_copies_renews(lab, core):
    order = core.order(Dockerfile=f"FROM {IMAGE}\nCOPY wanted /\n", wanted=f"{core.program.name} 1", code="1")

    async def crowd():
        impatient, *others = [asyncio.create_task(core.ask(order)) for _ in range(1001)]
        await asyncio.sleep(0)
        impatient.cancel()
        return await asyncio.gather(*others)

    (image,) = set(asyncio.run(crowd()))
    assert image.startswith(f"{core.registry}/monkey-env@sha256:")
    assert core.said.count(f"pushing the image to {core.registry}/monkey-env") == 1000
    lab.host.run(f"docker pull {image}")
    assert lab.host.run(f"docker run --rm {image} cat /wanted").stdout == f"{core.program.name} 1"

    order = core.order(code="2")
    another_core = f"""
import asyncio
from monkey.providers.base.images import Order, Site, pushed_image
asked = pushed_image(Site({core.site.path!r}), {order!r}, {core.registry!r}, print, platform={PLATFORM!r}, shell={{}})
print(asyncio.run(asked))
"""
    assert subprocess.check_output([sys.executable, "-c", another_core], text=True) == f"{image}\n"
    assert (core.count("build"), core.count("push")) == (1, 1)
    assert core.push(wanted="2") != image


def test_what_cannot_work_fails_and_what_may_pass_does_not(lab, core):
    with pytest.raises(MonkeyError, match=r"it broke.*correct Dockerfile"):
        core.push(Dockerfile=f"FROM {IMAGE}\nRUN echo it broke, connection refused && exit 3\n")
    core.registry = f"{lab.registry.machine.address}:5001/team"  # where nothing listens
    for _ in range(2):
        with pytest.raises(Trouble, match="connection refused"):
            core.push(Dockerfile=f"FROM {IMAGE}\n")
        assert core.count("build") == 2
    core.program.write_text("#!/bin/sh\necho Cannot connect to the daemon; exit 1")
    with pytest.raises(Trouble, match="Cannot connect to the daemon"):
        core.push()
    core.program.unlink()
    with pytest.raises(MonkeyError, match="has neither"):
        core.push()


def test_a_refused_push_fails_the_job(lab, core):
    core.registry = f"{lab.registry.locked_address}/team"
    with pytest.raises(MonkeyError, match=r"(?i)(auth|credentials).* login"):
        core.push(Dockerfile=f"FROM {IMAGE}\n")


@pytest.mark.parametrize("core", ["docker", "podman"], indirect=True)
def test_an_image_is_for_the_clusters_platform(lab, core):
    image = core.push("linux/s390x", Dockerfile="FROM scratch\nCOPY Dockerfile /\n")
    assert lab.run(f"podman image inspect -f '{{{{.Architecture}}}}' $(podman pull -q {image})").stdout == "s390x\n"


@pytest.mark.parametrize("core", ["docker"], indirect=True)
def test_an_image_of_another_platform_is_not_pushed(lab, core):
    with pytest.raises(MonkeyError, match=f"for {PLATFORM}, and the cluster is linux/s390x"):
        core.push("linux/s390x", Dockerfile=f"FROM {lab.registry.address}/python\n")
    assert core.count("push") == 0


@pytest.mark.parametrize("core", ["docker"], indirect=True)
def test_a_build_stops_when_no_job_waits_for_it(lab, core):
    def is_building():
        return "sleep 601" in lab.host.run("ps -eo args", root=True).stdout

    async def give_up():
        asked = asyncio.create_task(core.ask(core.order(Dockerfile=f"FROM {IMAGE}\nRUN sleep 601\n")))
        await asyncio.to_thread(until, is_building)
        asked.cancel()
        await asyncio.to_thread(until, lambda: not is_building())

    asyncio.run(give_up())
