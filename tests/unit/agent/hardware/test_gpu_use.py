"""Which of nvidia-smi's figures are a job's own."""

import pytest

from monkey.agent.hardware import gpu_use, gpus
from monkey.agent.site.order import Order

MIB = 1 << 20
TWO = "0, GPU-a, 80, 900, 16000\n1, GPU-b, 10, 100, 16000\n"
OLD_HEAD = (
    "# gpu        pid  type    sm   mem   enc   dec   command\n# Idx          #   C/G     %     %     %     %   name\n"
)
OURS, THEIRS = 2**22 + 1, 2**22 + 2  # No process has such a number.


@pytest.fixture
def read(monkeypatch):
    for name in ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)

    def read(listed, apps="", pmon="Not supported on the device(s)\n", **order):
        answers = {"--query-gpu": listed, "--query-compute-apps": apps, "pmon": pmon}
        monkeypatch.setattr(gpus, "ask", lambda first, *_: answers[first.partition("=")[0]])
        found = gpu_use.read(Order("launch", "job", 1, ["true"], "code", **order), [OURS])
        return {index: tuple(each.own) for index, each in found.items()}

    return read


def test_a_figure_that_is_not_given_is_not_zero(read):
    assert read("0, GPU-a, [N/A], [Insufficient Permissions], [N/A]\n", gpus={"0": "GPU-a"}) == {"0": (None, None)}


@pytest.mark.parametrize(
    ("apps", "pmon", "own"),
    [
        (f"{OURS}, GPU-a, 300\n{THEIRS}, GPU-a, 600\n", f"0 {OURS} C 30 1 - - a b\n0 {THEIRS} C 50 1 - - c", (30, 300)),
        (f"{OURS}, GPU-a, 300\n{THEIRS}, GPU-a, 600\n", f"0 {OURS} C - - - - a\n0 {THEIRS} C 80 1 - - c", (0, 300)),
        (f"{OURS}, GPU-a, 300\n", f"0 {OURS} C - - - - a", (None, 300)),  # The driver measures no process.
        (f"{OURS}, GPU-a, [N/A]\n", "", (None, None)),  # This is as in WSL.
        (f"{THEIRS}, GPU-a, 900\n", f"0 {THEIRS} C 80 1 - - c", (None, None)),  # It may be ours, by the host's number.
        ("", "0 - - - - - - -", (None, None)),
    ],
)
def test_a_sharer_gets_its_own_part_or_no_figure(read, apps, pmon, own):
    found = read(TWO, apps, OLD_HEAD + pmon, gpus={"0": "GPU-a"}, gpu_share=0.5)
    assert found == {"0": (own[0], own[1] and own[1] * MIB)}


def test_on_slurm_the_gpus_are_those_that_it_names_or_all_that_it_leaves_in_sight(read, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert read(TWO, engine="slurm") == {}
    monkeypatch.setenv("SLURM_JOB_GPUS", "1")
    assert read(TWO, engine="slurm") == {"1": (10, 100 * MIB)}
    assert read("0, GPU-b, 10, 100, 16000\n", engine="slurm") == {"0": (10, 100 * MIB)}


def test_a_pod_that_sees_more_gpus_than_it_was_given_reports_only_those_named(read, monkeypatch):
    assert read(TWO, engine="kubernetes", request={"gpus": 2}).keys() == {"0", "1"}
    assert read(TWO, engine="kubernetes", request={"gpus": 1}) == {}
    monkeypatch.setenv("NVIDIA_VISIBLE_DEVICES", "GPU-b")
    assert read(TWO, engine="kubernetes", request={"gpus": 1}).keys() == {"1"}
