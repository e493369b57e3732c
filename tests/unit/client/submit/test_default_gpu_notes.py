import os
from types import SimpleNamespace

import pytest

from monkey.client.submit import default_gpu
from monkey.common.home import Home
from monkey.spec.job.submission import Environment, JobSpec

HERE = {"name": "here", "gpus": 1, "free": 1, "bound": None, "is_home": True}


@pytest.fixture
def submit(tmp_path, monkeypatch):
    """Decides at a terminal, for a PyTorch project. Returns the default, and the notes."""
    monkeypatch.setattr(os, "isatty", lambda _: True)
    (tmp_path / "requirements.txt").write_text("torch==2.3.0+cpu")
    inputs = SimpleNamespace(
        shell={},
        options={},
        home=Home(str(tmp_path / "home")),
        root=str(tmp_path),
        code=SimpleNamespace(listing={}),
    )

    def submit(environment=None, **offer):
        spec = JobSpec("p", "", "", unstated=("gpus",), environment=environment or Environment())
        client = SimpleNamespace(post=lambda *_, **__: {"machines": [], "on_request": [], "passed_over": [], **offer})
        notes = []
        reporter, command = SimpleNamespace(note=notes.append), ["python", "-c", "import torch"]
        return default_gpu.decide(inputs, spec, command, client, reporter, sweep=False).gpu_rules.default, notes

    return submit


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ({"on_request": ["aws"]}, "gets no GPU on aws unless you ask: add --gpus 1. "),
        ({"passed_over": ["nvidia-smi failed: no driver.\nMore."]}, "gets no GPU: nvidia-smi failed: no driver. `"),
        ({"machines": [HERE], "environment": Environment("pip", "requirements.txt")}, "pins PyTorch's CPU build"),
    ],
)
def test_a_person_is_told_once_why_a_job_gets_no_gpu(submit, how, said):
    default, (note,) = submit(**how)
    assert (default, said in note, "`monkey answers gpu no`" in note) == ("none", True, True)
    assert submit(**how) == ("none", [])


def test_a_cpu_build_in_a_file_that_a_local_job_does_not_use_counts_for_nothing(submit):
    assert submit(Environment("pip", "requirements.txt", remote_only=True), machines=[HERE])[0] == "one"
