"""What a member's command is told of the gang, in the words that each framework reads."""

from __future__ import annotations

import json
from typing import Any

from ..order import Order
from . import network


def variables(order: Order, roster: dict[str, Any]) -> dict[str, str]:
    rank, hosts, ports, roles = order.rank, roster["hosts"], roster["ports"], order.gang["roles"]
    size, master = len(hosts), {"MASTER_ADDR": hosts[0], "MASTER_PORT": roster["master_port"]}
    torchrun = {"NNODES": size, "NODE_RANK": rank, "NPROC_PER_NODE": order.gpu_count or 1, **master}
    found = {
        "MONKEY_NODE_RANK": rank,
        "MONKEY_NUM_NODES": size,
        "MONKEY_HOSTS": ",".join(hosts),
        "MONKEY_PORTS": ",".join(map(str, ports)),
        **{f"PET_{name}": value for name, value in torchrun.items()},
        # For a command that is itself one process of torch.distributed. torchrun replaces these for its workers.
        **master,
        "RANK": rank,
        "WORLD_SIZE": size,
        "LOCAL_RANK": 0,
        "NODE_RANK": rank,
    }
    if interface := network.interfaces().get(hosts[rank]):
        # They would go by the host's name, which often leads to 127.0.1.1.
        found.update(GLOO_SOCKET_IFNAME=interface, TP_SOCKET_IFNAME=interface)
    if roles:
        cluster = {role: [f"{h}:{p}" for h, p, r in zip(hosts, ports, roles) if r == role] for role in roles}
        task = {"type": roles[rank], "index": roles[:rank].count(roles[rank])}
        config = json.dumps({"cluster": cluster, "task": task})
        found.update(MONKEY_ROLE=task["type"], MONKEY_ROLE_INDEX=task["index"], TF_CONFIG=config)
    return {name: str(value) for name, value in found.items()}


def ray_command(order: Order, hook_folder: str) -> list[str]:
    """Starts this member's node of the cluster and, on rank 0, the job's own command as its driver."""
    shell = ["sh", "-c", 'exec "$(command -v bash || echo sh)" -c "$1"', "sh"] * order.shell
    grant = [f"{order.cpus:g}", str(order.memory), str(order.gpu_count)]
    return ["python3", f"{hook_folder}/monkey_ray.py", *grant, *shell, *order.command]
