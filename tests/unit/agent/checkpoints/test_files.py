"""What is read from a saved file's content and name."""

import io
import json
import pickle
import struct
import zipfile

import pytest

from monkey.agent.checkpoints import formats, models
from monkey.agent.checkpoints.relocation import relocate


class Storage(str):
    pass


class TorchPickler(pickle.Pickler):
    def persistent_id(self, value):
        return ("storage", float, str(value), "cpu", 100) if isinstance(value, Storage) else None


def torch_file(tensors=("0", "1"), **more):
    """As `torch.save` lays it out, with those of its two tensors."""
    pickled, packed = io.BytesIO(), io.BytesIO()
    TorchPickler(pickled, 2).dump({"weights": [Storage("0"), Storage("1")], **more})
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("last/data.pkl", pickled.getvalue())
        for key in tensors:
            archive.writestr(f"last/data/{key}", b"tensor" * 100)
    return packed.getvalue()


HEADER = json.dumps({"w": {"data_offsets": [0, 400]}}).encode()
ARRAY = b"\x93NUMPY\1\0v\0{'descr': '<f4', 'fortran_order': False, 'shape': (10, 10), }\n"
WHOLE = {
    "last.pt": torch_file(),
    "model.safetensors": struct.pack("<Q", len(HEADER)) + HEADER + bytes(400),
    "weights.npy": ARRAY + bytes(400),
    "state.pkl": pickle.dumps({"w": list(range(1000))}),
    "state.json": json.dumps({"history": [{"loss": 0.25, "note": "two words"}] * 20}, indent=1).encode(),
}


@pytest.mark.parametrize("name", WHOLE)
def test_no_start_of_a_file_passes_for_whole(tmp_path, name):
    path, content = tmp_path / name, WHOLE[name]
    path.write_bytes(content)
    assert formats.is_whole(str(path)) is (None if name == "state.pkl" else True)
    for size in range(100, len(content), 7):
        path.write_bytes(content[:size])
        assert formats.is_whole(str(path)) is (None if name == "state.pkl" and content[size - 1] == ord(".") else False)


@pytest.mark.parametrize("content", [torch_file(["0"]), torch_file().replace(b"tensor", b"TENSOR", 1)])
def test_an_archive_with_a_tensor_missing_or_wrong_is_torn(tmp_path, content):
    (tmp_path / "last.pt").write_bytes(content)
    assert formats.is_whole(str(tmp_path / "last.pt")) is False


@pytest.mark.parametrize("content", [b'{"a": 1}\n{"a": 2}\n', b"{'python': 1, 'repr': 2}", b"3", b"\xef\xbb\xbf{}"])
def test_odd_json_is_not_taken_for_torn(tmp_path, content):
    (tmp_path / "log.json").write_bytes(content)
    assert formats.is_whole(str(tmp_path / "log.json")) is not False


def test_paths_to_an_earlier_folder_are_rewritten(tmp_path):
    state = {
        "best": "/old/project/best.ckpt",
        "scores": {"/old/project/a": 0.9},
        "other": "/old/data",
        "w": bytes(70000),
    }
    (tmp_path / "state.pkl").write_bytes(pickle.dumps(state))
    (tmp_path / "last.ckpt").write_bytes(torch_file(dirpath="/old/project/out"))
    (tmp_path / "state.json").write_text('{"dir": "/old/project/out"}')
    (tmp_path / "weights.bin").write_bytes(b"\0/old/project")
    names = ["state.pkl", "last.ckpt", "state.json", "weights.bin"]
    times = [(tmp_path / name).stat().st_mtime_ns for name in names]
    assert relocate(str(tmp_path), names, ["/old/project"]) == names[:3]
    moved = {**state, "best": f"{tmp_path}/best.ckpt", "scores": {f"{tmp_path}/a": 0.9}}
    assert pickle.loads((tmp_path / "state.pkl").read_bytes()) == moved
    assert json.loads((tmp_path / "state.json").read_text()) == {"dir": f"{tmp_path}/out"}
    with zipfile.ZipFile(tmp_path / "last.ckpt") as archive:
        assert archive.namelist().count("last/data.pkl") == 1
        assert f"{tmp_path}/out".encode() in archive.read("last/data.pkl")
    assert formats.is_whole(str(tmp_path / "last.ckpt"))
    assert [(tmp_path / name).stat().st_mtime_ns for name in names] == times


@pytest.mark.parametrize(
    ("oldest_first", "pattern", "expected"),
    [
        ("out/epoch_9.pt out/epoch_10.pt out/optimizer.pt out/best.pt train.log", None, "out/epoch_10.pt"),
        (
            "out/checkpoint-9/config.json out/checkpoint-10/optimizer.pt out/model.safetensors",
            None,
            "out/checkpoint-10",
        ),
        ("ckpt/last.ckpt ckpt/epoch=3-step=40.ckpt", None, "ckpt/last.ckpt"),
        ("shards/__0_0.distcp shards/.metadata", None, "shards"),
        ("runs/lr0.1_epochs10/last.pt val_preds.pt", None, "runs/lr0.1_epochs10/last.pt"),
        ("data/processed/train.pt", None, None),
        ("runs/3/last.pt", None, "runs/3/last.pt"),
        ("data/train.bin cache.pkl results.npz out/.gitkeep", None, None),
        ("a/1.sav a/2.sav last.pt", "*.sav", "a/2.sav"),
        ("runs/a/x runs/b/x", "runs/*", "runs/b"),
    ],
)
def test_the_newest_saved_model(oldest_first, pattern, expected):
    assert models.newest({path: time for time, path in enumerate(oldest_first.split())}, pattern) == expected


def test_the_models_path_stays_one_word():
    words, path = ["--from", "{checkpoint}"], "/a b/$(x)"
    assert models.resumed_command(["a", "b"], words, path) == ["a", "b", "--from", path]
    assert models.resumed_command(["train {resume} | tee"], words, path) == ["train --from '/a b/$(x)' | tee"]
    assert models.resumed_command(["train", "{resume}", "x"], words, None) == ["train", "x"]
    assert models.resumed_command(["train"], ["ckpt={checkpoint}"], "/epoch=1") == ["train", "ckpt='/epoch=1'"]
