"""`provider check` on a host whose site is on a network file system that squashes root, with real Docker."""

import pytest

from tests.e2e.hosts import provider
from tests.harness import Monkey
from tests.lab import SshLab, require
from tests.lab.netfs import NetFs


@pytest.mark.soak
def test_a_site_that_dockers_daemon_cannot_enter_is_a_finding(tmp_path):
    require("images")
    require("netfs")
    with SshLab(1, netfs=1) as lab, Monkey(tmp_path, lab) as monkey:
        host, share = lab.hosts["h1"], NetFs(lab.box, "share", cache=0)
        host.start_docker()
        for name in ("plain", "squashed"):
            (share.path / name).mkdir()
            (share.path / name).chmod(0o777)
        lab.box.write(lab.box.folder / "share/exports", "* /plain rw,maproot=0\n* /squashed rw,maproot=999:999\n")
        lab.box.run(f"mfsmaster -c {lab.box.folder}/share/master.cfg reload")
        for name in ("plain", "squashed"):
            host.run(f"mkdir -p /mnt/{name} && {share.mount_command()} -S /{name} /mnt/{name}", root=True)
        monkey.set_providers(*(provider(lab, name=name, path=f"/mnt/{name}/site") for name in ("plain", "squashed")))

        assert "it can mount /mnt/plain/site" in monkey("provider", "check", "plain").stdout
        said = monkey("provider", "check", "squashed", status=1).stdout
        print(said)
        assert "as on a home with root squash" in said
        assert "set `path` in providers.yml to a folder on a local disk" in said
        assert "monkey-probe" not in host.run("docker images; docker ps --all").stdout
