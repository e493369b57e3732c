import contextlib
import os
from types import SimpleNamespace

import pytest

from monkey.agent.injob import monkey_threads, monkey_workers
from monkey.agent.runner import threads
from monkey.agent.site.order import Order
from monkey.core.jobs.model import Allocation
from monkey.core.launches import cpu_share
from monkey.core.scheduler.usage import Usage
from monkey.spec.sweeps.plan import Plan
from tests.unit.core.samples import job, machine


@pytest.fixture
def sized(tmp_path, monkeypatch):
    """OMP_NUM_THREADS as Monkey sets it, on a machine of 16 CPUs that are 8 cores."""
    monkeypatch.setattr(threads, "_cores", lambda: 8)
    monkeypatch.setattr(threads, "_quota", lambda: 64)

    def sized(given=None, *, jobs=1, reserved=None, offered=16, cpus=None, engine=None):
        sharing = {} if engine else {"cpus": offered, "jobs": jobs, "reserved": reserved or jobs}
        order = Order("j.1", "j", 1, [], "", cpus=cpus or 1, cpus_given=bool(cpus), sharing=sharing, engine=engine)
        member = SimpleNamespace(order=order, token="t", site=SimpleNamespace(host_folder=str(tmp_path)))
        with contextlib.ExitStack() as held:
            return threads.variables(member, given or {}, held).get("OMP_NUM_THREADS")

    return sized


def test_a_job_gets_the_cpus_that_it_names_or_else_its_share_of_the_cores(sized):
    assert [sized(cpus=each) for each in (0.25, 1, 2.5, 12)] == ["1", "1", "2", "12"]
    assert [sized(jobs=each) for each in (1, 2, 3, 16)] == [None, "04", "02", "01"]
    assert sized(jobs=2, reserved=13) == "01"
    assert sized(offered=4) == "4"


def test_a_size_that_the_user_chose_stands(sized):
    assert sized({"OMP_NUM_THREADS": "3"}, jobs=2) is sized({"MKL_NUM_THREADS": "3"}, cpus=1) is None


def test_a_job_passes_on_only_the_users_sizes_to_one_that_it_submits():
    env = {"MONKEY_THREADS": "1", "OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "4"}
    assert threads.without_ours(env).keys() == {"MONKEY_THREADS", "RAYON_NUM_THREADS"}


def test_under_an_engine_a_job_gets_what_was_allocated(sized, monkeypatch):
    assert sized(engine="kubernetes", cpus=3) == "3"
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "12")
    assert sized(engine="slurm") == "12"
    monkeypatch.setenv("SLURM_NTASKS", "4")
    assert sized(engine="slurm") == "3"
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")
    assert sized(engine="slurm") == "2"


def test_the_first_trial_of_an_adaptive_sweep_leaves_room_for_the_next():
    def jobs(trial):
        plan = Plan(20, {"lr": None}, max_parallel=4)
        return cpu_share.expected(job(trial=trial), Allocation("lab", "h1"), machine(cpus=8), Usage(), plan, 1)["jobs"]

    assert (jobs(1), jobs(20)) == (4, 1)


@pytest.mark.parametrize(
    ("launcher", "given", "left"),
    [
        ({"TORCHELASTIC_RUN_ID": "x", "LOCAL_WORLD_SIZE": "4"}, "8", "1"),
        ({"TORCHELASTIC_RUN_ID": "x", "LOCAL_WORLD_SIZE": "4"}, "2", "2"),
        ({"TORCHELASTIC_RUN_ID": "x", "LOCAL_WORLD_SIZE": "1"}, "8", "8"),
        ({"RAY_RAYLET_PID": "7"}, "8", None),
    ],
)
def test_a_launchers_workers_get_what_it_would_have_given_them(monkeypatch, launcher, given, left):
    monkeypatch.setattr(os, "environ", {**launcher, "MONKEY_THREADS": "8", "OMP_NUM_THREADS": given})
    monkey_threads.install()
    assert os.environ.get("OMP_NUM_THREADS") == left


def test_a_job_looks_at_the_others_only_when_one_comes_or_goes(tmp_path, monkeypatch):
    def register(token, held):
        site = SimpleNamespace(host_folder=str(tmp_path))
        threads._register(SimpleNamespace(order=SimpleNamespace(cpus=1), token=token, site=site), held)

    looks, listdir = [], os.listdir
    monkeypatch.setattr(monkey_threads, "_LOOK_EVERY", 0)
    monkeypatch.setattr(os, "listdir", lambda path: looks.append(path) or listdir(path))
    with contextlib.ExitStack() as own, contextlib.closing(monkey_threads._watch(f"{tmp_path}/cpus")) as watch:
        register("own", own)
        assert ([next(watch) for _ in range(50)], len(looks)) == ([[1]] * 50, 1)
        with contextlib.ExitStack() as other:
            register("other", other)
            assert next(watch) == [1, 1]
        assert next(watch) == [1]


@pytest.mark.parametrize(("given", "each"), [("08", "2"), ("8", "8")])
def test_monkeys_size_is_divided_among_a_librarys_workers_and_the_users_is_not(monkeypatch, given, each):
    env = {"MONKEY_THREADS": "08", "OMP_NUM_THREADS": given}
    monkeypatch.setattr(os, "environ", env)

    class Backend:
        inner_max_num_threads, MAX_NUM_THREADS_VARS = None, ("OMP_NUM_THREADS",)

        def _prepare_worker_env(self, n_jobs):
            return dict(env)

    monkey_workers._divide_for_joblib(SimpleNamespace(ParallelBackendBase=Backend))
    assert Backend()._prepare_worker_env(4)["OMP_NUM_THREADS"] == each
    spawn = SimpleNamespace(start_processes=lambda *_: env["OMP_NUM_THREADS"])
    monkey_workers._divide_for_spawn(spawn)
    assert (spawn.start_processes(print, (), 4), env["OMP_NUM_THREADS"]) == (each, given)
    lightning = SimpleNamespace(_set_num_threads_if_needed=int, torch=SimpleNamespace(set_num_threads=int))
    monkey_workers._divide_for_lightning(lightning)
    for _ in ("fit", "test"):
        lightning._set_num_threads_if_needed(num_processes=4)
        assert env["OMP_NUM_THREADS"] == each
