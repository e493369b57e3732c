"""The tasks that `--model` names, and their data."""

import gzip
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from monkey import UsageError
from monkey.train.models import load_task

pytestmark = [pytest.mark.xdist_group("train"), pytest.mark.usefixtures("tiny")]

FASHION = Path("/usr/share/datasets/fashion-mnist")


def with_images(root, *names):
    from PIL import Image

    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.effect_noise((40 + number, 30), 50).convert("L" if number % 2 else "RGB").save(root / name)
    return str(root)


def test_debug_is_the_small_cnn_on_all_of_fashion_mnist():
    task = load_task("DEBUG", None)
    data, model = task.data(), task.model()
    assert (len(data), len(task.test_data())) == (60_000, 10_000)
    assert data.tensors[1].bincount().tolist() == [6000] * 10
    assert [len(each) for each in model.parameters()][::2] == [16, 32, 512, 10]
    assert model(data[:3][0]).shape == (3, 10)


def test_fashion_mnist_may_be_unpacked_and_is_named_when_missing_or_cut_short(tmp_path):
    with pytest.raises(UsageError, match="apt install dataset-fashion-mnist"):
        load_task("DEBUG", str(tmp_path))
    for path in FASHION.glob("t10k-*.gz"):
        shutil.copy(path, tmp_path)
        (tmp_path / path.stem.replace("t10k", "train")).write_bytes(gzip.decompress(path.read_bytes()))
    assert len(load_task("DEBUG", str(tmp_path)).data()) == 10_000
    cut = tmp_path / "t10k-images-idx3-ubyte.gz"
    cut.write_bytes(cut.read_bytes()[:1000])
    with pytest.raises(UsageError, match=f"Cannot read {cut}"):
        load_task("DEBUG", str(tmp_path))


def test_imagenet_is_a_resnet_18_and_its_augmentation_follows_the_seed(tiny, tmp_path):
    from monkey.train.tensors import set_seed

    names = ["train/cat/1.JPEG", "train/cat/2.png", "train/dog/1.jpg", "val/dog/1.png"]
    (tmp_path / "train/cat").mkdir(parents=True)
    (tmp_path / "train/cat/._1.JPEG").touch()
    task = load_task("IMAGENET", with_images(tmp_path, *names))
    assert ([label for _, label in task.data], [label for _, label in task.test_data]) == ([0, 0, 1], [1])
    draws = [(set_seed(seed), task.data[1][0])[1] for seed in (1, 1, 2)]
    assert [tiny.torch.equal(draws[0], each) for each in draws] == [True, True, False]
    model = task.model().eval()
    assert sum(each.numel() for each in model.parameters()) == 11_689_512 - 998 * 513
    assert model(draws[0][None]).shape == (1, 2)


def test_without_a_val_folder_a_tenth_is_held_out(tmp_path):
    names = [f"{kind}/{number:02}.png" for kind in ("a", "b") for number in range(20)]
    task = load_task("IMAGENET", with_images(tmp_path, *names))
    assert (len(task.data), len(task.test_data)) == (36, 4)
    assert not set(task.data._examples) & set(task.test_data._examples)


def test_a_folder_that_will_not_do_is_explained(tmp_path):
    for data, message in [(None, "needs a folder"), (tmp_path / "absent", "no folder"), (tmp_path, "0 classes")]:
        with pytest.raises(UsageError, match=message):
            load_task("IMAGENET", data and str(data))
    with_images(tmp_path, "train/a/1.png", "train/b/1.png")
    (tmp_path / "train/a/1.png").write_text("not found")
    with pytest.raises(UsageError, match=r"Cannot read the image .*a/1\.png"):
        load_task("IMAGENET", str(tmp_path)).data[0]
    with pytest.raises(UsageError, match="val/c is a class"):
        load_task("IMAGENET", with_images(tmp_path, "val/c/1.png"))


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ("debug", None, "DEBUG, IMAGENET or module:factory"),
        ("absent:task", None, "Cannot import absent"),
        ("my_factories:absent", None, "has no function"),
        ("my_factories:echo", None, "missing a required argument"),
        ("my_factories:echo", "folder", "returned a str"),
    ],
)
def test_a_factory_that_will_not_do_is_explained(tmp_path, monkeypatch, model, data, message):
    (tmp_path / "my_factories.py").write_text("def echo(data): return data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    with pytest.raises(UsageError, match=message):
        load_task(model, data)


def test_a_stream_is_refused_as_data(run, tiny):
    with pytest.raises(UsageError, match="`__len__` and `__getitem__`"):
        run("SYNC_CONTROL", replace(tiny.task(), data=tiny.torch.utils.data.DataLoader(tiny.Noisy())))


def test_a_model_whose_layers_have_no_size_yet_is_refused(run, tiny):
    with pytest.raises(UsageError, match="lazy layers"):
        run("SYNC_CONTROL", replace(tiny.task(), model=lambda: tiny.nn.LazyLinear(2)))
