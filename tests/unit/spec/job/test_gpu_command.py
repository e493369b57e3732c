import pytest

from monkey.spec.job import gpu_command
from monkey.spec.job.gpu_rules import ALL, VISIBLE

SAME = f'{VISIBLE}="${VISIBLE}"'


@pytest.mark.parametrize(
    ("command", "bound", "runs"),
    [
        ([f"{VISIBLE}=3 python t.py"], "3", [f"{SAME} python t.py"]),
        ([f"cd a && A=1 {VISIBLE}='2,3' python t.py"], "2,3", [f"cd a && A=1 {SAME} python t.py"]),
        (["bash", "-lc", f"export {VISIBLE}={{n}}; t"], "{n}", ["bash", "-lc", f"export {SAME}; t"]),
        (["env", "A=1", f"{VISIBLE}=3", "t", ""], "3", ["env", "A=1", "t", ""]),
        ([f"{VISIBLE}= python t.py"], "", None),
        ([f"{VISIBLE}= prepare && train"], None, None),
        ([f"{VISIBLE}=0 a & {VISIBLE}=1 b"], None, None),
        ([f"{VISIBLE}=$N a"], None, None),
        ([f"echo {VISIBLE}=3"], None, None),
        (["python", "t.py", f"{VISIBLE}=3"], None, None),
    ],
)
def test_a_commands_own_assignment_is_its_bound_and_gives_way_to_what_was_granted(command, bound, runs):
    assert gpu_command.bound_in(command) == bound
    assert gpu_command.without_bound(command) == (runs or command)


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("torchrun --nproc-per-node 4 t.py", ("torchrun", 4)),
        ("python -m torch.distributed.run --nproc_per_node=gpu t.py", ("torch.distributed.run", ALL)),
        ("torchrun --nproc-per-node $N t.py", ("torchrun", None)),
        ("accelerate launch --num_processes 8 --num_machines 2 t.py", ("accelerate", 4)),
        ("accelerate launch --multi_gpu t.py", ("accelerate", ALL)),
        ("deepspeed --num_gpus=2 t.py", ("deepspeed", 2)),
        ("deepspeed t.py", ("deepspeed", ALL)),
        ("python t.py --strategy deepspeed", None),
        ("python t.py strategy=deepspeed", None),
        ("torchrun t.py", None),
    ],
)
def test_a_launchers_count_is_read(line, found):
    assert gpu_command.launched(line.split()) == gpu_command.launched([line]) == found
