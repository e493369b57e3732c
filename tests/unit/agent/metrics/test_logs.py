import json
import math
import os
import shutil
import struct

import pytest

from monkey.agent.metrics.logs import tabular
from monkey.core.curves import read_curves
from monkey.spec.sweeps.plan import Goal
from tests.unit.agent.metrics.reading import Job

CLEAN = "epoch,loss,val_acc\n1,0.5,0.7\n2,0.25,0.8\n"
CURVES = {"epoch": [(1, 1), (2, 2)], "loss": [(1, 0.5), (2, 0.25)], "val_acc": [(1, 0.7), (2, 0.8)]}


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a/b.csv", CLEAN),
        ("training.log", CLEAN.replace("\n", "\r\n")),
        ("results.csv", "\ufeff" + CLEAN.rstrip()),
        ("results.csv", CLEAN.replace(",", ",      ")),
        ("results.csv", "Run 7\n\n" + CLEAN.replace("\n", ",\n") + ",,\n"),
        ("results.csv", CLEAN.replace(",", ";").replace(".", ",")),
        ("results.tsv", CLEAN.replace(",", "\t")),
        ("summary.csv", 'epoch,loss,val_acc\n1,"tensor(0.5, grad_fn=<A>)",0.7\nepoch,loss,val_acc\n2,[0.25],0.8\n'),
        ("long.csv", "epoch,metric,value\n1,loss,0.5\n1,val_acc,0.7\n2,loss,0.25\n2,val_acc,0.8\n"),
        (
            "log.txt",
            json_lines({"lr": 1, "seed": 2}, {"epoch": 1, "loss": 0.5, "val_acc": 0.7}, {"epoch": 2, "loss": 0.25})
            + json_lines({"epoch": 2, "mode": "val", "acc": 0.8, "note": None}),
        ),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, path, text):
    job = Job(tmp_path).write(path, text).end()
    assert {"epoch": CURVES["epoch"], **job.curves}.items() >= {key: CURVES[key] for key in ("loss", "val_acc")}.items()
    assert (job.curves.keys() - CURVES.keys(), job.notes) == (set(), "")
    assert read_curves(job.paths)["loss"].origin == path


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("predictions.csv", CLEAN),
        ("data/train.csv", CLEAN),
        ("results.csv", "id,score\n1,0.5\n2,0.7\n"),
        ("results.csv", "model,accuracy\nsvm,0.5\ntree,0.7\n"),
        ("results.csv", "lr,accuracy\n0.1,0.5\n0.2,0.7\n"),
        ("houses.csv", "step,rooms,price\n1,2,3\n"),
        ("train.jsonl", json_lines({"text": "a", "label": 1, "score": 0.5})),
        ("out.jsonl", json_lines({"step": 1, "prompt": "a", "reward": 0.5})),
        ("pairs.jsonl", json_lines({"step": 1, "response_text": "it is", "reward": 0.5})),
        ("results.csv", "index,psnr,ssim\n0,31.2,0.9\n1,22.2,0.7\n"),
        ("test_results.csv", "case,dice\n1,0.9\n"),
        ("results.csv", ",acc,f1\nsvm,0.9,0.8\n"),
        ("metrics_pr.csv", "precision,recall\n0.5,1\n0.9,0.5\n"),
        ("train.log", "epoch 1, loss: 0.5\nepoch 2, loss: 0.4\n"),
        ("noise.csv", b"\0\xff" * 100),
    ],
)
def test_other_tables_are_no_logs(tmp_path, path, text):
    assert Job(tmp_path).write(path, text).end().metrics == {}


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("results.csv", "acc,f1\n0.5,0.4\n", {"acc": 0.5, "f1": 0.4}),
        ("results.csv", "split,acc\ntrain,0.5\ntest,0.4\n", {"train_acc": 0.5, "test_acc": 0.4}),
        ("results.csv", "psnr\n31\n22\n", {}),
        ("history.csv", ",acc\n0,0.5\n1,0.6\n", {"acc": 0.6}),
        ("log.csv", "step,acc,test_acc\n1,0.5,\n2,0.7,\nmean,0.6,\nend,,0.4\n", {"acc": 0.7, "test_acc": 0.4}),
        ("log.csv", "step,env,reward\n1,ant,10\n1,bee,50\n2,ant,20\n", {"env=ant/reward": 20, "env=bee/reward": 50}),
        ("log.csv", "step,game,reward\n1,ant,10\n1,bee,50\n2,ant,20\n", {}),
        ("log.csv", "lr,step,acc\n0.1,1,0.5\n0.1,2,0.6\n0.2,1,0.3\n", {}),
        ("log.csv", "step,rank,loss\n1,0,0.5\n1,1,0.6\n", {}),
        ("log.csv", "step,acc,lr\n1,0.5,0.1\n2,0.6,0.1\n1,0.7,0.01\n", {"acc": 0.7, "lr": 0.01}),
        ("log.csv", "step,status,acc\n1,warm,0.5\n2,hot,0.6\n", {"acc": 0.6}),
    ],
)
def test_a_curve_holds_only_the_moments_of_one_run(tmp_path, path, text, expected):
    assert Job(tmp_path / "a").write(path, text).end().metrics == expected
    job = Job(tmp_path / "b")
    for line in text.splitlines(keepends=True):
        job.write(path, line, "a").look()
    assert job.end().metrics == expected
    assert job.curves.keys() == expected.keys()
    assert expected or "gives no metrics" in job.notes


def test_a_mixed_log_takes_back_no_other_logs_curve(tmp_path):
    job = Job(tmp_path).write("a/log.csv", "step,game,loss\n1,ant,9\n").look()
    job.write("b/log.csv", "step,loss\n1,3\n").look().write("a/log.csv", "1,bee,8\n", "a")
    assert job.end().metrics == {"loss": 3}


def test_only_what_this_job_wrote_counts(tmp_path):
    old = "epoch,loss,val_acc\n1,0.9,0.1\n"
    job = Job(tmp_path, {"kept/results.csv": CLEAN, "added.csv": old, "replaced.csv": "step,f1\n1,0.1\n"})
    shutil.copyfile(job.root / "kept/results.csv", job.root / "copy.csv")
    os.utime(job.write("unpacked.csv", "step,auc\n1,0.5\n").root / "unpacked.csv", (1e9, 1e9))
    job.write("added.csv", "2,0.3,0.6\n", "a").write("replaced.csv", "step,f1\n1,0.2\n2,0.4\n").end()
    assert job.curves == {"epoch": [(2, 2)], "loss": [(2, 0.3)], "val_acc": [(2, 0.6)], "f1": [(1, 0.2), (2, 0.4)]}


def test_a_new_log_that_is_like_a_given_file_still_counts(tmp_path):
    job = Job(tmp_path, {"version_0/metrics.csv": CLEAN, "empty.csv": ""}).write("log.csv", "").look()
    for number in range(250):
        job.write(f"parts/{number}.csv", "a,b\n1,2\n")
    job.look().write("version_1/metrics.csv", CLEAN).write("log.csv", "step,f1\n1,0.5\n").end()
    assert (job.curves, job.notes) == ({**CURVES, "f1": [(1, 0.5)]}, "")


def test_the_results_in_a_cloned_repository_are_not_the_jobs(tmp_path):
    job = Job(tmp_path).write("other/results.csv", CLEAN).write("other/.git/index", "").look()
    assert job.write("other/results.csv", "3,0.1,0.9\n", "a").end().curves["loss"] == [(3, 0.1)]


def test_a_file_from_before_the_start_is_not_opened(tmp_path, monkeypatch):
    given = ("metrics.csv", "log.jsonl", "events.out.tfevents.1", "checkpoint-1/trainer_state.json", "hparams.yaml")
    job, opened, real = Job(tmp_path, dict.fromkeys(given, CLEAN)), [], open
    job.write("new.csv", "step,f1\n1,0.5\n")
    monkeypatch.setattr("builtins.open", lambda path, *args, **how: opened.append(path) or real(path, *args, **how))
    job.look().end()
    assert {path for path in opened if path.startswith(f"{job.root}/")} == {f"{job.root}/new.csv"}


def test_a_growing_file_is_read_from_where_it_was_left(tmp_path):
    job = Job(tmp_path).write("m.csv", "step,lo").look().write("m.csv", "ss\n1,0.5\n2,0.", "a").look()
    assert job.curves == {"loss": [(1, 0.5)]}
    job.write("m.csv", "25\n3,0.1,7,7\n4,0.1", "a").look().end(code=-9)
    assert job.curves == {"loss": [(1, 0.5), (2, 0.25)]}
    assert "do not fit its header" in job.notes
    assert "half-written" in job.notes
    assert sum('"loss"' in line for line in open(job.paths[0])) == 2  # noqa: SIM115


def test_lightning_rewrites_its_file_for_a_new_column(tmp_path):
    job = Job(tmp_path).write("version_0/metrics.csv", "epoch,step,train_loss\n0,4,0.9\n").look()
    job.write("version_0/metrics.csv", "epoch,step,train_loss,val_loss\n0,4,0.9,\n0,4,,0.8\n1,9,0.5,\n").end()
    assert (job.curves["train_loss"], job.curves["val_loss"]) == ([(4, 0.9), (9, 0.5)], [(4, 0.8)])


def test_a_flood_of_rows_is_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(tabular, "_MOST_BEHIND", 1 << 19)
    job = Job(tmp_path).write("m.csv", "step,loss\n" + "".join(f"{n},{n}.5\n" for n in range(100_000))).end()
    assert all(value == step + 0.5 for step, value in job.curves["loss"])
    assert job.metrics == {"loss": 99_999.5}
    assert "grows too fast" in job.notes


def state(*steps):
    history = [{"epoch": step / 20, "loss": 100 / step, "step": step} for step in steps]
    return json.dumps({"best_metric": None, "global_step": steps[-1], "log_history": history, "max_steps": 9}, indent=2)


def test_a_trainers_state_goes_on_across_saves_and_attempts(tmp_path):
    job = Job(tmp_path).print("{'loss': 10.01, 'epoch': 0.5}\n").write("o/checkpoint-10/trainer_state.json", state(10))
    job.look().write("o/checkpoint-20/trainer_state.json", state(10, 20)).end()
    job.start().write("o/checkpoint-50/trainer_state.json", state(10, 20, 25, 50)).look()
    job.write("o/checkpoint-100/trainer_state.json", state(10, 20, 25, 50, 100)[:-50]).end(code=-9)
    assert job.curves["loss"] == [(10, 10), (20, 5), (25, 4), (50, 2)]
    assert read_curves(job.paths[1:])["loss"].steps[0] == 25
    assert "checkpoint-100/trainer_state.json` is half-written" in job.notes


def test_logs_with_the_same_names_are_kept_apart(tmp_path):
    job = Job(tmp_path / "stages").write("pre/log.csv", "step,loss\n1,9\n2,8\n").look()
    job.write("tune/log.csv", "step,loss\n1,3\n2,2\n").look().write("best/log.csv", "step,loss\n1,3\n2,2\n").look()
    job.write("tune/log.csv", "3,1\n", "a").write("val.csv", "step,loss\n3,5\n").end()
    assert job.curves == {"pre/loss": [(1, 9), (2, 8)], "loss": [(1, 3), (2, 2), (3, 1)], "val_loss": [(3, 5)]}
    job = Job(tmp_path / "folds").write("log.csv", "fold,step,acc\n0,1,0.5\n0,2,0.6\n1,1,0.4\n2,1,0.3\n").end()
    assert job.metrics == {"fold=0/acc": 0.6, "fold=1/acc": 0.4, "fold=2/acc": 0.3}
    job = Job(tmp_path / "splits").write("train.csv", "step,loss\n1,4\n").look().write("val.csv", "step,loss\n1,5\n")
    assert job.end().metrics == {"loss": 4, "val_loss": 5}


def test_a_logs_own_splits_are_kept_apart(tmp_path):
    job = Job(tmp_path).write("m.csv", "Epoch,split,acc\n1,Training,0.9\n1,OOD,0.5\n").end()
    assert job.metrics == {"Epoch": 1, "train_acc": 0.9, "ood_acc": 0.5}


def test_guesses_give_way_to_a_log_but_for_what_it_lacks(tmp_path):
    job = Job(tmp_path).print("epoch 1 loss 0.51 val acc 0.7 speed=3.5\n")
    job.write("m.csv", "step,train/loss,Accuracy/val\n1,0.5,0.71\n").look()
    job.print("epoch 2 loss 0.41 val acc 0.8\nTest accuracy: 0.6\n").end()
    assert list(job.metrics.items()) == [
        ("train/loss", 0.5),
        ("Accuracy/val", 0.71),
        ("speed", 3.5),
        ("test_accuracy", 0.6),
    ]
    assert job.curves.keys() == job.metrics.keys()
    assert Goal("val_acc", maximize=True).among(job.metrics).metric == "Accuracy/val"


def test_a_pattern_counts_beside_a_log(tmp_path):
    job = Job(tmp_path, metric_patterns=[r"is (?P<loss>\S+)"]).write("m.csv", CLEAN).print("it is 7\n").end()
    assert job.metrics == {"loss": 7, "epoch": 2, "val_acc": 0.8}


def test_half_written_calls_wait_and_stumps_are_dropped(tmp_path):
    job = Job(tmp_path).call(
        '{"step": 1, "a": 1}\r\n\nnoise\n{"step": 2, "a": 0.{"step": 3, "a": nan, "n": {"b": "2"}}\n'
    )
    found = job.call('{"step": 4, "a": 4').look().curves
    assert (found["a"][0], found["a"][1][0], len(found["a"]), found["n/b"]) == ((1, 1), 3, 2, [(3, 2)])
    assert math.isnan(found["a"][1][1])
    assert job.call("5}").end().curves["a"][2:] == [(4, 45)]


def field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


def event(step, value, at=4e9):
    data = b"\x09" + struct.pack("<d", at) + bytes([0x10, step]) + field(5, field(1, field(1, b"loss") + value))
    return struct.pack("<QI", len(data), 0) + data + bytes(4)


def test_event_files_give_scalars_in_both_encodings(tmp_path):
    simple, tensor = b"\x15" + struct.pack("<f", 0.3), field(8, b"\x08\x01" + field(4, struct.pack("<f", 0.25)))
    whole = event(1, simple, at=1.0) + event(2, simple) + event(3, tensor) + event(4, field(4, b"an image"))
    job = Job(tmp_path).write("validation/events.out.tfevents.1", whole + event(5, simple)[:-6]).end()
    assert job.curves == {"validation/loss": [(2, 0.3), (3, 0.25)]}


def test_a_calls_step_is_its_step_else_its_epoch_else_the_next(tmp_path):
    calls = json_lines({"epoch": 3, "a": 1}, {"a": 2}, {"epoch": 4, "step": 9, "a": 3})
    assert Job(tmp_path).call(calls).end().curves["a"] == [(3, 1), (4, 2), (9, 3)]
