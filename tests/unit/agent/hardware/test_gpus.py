import contextlib

import pytest

from monkey.agent.hardware import gpu_shares, gpus
from monkey.agent.site.layout import Site
from monkey.agent.site.order import Order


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


def test_sharers_let_in_each_other_as_far_as_there_is_room_and_no_one_else(answer, tmp_path):
    answer("0, A, 16000, 0, T4")
    ours, theirs = Site(f"{tmp_path}/ours"), Site(f"{tmp_path}/theirs")
    ours.create()
    theirs.create()
    with contextlib.ExitStack() as held:
        gpus.take(ours, "job.1", {"0": "A"}, held, share=0.5)
        assert [(gpu["busy"], gpu["launch"]) for gpu in gpus.survey(theirs)] == [(True, None)]
        answer("0, A, 16000, 900, T4", "echo 7, A, 900, python")
        with pytest.raises(gpus.Taken, match="another process"):
            gpus.confirm(ours, "job.1", {"0": "A"})
        gpus.take(ours, "job.2", {"0": "A"}, held, share=0.25)
        gpus.confirm(ours, "job.2", {"0": "A"})
        assert gpus.survey(ours)[0]["launch"] == "job.1"
        for site, share in ((ours, 0.5), (theirs, 0.25)):
            with pytest.raises(gpus.Taken, match="other Monkey job"):
                gpus.take(site, "job.3", {"0": "A"}, held, share=share)
    assert gpus.survey(ours)[0]["launch"] is None


def test_a_sharer_that_takes_a_busy_gpu_does_not_make_it_look_free(answer, tmp_path):
    answer("0, A, 16000, 900, T4", "echo 7, A, 900, python")
    (site := Site(f"{tmp_path}/ours")).create()
    with contextlib.ExitStack() as held:
        gpus.take(site, "job.1", {"0": "A"}, held, use_busy=True, share=0.5)
        assert [(gpu["busy"], gpu["launch"]) for gpu in gpus.survey(site)] == [(True, None)]


@pytest.mark.parametrize(
    ("env", "inherited", "told"),
    [
        ({}, {}, {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.375"}),
        ({}, {"XLA_CLIENT_MEM_FRACTION": ".9"}, {"XLA_CLIENT_MEM_FRACTION": "0.45"}),
        ({"XLA_CLIENT_MEM_FRACTION": ".2"}, {}, {"XLA_CLIENT_MEM_FRACTION": "0.375"}),  # The job's own is put over it.
    ],
)
def test_jax_is_told_of_a_share_under_one_name_only(env, inherited, told):
    order = Order("launch", "job", 1, ["true"], "code", env=env, gpu_share=0.5)
    others = {"MONKEY_GPU_SHARE": "0.5", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    assert gpu_shares.variables(order, inherited) == {**told, **others}
