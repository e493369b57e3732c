"""When a save counts as over. The files are real, and the clock is the test's."""

import contextlib
import os
import pickle
import sqlite3
import time
from pathlib import Path

import pytest

from monkey.agent import files, processes
from monkey.agent.checkpoints.contents import Habits
from monkey.agent.checkpoints.watcher import Watcher
from monkey.agent.storage.listing import list_folder, stamps
from tests.harness import until


class Job:
    def __init__(self, root):
        self.watcher = Watcher(str(root), {}, Habits())
        self.now = 100.0
        self.writes = 0

    def wait(self, seconds=0.0):
        self.now += seconds
        opened = lambda: processes.open_for_writing([processes.find(os.getpid())])  # noqa: E731
        self.watcher.update(dict(stamps(list_folder(self.watcher.root))), opened, lambda _: self.now)

    def write(self, *paths, gap=0.1, content=b"\0" * 100):
        for path in paths:
            self.wait(gap)
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(content)
            self.writes += 1
            os.utime(path, (self.writes, self.writes))  # so that two writes within a tick of the clock differ
            self.wait()

    def save(self, *paths, then=30, **how):
        self.write(*paths, **how)
        assert self.obstacle_after(then) is None
        self.watcher.commit(self.watcher.files)

    def obstacle_after(self, seconds):
        self.wait(seconds)
        return self.watcher.obstacle(self.now)

    def obstacle_at_the_end(self, suspects=(), *, code=None):
        self.wait()
        return self.watcher.last_obstacle(self.now, set(suspects), chose_to_exit=code is not None, is_clean=code == 0)


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Job(tmp_path)


def test_a_save_is_over_once_it_has_been_quiet(job):
    job.write("model.pt")
    assert job.obstacle_after(0.5)
    assert job.obstacle_after(2) is None


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["model.pt", "optimizer.pt"], "model.pt"),
        (["layer_1.pt", "layer_2.pt"], "layer_1.pt"),
        (["model_1.pt", "optimizer_1.pt"], "model_2.pt"),
        (["checkpoint-1/model.safe", "checkpoint-1/state.json"], "checkpoint-2/model.safe"),
        (["epoch_1_rank0.pt", "epoch_1_rank1.pt"], "epoch_2_rank0.pt"),
    ],
)
def test_files_that_changed_together_must_all_change_again(job, first, second):
    job.save(*first)
    if second == "layer_1.pt":  # only a second save shows that these numbers are no steps
        job.save(*first)
    job.write(second)
    assert "has not been saved with the rest" in job.obstacle_after(3600)
    assert job.obstacle_at_the_end(code=0)
    assert job.watcher.unfinished() == {second}


@pytest.mark.parametrize("sometimes", ["best.pt", "config.json", "epoch_0.pt", "cache/pretrained.pt"])
def test_what_a_save_need_not_have_is_not_waited_for(job, sometimes):
    job.save("last.pt", sometimes)
    job.write("last.pt")
    assert job.obstacle_after(2) is None


def test_another_file_between_two_of_a_save_does_not_end_it(job):
    job.save("model.pt", "optimizer.pt")
    job.write("model.pt", "status.txt", "status.txt", gap=3)
    assert "optimizer.pt" in job.obstacle_after(60)


def test_a_stream_of_results_does_not_block_and_only_the_open_one_is_cut(job):
    job.write(*(f"samples/{number}.png" for number in range(80)), gap=0.01)
    assert job.obstacle_after(0) is None
    assert job.watcher.cut_running_files({"samples/79.png"}) == {"samples/79.png"}


def test_a_numbered_copy_that_is_made_only_at_times_is_not_waited_for(job):
    for epoch in range(3):
        job.save("last.ckpt", f"epoch={epoch}.ckpt")
    job.write("last.ckpt")
    assert job.obstacle_after(2) is None


def test_a_usual_file_is_not_waited_for_once_the_job_has_plainly_gone_on(job):
    for _ in range(3):
        job.save("last.pt", "top.pt")
    job.write("last.pt")
    assert "top.pt" in job.obstacle_after(60)
    job.write("train.log")
    assert job.obstacle_after(0) is None


@pytest.mark.parametrize("name", ["checkpoints_20261230/notes.txt", "rollouts.pkl", "weights_history.h5"])
def test_a_file_that_stays_open_while_models_are_saved_stops_blocking(job, name):
    Path(name).parent.mkdir(exist_ok=True)
    with open(name, "wb", buffering=0) as file:
        for epoch in range(2):
            file.write(pickle.dumps(epoch))
            job.write(str(Path(name).with_name(f"model_{epoch}.pt")), gap=3)
        job.wait(0.1)
        assert job.obstacle_after(3) is None


@pytest.mark.parametrize(("after", "is_kept"), [(10, True), (29.5, False)])
def test_a_handler_may_save_less_than_the_loop_unless_the_loop_was_due_to_save(job, after, is_kept):
    job.save("last.pt", "ema.pt")
    job.save("last.pt", "ema.pt", then=after)
    job.write("last.pt")
    assert job.obstacle_at_the_end(code=1)
    assert (job.obstacle_at_the_end(code=0) is None) is is_kept


def test_a_file_that_is_seen_emptied_but_not_yet_open_does_not_shift_the_saves(job):
    for _ in range(3):
        job.write("model.pt", "optimizer.pt", "scheduler.pt")
    job.write("model.pt", "optimizer.pt")
    job.write("scheduler.pt", content=b"")
    job.write("scheduler.pt", "model.pt", "optimizer.pt")
    assert "scheduler.pt" in job.obstacle_after(3)


def test_a_new_attempt_that_is_first_seen_in_mid_save_keeps_the_order(job):
    for _ in range(3):
        job.write("model.pt", "optimizer.pt", "scheduler.pt")
    job.write("model.pt")
    job.watcher = Watcher(job.watcher.root, job.watcher.files, job.watcher.habits(is_over=False))
    for _ in range(4):
        job.write("optimizer.pt", "scheduler.pt", "model.pt")
        assert job.obstacle_after(0.3)


def test_the_order_of_a_save_is_known_even_if_the_first_look_comes_in_the_second(job):
    paths = ["model.pt", "optimizer.pt", "scheduler.pt"]
    for number, path in enumerate([*paths, paths[0]]):
        until(lambda: time.time() > max((os.stat(each).st_ctime + 0.02 for each in os.listdir()), default=0))
        Path(path).write_bytes(bytes(100))
        os.utime(path, (number - 10, number - 10))
    if not files.made_at("model.pt"):
        pytest.skip("this file system does not tell when a file was made")
    job.wait()
    assert job.obstacle_after(3)
    for _ in range(4):
        job.write("optimizer.pt", "scheduler.pt", "model.pt")
    assert job.obstacle_after(3)
    job.write("optimizer.pt", "scheduler.pt", gap=0)
    assert job.obstacle_after(3) is None


def test_a_missed_file_does_not_shift_the_saves_of_a_job_that_is_held_up(job):
    for _ in range(3):
        job.write("model.pt", "optimizer.pt", "scheduler.pt")
    job.write("optimizer.pt", "scheduler.pt")
    assert job.obstacle_after(3)
    job.write("model.pt", "optimizer.pt", "scheduler.pt")
    assert job.obstacle_after(1.1) is None


def test_a_file_that_was_written_again_unseen_shows_by_its_time(job):
    paths = ["model.pt", "optimizer.pt", "scheduler.pt"]
    job.save(*paths)
    job.watcher = Watcher(job.watcher.root, job.watcher.files, job.watcher.habits())
    with open("model.pt", "r+b"):
        job.write(*paths, "model.pt")
    assert job.obstacle_at_the_end()


def test_a_file_that_is_seen_late_stays_with_its_own_folder(job):
    job.save("step-1/model.pt", "step-1/optimizer.pt")
    job.write("step-2/model.pt", "step-3/model.pt", "step-2/optimizer.pt")
    assert job.obstacle_after(3)
    assert job.watcher.unfinished() == {"step-3/model.pt"}


def test_a_long_gap_within_a_save_is_learned(job):
    job.write("weights.pt", "moments.pt", gap=4)
    job.wait(60)
    job.write("weights.pt")
    assert "moments.pt" in job.obstacle_after(3)
    job.write("moments.pt", gap=1)
    assert job.obstacle_after(1.1) is None


def test_saves_in_quick_succession_are_told_apart_even_if_a_look_misses_a_file(job):
    for _ in range(4):
        job.wait(0.2)
        job.write("model.pt", "optimizer.pt", gap=0.05)
    assert job.obstacle_after(0.2) is None
    job.write("optimizer.pt", "model.pt", gap=0.05)
    assert job.obstacle_after(0.5)
    job.write("optimizer.pt", gap=0)
    assert job.obstacle_after(0.6) is None


def test_a_status_file_neither_blocks_nor_splits_a_save(job):
    for _ in range(2):
        job.write(*["status.json"] * 10, "model", "status.json", "status.json", content=b"1")
        assert job.obstacle_after(0)
        job.write("optimizer", *["status.json"] * 25, content=b"1")
        assert job.obstacle_after(0) is None
    assert job.watcher.is_running("status.json")


@pytest.mark.parametrize(("name", "mode"), [("history.csv", "w"), ("notes", "a"), ("events.out.tfevents.1.h", "w")])
def test_an_open_log_does_not_block(job, name, mode):
    with open(name, mode, buffering=1) as log:
        log.write("1,2\n")
        job.write("model.pt")
        for _ in range(8):
            log.write("3,4\n")
            job.wait(0.3)
        assert job.obstacle_after(0) is None


def test_an_open_database_does_not_block(job):
    with contextlib.closing(sqlite3.connect("study", isolation_level=None)) as database:
        database.execute("CREATE TABLE trials (loss)")
        job.write("model.pt")
        assert job.obstacle_after(2.1) is None


@pytest.mark.parametrize("name", ["model.pt", "last.pt.tmp", ".tmpX1b2"])
def test_an_open_save_blocks_however_long_it_takes(job, name):
    with open(name, "wb", buffering=0) as file:
        for _ in range(5):
            file.write(b"\0" * 10)
            assert job.obstacle_after(100) == f"`{name}` is being written"
        assert job.obstacle_at_the_end([name]) == f"`{name}` is incomplete"


@pytest.mark.parametrize("code", [0, 1, None])
@pytest.mark.parametrize("whole", [b"\0" * 9000, pickle.dumps(bytes(9000))], ids=["no format", "pickle"])
def test_half_a_file_is_distrusted_whatever_the_exit_status(job, whole, code):
    job.save("state.bin", content=whole)
    job.write("state.bin", content=whole[:5000])
    assert job.obstacle_at_the_end(code=code)
    assert job.watcher.torn(set()) == {"state.bin"}
    job.write("state.bin", content=whole)
    assert job.obstacle_at_the_end(code=code) is None


def test_a_save_that_overwrote_an_uncommitted_one_takes_all_back_but_results(job):
    job.save("model.pt", "optimizer.pt")
    job.write("model.pt", "optimizer.pt")
    job.write("plot.png", gap=30)
    job.write("model.pt", gap=30)
    assert job.watcher.unfinished() == {"model.pt", "optimizer.pt"}


def test_a_model_that_was_removed_to_make_room_comes_back_if_the_next_is_cut(job):
    job.save("step_1.pt")
    os.remove("step_1.pt")
    assert job.obstacle_after(0.1) and job.obstacle_after(3)
    job.write("step_2.pt", content=b"")
    assert job.watcher.unfinished() == {"step_1.pt", "step_2.pt"}


def test_the_next_attempt_knows_what_belongs_together(job):
    job.save("model.pt", "optimizer.pt")
    job.watcher = Watcher(job.watcher.root, job.watcher.files, job.watcher.habits())
    job.write("model.pt")
    assert "optimizer.pt" in job.obstacle_after(60)
