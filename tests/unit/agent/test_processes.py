import contextlib
import os
import shutil
import signal
import socket
import subprocess

import pytest

from monkey.agent import processes
from tests.harness import kill, until


@pytest.fixture(autouse=True, params=["proc", "ps"])
def source(request, monkeypatch):
    if request.param == "proc" and not processes.HAS_PROC:
        pytest.skip("this system has no /proc")
    monkeypatch.setattr(processes, "HAS_PROC", request.param == "proc")
    return request.param


@pytest.fixture
def orphan():
    """Starts a process that is no descendant of the test, and returns its pid and its group's."""
    started = []

    def start(**env):
        line = ["sh", "-c", "sleep 999 >/dev/null & echo $! $$"]
        said = subprocess.check_output(line, env={"PATH": os.defpath, **env}, start_new_session=True)
        pid, group = map(int, said.split())
        started.append(pid)
        until(lambda: processes.find(pid).name == "sleep")
        return pid, group

    yield start
    for pid in started:
        kill(pid)


def test_a_family_is_found_by_mark_or_group_and_strangers_are_not(orphan):
    token = os.urandom(8).hex()
    (marked, _), (grouped, group) = orphan(MONKEY_MEMBER=token), orphan()
    stranger, _ = orphan(MONKEY_MEMBER=f"{token}0")

    def found(leader):
        return {each.pid for each in processes.family(token, leader)} & {marked, grouped, stranger, os.getpid()}

    assert found(None) == {marked}
    assert found([group, "gone"]) == {marked, grouped}


def test_a_zombie_or_a_reused_pid_is_not_alive():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as child:
        known = processes.identity(child.pid)
        assert processes.is_alive(known) and not processes.is_alive([child.pid, "another time"])
        assert child.pid in [each.pid for each in processes.family("none", None)]
        kill(child.pid)
        assert not processes.is_alive(known)


def test_files_open_for_writing(tmp_path, source):
    if source == "ps" and not shutil.which("lsof"):
        pytest.skip("lsof is not installed")
    (tmp_path / "read").touch()
    with contextlib.ExitStack() as stack:
        modes = {"read": "r", "a b": "w", "log": "a"}
        opened = [stack.enter_context(open(tmp_path / name, mode)).fileno() for name, mode in modes.items()]
        holder = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=opened))
        found = processes.open_for_writing([processes.find(holder.pid)])
    assert {path: appends for path, appends in found.items() if path.startswith(str(tmp_path))} == {
        f"{tmp_path}/a b": False,
        f"{tmp_path}/log": True,
    }
    assert processes.open_for_writing([]) == {}


def test_lsof_looks_up_no_names(tmp_path, source, monkeypatch):
    if source == "proc" or not shutil.which("lsof"):
        pytest.skip("lsof is not used")
    listed, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *words, **how: listed.append(run(*words, **how)) or listed[-1])
    with socket.create_server(("127.0.0.1", 0)) as server:
        processes.open_for_writing([processes.find(os.getpid())])
        assert b"n127.0.0.1:%d" % server.getsockname()[1] in listed[-1].stdout


def test_a_parent_is_signalled_before_its_child_though_pids_have_wrapped(monkeypatch):
    signalled = []
    monkeypatch.setattr(os, "kill", lambda pid, _: signalled.append(pid))
    members = [processes.Process(pid, parent, 0, "", "") for pid, parent in [(300, 400), (400, 32000), (32000, 1)]]
    processes.send(members, signal.SIGKILL)
    assert signalled == [32000, 400, 300]
