"""The real TensorBoard, over a job that is still running on another machine."""

import json
import os

import psutil

from tests.harness import read_until, until
from tests.web.visitor import event_file, start_tensorboard, stop


def test_event_files_follow_a_remote_job(lab, monkey, site, sweep):
    events = monkey.write("events", event_file(8)).read_bytes()
    half, grown = len(events) // 2, "runs/a/events.out.tfevents.1.h1"  # cut in the middle of a record
    work = f"""mkdir -p runs/a; head -c {half} events > {grown}; echo begun
        until [ -e ~/more ]; do sleep 0.05; done; tail -c +{half + 1} events >> {grown}; sleep 600"""
    job = monkey.submit("-p", "lab", "--name", "../remote", work)
    monkey.until_logged(job, "begun")
    retried = monkey.run("for n in 1 2 3; do echo step: $n loss: $MONKEY_ATTEMPT; done; false", state="failed")
    removed = monkey.run("true")
    started, told, board = start_tensorboard(monkey, job[-3:], sweep["id"], retried, removed)
    points = board.points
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
    root, cookie = board.sign_in()
    assert "tb-webapp" in board.send("GET", f"{root}/", Cookie=cookie).text
    assert board.send("GET", "/data/runs", Cookie=cookie).status == 401

    (command,) = psutil.Process(started.pid).children()
    assert command.children() == []
    stop(started)
    assert not os.path.exists(told["logdir"])


def test_fractional_and_repeated_steps_keep_every_point(monkey):
    def job_logging(points):
        monkey.write("made", "".join(json.dumps({"step": step, "loss": value}) + "\n" for step, value in points))
        return monkey.run("--name", "run", "cat made >> $MONKEY_METRICS")

    whole = job_logging([(1, 123456789), (1, 123456790), (2, 3)])
    fractional = job_logging((n / 20, n) for n in range(1, 20))
    started, _, board = start_tensorboard(monkey, whole, fractional)
    until(lambda: board.points(f"{fractional[-3:]} run", "loss") == [(50 * n, n) for n in range(1, 20)])
    until(lambda: board.points(f"{whole[-3:]} run", "loss") == [(1000, 123456789), (1000, 123456790), (2000, 3)])
    assert b"by 1000" in read_until(started.stderr, b"Ctrl-C.\n")
    stop(started)
