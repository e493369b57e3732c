"""Terminals on other machines: every kind of provider, containers, lost links, and a core that is not the user's."""

import json

import pytest

from tests.e2e.clouds import clouds_and_monkey
from tests.e2e.clusters import kube_and_monkey, slurm_and_monkey, solo_provider
from tests.e2e.hosts import lab_and_monkey, provider
from tests.e2e.teams import join
from tests.harness import until
from tests.lab import IMAGE, require
from tests.lab.images import Registry, install_apptainer
from tests.terminals import DETACH, Session, newest

TRAINER = """
    import os, pdb, socket, time
    open("where", "w").write(f"{socket.gethostname()} {os.environ.get('CUDA_VISIBLE_DEVICES')}")
    print("on", os.environ["TERM"], os.environ["TOKEN"], tuple(os.get_terminal_size()))
    steps = 0
    pdb.Pdb(nosigint=True).set_trace()
    try:
        print("training")
        while True:
            time.sleep(0.1)
    except KeyboardInterrupt:
        time.sleep(0.3)
        open("result", "w").write(str(steps))
        raise SystemExit(3)
"""
WHERE = "import os, socket; print(socket.gethostname(), os.environ.get('CUDA_VISIBLE_DEVICES'), end='')"


def debug(monkey, *options, watcher=None, meanwhile=lambda job: None):
    """Stop in pdb, detach, enter the job, come back and interrupt it. Returns the job."""
    watcher, size = watcher or monkey, (24, 200)
    monkey.write("train.py", TRAINER)
    words = ["run", "-t", "--secret", "TOKEN", "--env", "FLAVOUR=mint", *options, "python3", "train.py"]
    with Session(monkey, *words, size=size, env={"TERM": "xterm-unheard-of", "TOKEN": "0123456789"}) as user:
        user.expect("(Pdb)")
        assert "on xterm-256color *** (200, 24)" in user.text()
        user.type("!steps = 42; print('set' + 'tled')\r")
        user.expect("settled")
        user.type(DETACH)
        assert user.wait() == 0
    job = newest(watcher)
    assert monkey("ssh", job, "python3", "-c", WHERE).stdout == monkey("ssh", job, "cat where").stdout
    with Session(monkey, "ssh", job, size=size) as user:
        user.until(lambda: user.text().endswith(("$", "#", ">")), "a prompt")
        user.type("echo $FLAVOUR $(stty size); sh -c 'echo $((6 * 7)); exec sleep 600'\r")
        user.expect("mint 24 200\n42")
        user.type("\x1a")
        user.expect("Stopped")
        user.type("kill -9 %1; exec sh -c 'exit 4'\r")
        assert user.wait() == 4
    meanwhile(job)
    with Session(monkey, "attach", job, size=size) as user:
        user.expect("settled\n(Pdb)")
        user.type("c\r")
        user.expect("training")
        user.type("\x03")
        assert user.wait() == 3
    assert (monkey.output(job) / "result").read_text() == "42"
    log = watcher.log(job).replace("(Pdb) \r", "")  # Readline draws its prompt again for a viewer of another size.
    assert "***" in log and "\nsettled\n(Pdb) c\ntraining" in log
    return job


def test_on_a_host_with_the_oldest_python_and_through_a_restart_of_the_core(tmp_path):
    with lab_and_monkey(tmp_path, hosts=1) as (lab, monkey):
        monkey.set_providers(provider(lab, python=lab.python38))

        def restart_the_core(job):
            with Session(monkey, "ssh", job) as shell, Session(monkey, "attach", job) as viewer:
                shell.type("kept=yes; echo $((6 * 7))\r")
                shell.expect("42")
                viewer.expect("(Pdb)")
                monkey.kill_core()
                viewer.expect("settled", times=2)
                shell.expect("\n42", times=2)
                shell.type("echo kept $kept\r")
                shell.expect("kept yes")

        debug(monkey, meanwhile=restart_the_core)


@pytest.mark.soak
def test_a_link_that_goes_silent_is_noticed_and_what_was_missed_is_shown(tmp_path):
    with lab_and_monkey(tmp_path, hosts=1) as (lab, monkey):
        host, line = lab.hosts["h1"], "echo ready; until [ -e ~/go ]; do sleep 0.1; done; echo missed; touch ~/went"
        with Session(monkey, "run", "-t", f'{line}; read said; echo "got $said"', size=(24, 200)) as user:
            user.expect("ready")
            host.cut()
            user.expect("was lost")
            user.type("a password\r")
            host.run("touch go")
            host.wait_for("test -e /home/*/went")
            host.mend()
            user.expect("missed")
            user.type("it\r")
            assert user.wait() == 0 and "got it" in user.text() and "password" not in user.text()


@pytest.mark.soak
def test_on_slurm_with_no_ssh_to_its_nodes(tmp_path):
    with slurm_and_monkey(tmp_path) as (lab, monkey):
        for node in lab.nodes.values():
            assert not [each for each in node.processes(root=True) if "sshd" in each.command]
        host, gpus = (monkey.output(debug(monkey, "--gpus", "t4:1")) / "where").read_text().split()
        assert host in lab.nodes and gpus == "0"

        with Session(monkey, "run", "-t", "--nodes", "2", "echo on $(hostname); read _") as first:
            first.until(lambda: "\non " in first.text())
            job = newest(monkey)
            hosts = [monkey("ssh", "--rank", rank, job, "hostname").stdout.strip() for rank in (0, 1)]
            assert sorted(hosts) == sorted(lab.nodes)
            with Session(monkey, "attach", "--rank", 1, job) as second:
                second.expect(f"\non {hosts[1]}")
                second.type("\r")
                first.type("\r")
                assert (first.wait(), second.wait()) == (0, 0)


@pytest.mark.soak
def test_on_kubernetes_with_a_volume_and_without(tmp_path):
    with kube_and_monkey(tmp_path) as (lab, monkey):
        debug(monkey)
        monkey.set_providers(solo_provider(lab))
        debug(monkey)


@pytest.mark.soak
def test_on_a_cloud_machine(tmp_path):
    with clouds_and_monkey(tmp_path) as (clouds, monkey):
        clouds["gcp"].use()
        debug(monkey)


@pytest.mark.soak
@pytest.mark.parametrize("engine", ["docker", "podman", "apptainer"])
def test_in_a_container(tmp_path, engine):
    require("images")
    with lab_and_monkey(tmp_path, hosts=2) as (lab, monkey):
        builder, host, image = lab.hosts["h1"], lab.hosts["h1" if engine == "docker" else "h2"], IMAGE
        if engine == "podman":
            storage = "mkdir -p .config/containers && cat > .config/containers/storage.conf"
            host.run(storage, input='[storage]\ndriver = "overlay"\n')
            host.install_podman()
        else:
            image = f"{Registry(lab).address}/python:lab"
            builder.start_docker()
            builder.run(f"docker tag {IMAGE} {image} && docker push {image}")
            install_apptainer(lab.hosts["h2"])
        monkey.write("job.yml", json.dumps({"run": {"env_type": "docker", "image": image}}))

        def look_inside(job):
            assert monkey("ssh", job, "echo $HOME").stdout != host.run("echo $HOME").stdout
            with Session(monkey, "ssh", "-t", job, "echo ready; exec sleep 654") as user:
                user.expect("ready")
                user.type(DETACH)
                user.wait()
            until(lambda: "sleep 654" not in host.run("ps -eo args", root=True).stdout, "the hang-up to get there")

        debug(monkey, "-i", host.name, meanwhile=look_inside)


@pytest.mark.soak
def test_through_a_teams_core_only_the_owner_and_admins_get_in(tmp_path):
    with lab_and_monkey(tmp_path / "host", hosts=1) as (lab, host):
        host("core", "start", "--listen", "127.0.0.1")
        users = [join(host, "ann", tmp_path), join(host, "bob", tmp_path), join(host, "ada", tmp_path, "--admin")]
        with users[0] as ann, users[1] as bob, users[2] as ada:

            def come_as_others(job):
                for command in ("attach", "ssh"):
                    with Session(bob, command, job, size=(24, 200)) as user:
                        assert user.wait() == 1 and "belongs to ann" in user.text() and "Pdb" not in user.text()
                assert ada("ssh", job, "echo $FLAVOUR").stdout == "mint\n"
                with Session(ada, "ssh", "-t", "h1", "stty size; exit 6") as user:  # a machine, and not the job
                    assert user.wait() == 6 and "24 80" in user.text()
                (socket,) = lab.hosts["h1"].run("ls /tmp/monkey-*/socket").stdout.split()
                dial = f"import socket; socket.socket(socket.AF_UNIX).connect({socket!r})"
                as_another = f'setpriv --reuid=65534 --regid=65534 --clear-groups python3 -c "{dial}"'
                assert "PermissionError" in lab.hosts["h1"].run(as_another, root=True, check=False).stderr

            debug(ann, watcher=host, meanwhile=come_as_others)
