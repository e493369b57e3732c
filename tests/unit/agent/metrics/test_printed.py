import math
import random
import re
from pathlib import Path

import pytest

from monkey.agent.metrics import output
from monkey.core.curves import in_json, read_curves
from tests.unit.agent.metrics.reading import Job


def formats(name="formats.txt"):
    for section in Path(__file__).with_name(name).read_text().split("\n== ")[1:]:
        title, _, rest = section.partition("\n")
        text, _, expected = rest.rpartition("\n=>")
        values = {name: in_json(float(value)) for name, _, value in (each.rpartition("=") for each in expected.split())}
        yield pytest.param(text.replace("\\t", "\t").replace("\\r", "\r") + "\n", values, id=title)


@pytest.mark.parametrize(("text", "expected"), list(formats()))
def test_each_format_gives_its_numbers_and_no_others(tmp_path, text, expected):
    at_once = Job(tmp_path / "a").print(text).end()
    assert at_once.metrics == expected
    by_line = Job(tmp_path / "b")
    for line in text.splitlines():
        by_line.print(f"\x1b[1m{line}\x1b[0m\r\n")
    assert str(sorted(by_line.end().curves.items())) == str(sorted(at_once.curves.items()))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("loss: 3\nloss: 2\nval_acc: 0.5\nloss: 1\n", {"loss": [(0, 3), (1, 2), (2, 1)], "val_acc": [(1, 0.5)]}),
        (
            "Epoch [1/2], Step [2/5], Loss: 4.0\nEpoch [1/2], Step [4/5], Loss: 3.0\nEpoch 1 val acc 0.5\n"
            "Epoch [2/2], Step [2/5], Loss: 2.0\nTest acc: 0.7\n",
            {"loss": [(2, 4), (4, 3), (7, 2)], "val_acc": [(4, 0.5)], "test_acc": [(7, 0.7)]},
        ),
        (
            "epoch 1 step 10 loss 4.0\nepoch 1 val acc 0.5\nepoch 2 step 20 loss 2.0\nepoch 2 val acc 0.6\n",
            {"loss": [(10, 4), (20, 2)], "val_acc": [(10, 0.5), (20, 0.6)]},
        ),
        ("{'loss': 3, 'epoch': 0.05}\n{'loss': 2, 'epoch': 0.1}\n", {"loss": [(0.05, 3), (0.1, 2)]}),
        ("Epoch 1\nloss: 4\nloss: 3\nEpoch 2\nloss: 2\n", {"loss": [(1, 4), (1.5, 3), (2, 2)]}),
        (
            "1/2 [00:01<00:01, loss=3]\r2/2 [00:02<00:00, loss=3]\r2/2 [00:02<00:00, loss=2]\n",
            {"loss": [(1, 3), (2, 2)]},
        ),
        (
            "Epoch 1/2\n1/2 ━━ 0s - loss: 9.0\r2/2 ━━ 1s - loss: 4.0\nEpoch 2/2\n2/2 ━━ 1s - loss: 3.0\n",
            {"loss": [(1, 4), (2, 3)]},
        ),
    ],
)
def test_all_metrics_share_one_axis(tmp_path, text, expected):
    found = Job(tmp_path).print(text).end().curves
    found.pop("epoch", None)
    assert found == expected


def test_a_pruner_sees_the_epochs_of_what_is_reported_by_epoch(tmp_path):
    job = Job(tmp_path).print("step 10 loss 4.0\nepoch 1 val acc 0.5\nstep 20 loss 2.0\nepoch 2 val acc 0.6\n").end()
    found = read_curves(job.paths)
    assert (list(found["val_acc"].own_steps), list(found["loss"].own_steps)) == ([1, 2], [10, 20])


def test_a_guess_knows_its_line(tmp_path):
    curve = read_curves(Job(tmp_path).print("a loss: 2\n  step 3 loss: 1 \nbye\n").end().paths)["loss"]
    assert (curve.source, curve.line) == ("output", "step 3 loss: 1")


def test_a_pattern_replaces_the_usual_search(tmp_path):
    job = Job(tmp_path, metric_patterns=[r"at (?P<step>\d+) reward is (?P<reward>\S+)", r"<<(\w+) (\S+)>>"])
    assert job.print("at 7 reward is 2.5 loss: 1\n<<f1 0.5>>").end().curves == {"reward": [(7, 2.5)], "f1": [(7, 0.5)]}


def test_a_sweeps_goal_is_a_result_whatever_its_name(tmp_path):
    assert Job(tmp_path / "a").print("acc: 0.5 Size: 3\n").end().metrics == {"acc": 0.5}
    assert Job(tmp_path / "b", goal="Size").print("acc: 0.5 Size: 3\n").end().metrics == {"acc": 0.5, "size": 3}


def test_a_flood_is_sampled_and_its_end_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "_ALLOWANCE", 1e-9)
    job = Job(tmp_path).print("".join(f"step {n} loss: {n}.5\n" for n in range(50_000))).end()
    assert all(value == step + 0.5 for step, value in job.curves["loss"])
    assert job.metrics == {"loss": 49_999.5}
    assert "too fast to search whole" in job.notes


def test_no_mixture_of_the_formats_breaks_the_reader(tmp_path):
    chance, texts = random.Random(0), [each.values[0] for each in formats()]
    words = [word for text in texts for word in re.split(r"(\s+)", text)]
    job = Job(tmp_path)
    for attempt in range(3):
        lines = ["".join(words[(at := chance.randrange(len(words))) : at + chance.randrange(20)]) for _ in range(300)]
        (job.start() if attempt else job).print("\n".join(lines)).end()
    assert all(math.isfinite(step) for curve in read_curves(job.paths).values() for step in curve.steps)
