"""Input past a stated limit is refused clearly, and what is just within it is not."""

import contextlib
import io
import json
import socket
import threading
from pathlib import Path

import pytest

from monkey.agent import wire
from monkey.agent.storage import manifest, transfer
from monkey.agent.storage.manifest import EMPTY, FOLDER, Entry
from monkey.agent.storage.store import Store
from monkey.common.errors import MonkeyError
from monkey.common.home import Home
from monkey.core.api.http import limits

JOB = {"request": "r", "name": "n", "command": ["true"], "spec": {"project": "p", "origin": "/", "code": EMPTY}}


def exchange(monkey, head, body):
    monkey.jobs()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(Home(str(monkey.home)).socket())
        connection.sendall(b"POST /v1/jobs HTTP/1.1\r\nHost: core\r\nContent-Type: application/json\r\n")
        connection.sendall(head + b"\r\n\r\n" + body)
        reply = b""
        while not reply.endswith(b"}"):
            reply += (piece := connection.recv(65536))
            assert piece, reply
    return int(reply.split()[1]), json.loads(reply.partition(b"\r\n\r\n")[2])["error"]


def test_a_request_past_a_limit_is_refused(warm):
    too_large = 413, "This request is over the limit of 16 MiB. Put large values in files, and name those."
    assert exchange(warm, b"Content-Length: %d" % 10**12, b"") == too_large  # with none of it sent
    assert exchange(warm, b"Transfer-Encoding: chunked", b"100000\r\n%b\r\n" % bytes(1 << 20) * 17) == too_large
    assert "nests values over 64" in exchange(warm, b"Content-Length: 100000", b"[" * 100_000)[1]
    with pytest.raises(MonkeyError, match="over the limit of 16 MiB"):
        warm._client().post("jobs", **JOB | {"name": "n" * limits.LARGEST_BODY})
    plan = warm._client().post("jobs", **JOB | {"name": "[" * (limits.LARGEST_BODY - 1000), "dry_run": True})
    assert plan["provider"] == "local"


@pytest.mark.parametrize(
    "wrong",
    [
        {"retries": 2**63},
        {"grace": float("nan")},
        {"checkpoint_every": 0},
        {"timeout": -1},
        {"resources": {"cpus": -1}},
        {"code": "\0"},
        {"project": "p" * 3000},
        {"persist": ["../up"]},
        {"env": {"A": "\ud800"}},
        {"roles": [{"name": "worker", "resources": {"cpus": "many"}}]},
        {"providers": [{"name": "local", "options": {"zone": []}}]},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_an_impossible_job_is_refused(warm, wrong):
    warm.jobs()
    with pytest.raises(MonkeyError, match=r"The core cannot take this job's|not a relative path"):
        warm._client().post("jobs", **JOB | {"spec": JOB["spec"] | wrong})


def test_a_manifest_past_a_limit_is_refused_unparsed():
    with pytest.raises(manifest.PastLimit, match="over 2,000,000 entries"):
        manifest.decode(b"]," * manifest.MOST_ENTRIES)


def send(source, target, root):
    def channel(end):
        return wire.Channel(end.makefile("rb"), end.makefile("wb"))

    def offer():
        with contextlib.suppress(OSError):
            transfer.offer(source, channel(far))

    near, far = socket.socketpair()
    with near, far:
        threading.Thread(target=offer, daemon=True).start()
        transfer.fetch(target, channel(near), [root])


@pytest.mark.parametrize(("width", "depth", "why"), [(10, 9, "over 100,000,000 files"), (1, 250, "nest over 100 deep")])
def test_a_small_upload_that_stands_for_too_much_is_refused(tmp_path, width, depth, why):
    source, target, root = Store(f"{tmp_path}/source"), Store(f"{tmp_path}/target"), Entry(FOLDER, EMPTY)
    with source.writer() as writer:
        for _ in range(depth):
            root = writer.add_tree(dict.fromkeys(map(str, range(width)), root))
    with pytest.raises(manifest.PastLimit, match=why):
        send(source, target, root.ref)
    assert not target.has_tree(root.ref)


def test_a_manifest_that_is_announced_too_large_is_not_read(tmp_path):
    channel = wire.Channel(io.BytesIO(wire.pack({"size": 1 << 40})), io.BytesIO())
    with pytest.raises(manifest.PastLimit, match="512 MiB"):
        transfer.fetch(Store(str(tmp_path)), channel, ["0" * 64])


def test_folders_may_nest_up_to_the_limit(warm):
    warm.write("job.yml", "data: [set]")
    for top in ("code", "set"):
        warm.write(f"{top}/{'d/' * (manifest.DEEPEST - 1)}file", top)
    assert warm.log(warm.run("find -L . -name file | sort | xargs cat")) == "codeset"
    for top in ("code", "set"):
        (too_deep := warm.project / top / ("d/" * manifest.DEEPEST)).mkdir()
        assert "folders nest over 100 deep" in warm("run", "true", status=None).stderr
        too_deep.rmdir()


def test_outputs_past_a_limit_are_kept_aside_and_the_user_is_told(warm):
    write = f"mkdir -p {'d/' * 150}; echo kept > model"
    assert "could not be stored" in warm("run", "-f", f"{write}; exit 3", status=3).stderr
    job, _, told = warm("run", "-f", write).stderr.partition("\n")
    assert (Path(told.split()[-1]) / "model").exists() or any(Path(told.split()[-1]).glob("*/model"))
    assert "could not be stored" in warm("logs", job).stderr
    assert "could not be stored" in warm("output", job, status=1).stderr


@pytest.mark.soak
def test_real_use_is_within_the_limits(monkey):
    tree = {f"{number:07}.jpg": Entry("file", EMPTY, 1, 0o644) for number in range(1_000_000)}
    assert len(manifest.decode(manifest.encode(tree))) == len(tree)
    monkey.set_providers({"name": "local", "cpus": 1})
    gate = monkey.gate()
    first = monkey.submit(gate.wait)
    points = [{f"parameter_{name}": f"{number / 7}" for name in range(10)} for number in range(100_000)]
    sweep = JOB | {"spec": JOB["spec"] | {"after": [first]}, "plan": {"trials": len(points)}, "points": points}
    assert len(monkey._client().post("sweeps", **sweep)["sweep"]["jobs"]) == len(points)
