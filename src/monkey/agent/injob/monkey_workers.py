"""Divides the threads that Monkey gave a job among the workers that a library starts, each of which would take all."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _part(processes: int) -> "str | None":
    """The threads for each of several workers, unless the user has chosen."""
    whole = os.environ.get("MONKEY_THREADS")
    is_ours = os.environ.get("OMP_NUM_THREADS") == whole
    return str(max(1, int(whole) // processes)) if whole and is_ours and processes > 1 else None


def _divide_for_lightning(module: "Any") -> None:
    usual = module._set_num_threads_if_needed

    def set_num_threads(num_processes: int = 1) -> None:
        if part := _part(num_processes):
            module.torch.set_num_threads(int(part))
            os.environ["OMP_NUM_THREADS"] = part
        usual(num_processes)

    module._set_num_threads_if_needed = set_num_threads


def _divide_for_spawn(module: "Any") -> None:
    import functools

    usual = module.start_processes

    @functools.wraps(usual)
    def start_processes(fn: object, args: object = (), nprocs: int = 1, *more: object, **named: object) -> object:
        is_forked = "fork" in (*more, named.get("start_method"))  # such a worker does not read the variable
        if is_forked or not (part := _part(nprocs)):
            return usual(fn, args, nprocs, *more, **named)
        os.environ["OMP_NUM_THREADS"] = part
        try:
            return usual(fn, args, nprocs, *more, **named)
        finally:
            os.environ["OMP_NUM_THREADS"] = os.environ["MONKEY_THREADS"]

    module.start_processes = start_processes


def _divide_for_joblib(module: "Any") -> None:
    usual = module.ParallelBackendBase._prepare_worker_env

    def prepare_worker_env(self: "Any", n_jobs: int) -> "dict[str, str]":
        env: dict[str, str] = usual(self, n_jobs)
        if self.inner_max_num_threads is None and (part := _part(n_jobs)):
            ours = os.environ["MONKEY_THREADS"]
            env.update({name: part for name in self.MAX_NUM_THREADS_VARS if os.environ.get(name, ours) == ours})
        return env

    module.ParallelBackendBase._prepare_worker_env = prepare_worker_env


ADAPTERS = {
    "lightning.fabric.utilities.distributed": _divide_for_lightning,
    "lightning_fabric.utilities.distributed": _divide_for_lightning,
    "torch.multiprocessing.spawn": _divide_for_spawn,
    "joblib._parallel_backends": _divide_for_joblib,
}
