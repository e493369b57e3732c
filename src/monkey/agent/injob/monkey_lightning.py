"""Has Lightning start a process for each of a member's devices, as it does in a terminal.

Monkey starts one process on each member. Lightning takes LOCAL_RANK, or Slurm's SLURM_NTASKS, to mean that all of them
have been started for it, and would wait for ever for the rest. Scripts read those variables, so they stay.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def adapt(module: "Any") -> None:
    """Change one of Lightning's two cluster environments, which has just been imported."""
    env = os.environ
    if "LOCAL_WORLD_SIZE" in env:  # torchrun has started them all
        return
    if hasattr(module, "SLURMEnvironment") and _is_one_task_a_member():
        module.SLURMEnvironment.detect = staticmethod(lambda: False)
    if hasattr(module, "LightningEnvironment") and "MONKEY_NUM_NODES" in env:
        module.LightningEnvironment.creates_processes_externally = property(lambda _: _are_all_started())
        _keep_rank_true(module)


def _is_one_task_a_member() -> bool:
    """A batch script that names its tasks for each node was written for Lightning's own way with Slurm."""
    env = os.environ
    if "MONKEY_NUM_NODES" in env:
        return env.get("SLURM_NTASKS") == env["MONKEY_NUM_NODES"]
    return env.get("SLURM_NTASKS") == "1" and "SLURM_NTASKS_PER_NODE" not in env


def _are_all_started() -> bool:
    """Lightning changes WORLD_SIZE as it starts the others, so a second `fit` or a `test` starts no more."""
    env = os.environ
    return "LOCAL_RANK" in env and (env["LOCAL_RANK"], env.get("WORLD_SIZE")) != ("0", env["MONKEY_NUM_NODES"])


def _keep_rank_true(module: "Any") -> None:
    """RANK is the member's at first. A process that inherited it would take itself for rank 0, and log or save."""
    env, environment = os.environ, module.LightningEnvironment
    set_global_rank = environment.set_global_rank

    def set_both(self: object, rank: int) -> None:
        set_global_rank(self, rank)
        env["RANK"] = str(rank)

    environment.set_global_rank = set_both
    numbers = [env.get(name, "") for name in ("LOCAL_RANK", "NODE_RANK", "WORLD_SIZE", "MONKEY_NUM_NODES")]
    if all(map(str.isdigit, numbers)) and numbers[0] != "0":
        local, node, world, nodes = map(int, numbers)
        environment().set_global_rank(node * (world // nodes) + local)
