import contextlib

import pytest

from monkey.agent.hardware import gpus
from monkey.agent.site.layout import Site


@pytest.fixture
def answer(tmp_path, monkeypatch):
    """Sets what nvidia-smi says of GPUs and of processes."""
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(gpus, "_host_lock", lambda uuid: f"{tmp_path}/{uuid}.lock")

    def answer(listed, apps="echo No running processes found"):
        program = tmp_path / "nvidia-smi"
        program.write_text(f"#!/bin/sh\ncase $1 in --query-gpu=*) printf '{listed}';; *) {apps};; esac\n")
        program.chmod(0o755)

    return answer


def test_a_process_or_much_used_memory_makes_a_gpu_busy(answer):
    answer(r"0, A, 16000, 300, T4\n1, B, 16000, 9000, T4\n2, C, [N/A], [N/A], T4\n3, D, 16000, 0, T4", "echo 7, D")
    assert [gpu["busy"] for gpu in gpus.installed()] == [False, True, False, True]


def test_a_hung_nvidia_smi_is_given_up(answer, monkeypatch):
    monkeypatch.setattr(gpus, "_TIMEOUT", 0.1)
    answer("", "exec sleep 600")
    with pytest.raises(OSError, match="did not answer"):
        gpus.installed()


def test_a_taken_gpu_is_busy_to_other_sites_until_it_is_let_go(answer, tmp_path):
    answer("0, A, 16000, 0, T4")
    ours, theirs = Site(f"{tmp_path}/ours"), Site(f"{tmp_path}/theirs")
    ours.create()
    with contextlib.ExitStack() as held:
        gpus.take(ours, "job.1", {"0": "A"}, held)
        assert [(gpu["busy"], gpu["launch"]) for site in (ours, theirs) for gpu in gpus.survey(site)] == [
            (True, "job.1"),
            (True, None),
        ]
        with pytest.raises(gpus.Taken, match="another Monkey job"):
            gpus.take(theirs, "job.2", {"0": "A"}, held)
    assert not gpus.survey(theirs)[0]["busy"]
