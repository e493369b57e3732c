"""`monkey study` as a sweep and a report. A script stands in for the training; test_for_real.py has the real one."""

import json
import signal
import sys

import pytest

from monkey import UsageError
from monkey.study import charts, design
from monkey.train import PRESETS
from tests.harness import until

# Its accuracy is 0.8, plus a point for each seed, less five for each kill.
TRAINER = """
import json, os, sys, time
given = dict(word[2:].split("=", 1) for word in sys.argv[3:])
seed, kills, signals = int(given["seed"]), int(given["kill_times"]), os.environ["SIGNALS"]
with open(f"{signals}/starts", "a") as file:
    print(given["experiment"], kills, seed, file=file)
while os.path.exists(f"{signals}/hold-{kills}"):
    time.sleep(0.05)
if os.path.exists(f"{signals}/fail-{kills}"):
    sys.exit("no luck")
outage = dict(injected=True, restarted=None, accuracy_before=0.7, accuracy_after=0.6)
json.dump(dict(
    seed=seed, seconds=10, final_accuracy=0.8 + seed / 100 - kills / 20, kills=kills, updates_applied=900,
    updates_lost=kills * (10 + seed), stall_seconds=[1 + seed + kill for kill in range(kills)], gradients_lost=0,
    worker_busy=0.5, worker_busy_before=0.5, worker_busy_during=None, cpu_seconds=9, peak_memory_bytes=300 << 20,
    outages=[dict(outage, start=3 + 4 * kill, end=4 + 4 * kill) for kill in range(kills)],
    timeline=[dict(time=at, accuracy=at / 20, worker_busy=None, memory_bytes=at << 20) for at in range(11)],
), open(given["output"], "w"))
"""
HOSTILE = ["--data", "<b>"]
SMALL = ["-p", "local", "-d", 10, "-k", 3, "-r", 1, "-e", "sync_checkpointing"]


@pytest.fixture
def monkey(warm, tmp_path, monkeypatch):
    program = warm.write("../bin/python3", f"#!{sys.executable} -IS{TRAINER}", mode=0o755)
    monkeypatch.setitem(warm.env, "PATH", f"{program.parent}:{warm.env['PATH']}")
    monkeypatch.setitem(warm.env, "SIGNALS", str(tmp_path))
    (tmp_path / "starts").touch()
    return warm


def starts(tmp_path):
    return (tmp_path / "starts").read_text().splitlines()


def test_the_figures_are_spread_over_the_seeds_and_can_be_had_again(monkey, tmp_path):
    study = monkey.json("study", *SMALL, "--kills", "0,2", "--seeds", "0..1", *HOSTILE, "-o", "a.html")
    calm, killed = study["groups"]
    assert (calm["kill_times"], calm["stall_seconds"], killed["seeds"]) == (0, None, [0, 1])
    assert killed["final_accuracy"] == pytest.approx({"mean": 0.705, "min": 0.7, "max": 0.71})
    assert killed["updates_lost"] == {"mean": 21, "min": 20, "max": 22}
    assert killed["stall_seconds"] == {"mean": 2, "min": 1, "max": 3}
    assert killed["accuracy_against_no_kill"] == pytest.approx({"mean": -0.1, "min": -0.1, "max": -0.1})

    page = (monkey.project / "a.html").read_text()
    assert "70.5 <small>70.0 to 71.0</small>" in page
    assert page.count('<rect class="stall"') == 3 * 2 * 2  # charts, seeds and kills
    assert "--data &lt;b&gt;" in page
    assert not any(outside in page for outside in ("<script", "src=", "http", "url("))

    runs = [monkey.info(job) for job in monkey.json("info", "sweep", study["sweeps"][0])["jobs"]]
    assert {run["resources"]["cpus"] for run in runs} == {4}
    shown = monkey("study", "--from", study["sweeps"][0][-3:], "-o", "b.html").stdout
    assert "70.5 (70.0 to 71.0)" in shown
    assert (monkey.project / "b.html").read_text() == page
    assert len(starts(tmp_path)) == 4

    more = monkey.json("study", *SMALL, "--kills", 2, "--seeds", 2, *HOSTILE, "--metrics-port", 0)["sweeps"][0]
    assert monkey.json("study", "--from", study["sweeps"][0], "--from", more)["groups"][1]["seeds"] == [0, 1, 2]
    other = monkey.json("study", *SMALL, "--kills", 2, "--seeds", 2, *HOSTILE, "--cpus", 1)["sweeps"][0]
    assert "may differ only" in monkey("study", "--from", other, "--from", more, status=2).stderr


def test_the_same_command_picks_up_after_an_interruption_or_a_failure(monkey, tmp_path):
    (tmp_path / "hold-1").touch()
    (tmp_path / "fail-2").touch()
    first = monkey.start("study", *SMALL)
    until(lambda: len(starts(tmp_path)) == 2, "the second run")
    next(line for line in first.stderr if b"/3 ended" in line)  # it is watching by now
    first.send_signal(signal.SIGINT)
    assert first.wait() == 130
    assert b"picks it up again" in first.stderr.read()

    (tmp_path / "hold-1").unlink()
    second = monkey.start("study", *SMALL, "--json")
    printed, told = second.communicate()
    partial = json.loads(printed)
    assert b"failed: no luck" in told
    assert (second.returncode, [run["state"] for run in partial["unfinished"]]) == (1, ["failed"])
    assert "1 of 3 runs have no result" in (monkey.project / "study.html").read_text()

    (tmp_path / "fail-2").unlink()
    whole = monkey.json("study", *SMALL)
    assert (whole["sweeps"], whole["unfinished"], len(whole["groups"])) == (partial["sweeps"], [], 3)
    assert "finished this study already" in monkey("study", *SMALL).stderr
    assert [line.split()[1] for line in starts(tmp_path)].count("0") == 1


def test_again_measures_anew_and_further_options_reach_the_runs(monkey):
    command = ["study", *SMALL, "--kills", 0, "--again", "--json", "--", "--threads=2"]
    first, second = (json.loads(monkey(*command).stdout) for _ in range(2))
    assert second["settings"]["threads"] == "2"
    joined = monkey("study", "--from", *first["sweeps"], "--from", *second["sweeps"], status=2)
    assert "Two of these studies have the run" in joined.stderr


def test_a_study_of_the_users_model_is_measured_anew_once_its_code_has_changed(monkey):
    monkey.write("net.py", "WIDTH = 1\n")
    command = ["study", *SMALL, "--kills", 0, "--model", "net:task"]
    first = monkey.json(*command)["sweeps"]
    assert monkey.json(*command)["sweeps"] == first  # though its report is in the project now
    monkey.write("net.py", "WIDTH = 2\n")
    assert monkey.json(*command)["sweeps"] != first


def test_mistakes_are_told_before_anything_runs(monkey, tmp_path):
    assert "not a folder" in monkey("study", *SMALL, "-o", "absent/a.html", status=2).stderr
    assert "not a study" in monkey("study", "--from", monkey.run("true"), status=2).stderr
    assert "monkey-runner[train]" in monkey("study", status=2).stderr
    assert "not 'debug'" in monkey("study", *SMALL, "--model", "debug", status=2).stderr
    assert "sets --steps itself" in monkey("study", *SMALL, "--", "--steps", 5, status=2).stderr
    assert "--threads" in monkey("study", *SMALL, "--", "--threads", 0, status=2).stderr
    assert starts(tmp_path) == []


def test_by_default_each_strategy_runs_once():
    chosen = design.experiments_in([])
    assert sorted(map(repr, (PRESETS[name] for name in chosen))) == sorted({repr(each) for each in PRESETS.values()})
    assert set(design.PAPER) < set(chosen)
    assert design.experiments_in(["paper, SYNC_CHECKPOINTING"]) == design.PAPER
    with pytest.raises(UsageError, match="Choose from SYNC_CONTROL"):
        design.experiments_in(["SYNC"])


@pytest.mark.parametrize("text", ["", "-1", "1.5", "two", "uniform(0,2)", "0..99999999999"])
def test_counts_are_whole_numbers(text):
    with pytest.raises(UsageError, match="--kills takes whole numbers"):
        design.numbers_in("--kills", text)


@pytest.mark.parametrize(("duration", "is_warned"), [(70, True), (71, False)])
def test_a_run_too_short_for_its_kills_is_warned_of(duration, is_warned):
    planned = design.Design(design.PAPER, (0, 2), (0,), duration, 30, 10, 2, "DEBUG", None, None)
    assert bool(planned.warning()) == is_warned


def test_seeds_are_averaged_at_the_same_moments_though_sampled_at_others():
    plain = charts.Axis(100, 0, 100)
    mean, band = charts.mean_and_band([[(0, 0), (10, 10)], [(0, 2), (4, 8), (10, 20)]], plain, plain)
    assert (mean, band) == ("0,1 4,6 10,15", "0,2 4,8 10,20 10,10 4,4 0,0")
