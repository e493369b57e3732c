"""What a member's command is told of the gang, in the words that each framework reads."""

from __future__ import annotations

import json
import os
from typing import TypedDict

from ..processes import BEST_SHELL
from ..site.order import Order
from . import network


class Roster(TypedDict):
    """Where the members listen, by rank. Rank 0 sends it to all once they have met."""

    hosts: list[str]
    ports: list[int]
    master_port: int


def variables(order: Order, roster: Roster) -> dict[str, str]:
    rank, hosts, ports, roles = order.rank, roster["hosts"], roster["ports"], order.gang["roles"]
    size, master = len(hosts), {"MASTER_ADDR": hosts[0], "MASTER_PORT": roster["master_port"]}
    torchrun = {"NNODES": size, "NODE_RANK": rank, "NPROC_PER_NODE": order.gpu_count or 1, **master}
    found = {
        "MONKEY_NODE_RANK": rank,
        "MONKEY_NUM_NODES": size,
        "MONKEY_HOSTS": ",".join(hosts),
        "MONKEY_PORTS": ",".join(map(str, ports)),
        **{f"PET_{name}": value for name, value in torchrun.items()},
        # For a command that is itself one process of torch.distributed. torchrun replaces these for its workers,
        # and injob/monkey_lightning.py keeps Lightning from taking them for a launcher's.
        **master,
        "RANK": rank,
        "WORLD_SIZE": size,
        "LOCAL_RANK": 0,
        "NODE_RANK": rank,
    }
    found.update({name: value for name, value in _interfaces(hosts[rank]).items() if name not in os.environ})
    if roles:
        cluster = {role: [f"{h}:{p}" for h, p, r in zip(hosts, ports, roles) if r == role] for role in roles}
        task = {"type": roles[rank], "index": roles[:rank].count(roles[rank])}
        config = json.dumps({"cluster": cluster, "task": task})
        found.update(MONKEY_ROLE=task["type"], MONKEY_ROLE_INDEX=task["index"], TF_CONFIG=config)
    return {name: str(value) for name, value in found.items()}


def _interfaces(address: str) -> dict[str, str]:
    known = network.interfaces()
    # Gloo would go by the host's name, which often leads to 127.0.1.1.
    found = dict.fromkeys(["GLOO_SOCKET_IFNAME", "TP_SOCKET_IFNAME"], known[address]) if known.get(address) else {}
    # NCCL chooses well among real interfaces, but of the bridges it passes over only Docker's own.
    bridges = [name for name in known.values() if name.startswith(network.LOCAL_BRIDGES)]
    if known.get(address) not in bridges and any(not name.startswith("docker") for name in bridges):
        found["NCCL_SOCKET_IFNAME"] = "^" + ",".join(["lo", *network.LOCAL_BRIDGES])
    return found


def ray_command(order: Order, hook_folder: str) -> list[str]:
    """Starts this member's node of the cluster and, on rank 0, the job's own command as its driver."""
    shell = BEST_SHELL if order.shell else ()
    resources = [f"{order.cpus:g}", str(order.memory), str(order.gpu_count)]
    return ["python3", f"{hook_folder}/monkey_ray.py", *resources, *shell, *order.command]
