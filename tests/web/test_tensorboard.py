"""The real TensorBoard, over a job that is still running on another machine."""

import json
import os
import signal
from urllib.parse import urlencode

import psutil
from tensorboardX import SummaryWriter

from tests.harness import read_until, until
from tests.web.visitor import Site


def event_file(folder, count):
    with SummaryWriter(folder) as writer:
        for step in range(count):
            writer.add_scalar("val/loss", 1 / 2**step, step)
    return next(folder.iterdir()).read_bytes()


def test_event_files_follow_a_remote_job(lab, monkey, site, sweep, tmp_path):
    events = monkey.write("events", event_file(tmp_path / "made", 8)).read_bytes()
    half, grown = len(events) // 2, "runs/a/events.out.tfevents.1.h1"  # cut in the middle of a record
    work = f"""mkdir -p runs/a; head -c {half} events > {grown}; echo begun
        until [ -e ~/more ]; do sleep 0.05; done; tail -c +{half + 1} events >> {grown}; sleep 600"""
    job = monkey.submit("-p", "lab", "--name", "../remote", work)
    monkey.until_logged(job, "begun")
    retried = monkey.run("for n in 1 2 3; do echo step: $n loss: $MONKEY_ATTEMPT; done; false", state="failed")
    removed = monkey.run("true")
    started = monkey.start("tensorboard", job[-3:], sweep["id"], retried, removed, "--json")
    told = json.loads(read_until(started.stdout, b"}\n"))
    board = Site(lab, told["url"])

    def points(run, tag):
        address = f"/data/plugin/scalars/scalars?{urlencode({'run': run, 'tag': tag})}"
        reply = board.send("GET", address, Authorization=f"Bearer {board.token}")
        return [(step, round(value, 6)) for _, step, value in reply.json()] if reply.status == 200 else []

    remote = f"{job[-3:]} .._remote/runs/a"
    assert 0 < len(until(lambda: points(remote, "val/loss"))) < 8
    (run,) = (name for name in os.listdir(told["logdir"]) if name.startswith(retried[-3:]))
    until(lambda: points(run, "loss") == [(1, 1), (2, 1), (3, 1)])
    monkey("rm", removed)
    monkey("retry", retried)
    lab.hosts["h1"].run("touch ~/more")
    until(lambda: points(remote, "val/loss") == [(step, round(1 / 2**step, 6)) for step in range(8)])
    # These wrote no event file, but printed their metrics.
    until(lambda: points(run, "loss") == [(1, 2), (2, 2), (3, 2)])
    trial = f"{sweep['jobs'][0][-3:]} lr=1e-1 width=1"
    until(lambda: points(trial, "accuracy") == [(1, 0.15), (2, 0.4), (3, 0.65)])
    (line,) = site.get(f"/data/curves?job={retried}&name=loss").json()[0]["lines"]
    assert line["marks"] == [{"x": 1, "text": "attempt 1: the command exited with status 1; the curve starts after it"}]

    assert board.send("GET", "/data/runs").status == 401
    board.get("/data/runs", 403, Host="other.example")
    cookie = board.send("GET", f"/?token={board.token}", Accept="text/html").headers["set-cookie"].partition(";")[0]
    assert "tb-webapp" in board.send("GET", "/", Cookie=cookie).text

    (command,) = psutil.Process(started.pid).children()
    assert command.children() == []
    command.send_signal(signal.SIGTERM)
    started.wait()
    assert not os.path.exists(told["logdir"])
