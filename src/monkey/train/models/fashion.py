"""DEBUG: a small CNN on Fashion-MNIST."""

import gzip
import math
import struct
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy
import torch
from torch import nn
from torch.utils.data import TensorDataset

from monkey import UsageError
from monkey.train.settings import Task

_DEBIAN = "/usr/share/datasets/fashion-mnist"
_ADVICE = "Run `sudo apt install dataset-fashion-mnist`, or name a folder with its four files in --data."
_MEAN, _DEVIATION = 72.9, 90.0  # of the training set's pixels


class SmallCnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(1, 16, 3, padding=1)
        self.second = nn.Conv2d(16, 32, 3, padding=1)
        self.hidden = nn.Linear(32 * 7 * 7, 512)
        self.classes = nn.Linear(512, 10)

    def forward(self, pixels: Any) -> Any:
        # Channels last: on a CPU, pooling is several times faster so.
        features = ((pixels - _MEAN) / _DEVIATION).unsqueeze(3).permute(0, 3, 1, 2)
        for convolution in (self.first, self.second):
            features = nn.functional.max_pool2d(convolution(features), 2).relu()
        return self.classes(self.hidden(features.flatten(1)).relu())


def fashion_task(data: str | None) -> Task:
    folder = Path(data or _DEBIAN)
    # The data goes with the task, so only the driver's machine needs the files.
    train, test = _read(folder, "train"), _read(folder, "t10k")
    return Task(
        SmallCnn,
        partial(_dataset, *train),
        nn.functional.cross_entropy,
        partial(torch.optim.SGD, lr=0.01),
        test_data=partial(_dataset, *test),
        batch_size=32,
        reduction="sum",  # so that a batch is worth the same under every strategy that is compared
    )


def _dataset(images: Any, labels: Any) -> Any:
    return TensorDataset(torch.tensor(images), torch.tensor(labels).long())


def _read(folder: Path, part: str) -> tuple[Any, Any]:
    images, labels = _read_idx(folder / f"{part}-images-idx3-ubyte"), _read_idx(folder / f"{part}-labels-idx1-ubyte")
    if labels.ndim != 1 or images.shape != (len(labels), 28, 28) or labels.max(initial=0) > 9:
        raise UsageError(f"{folder} must hold images of 28 by 28, each with a label from 0 to 9. {_ADVICE}")
    return images, labels


def _read_idx(plain: Path) -> Any:
    path = plain if plain.exists() else plain.with_suffix(".gz")
    if not path.exists():
        raise UsageError(f"Fashion-MNIST is not in {path.parent}, which has no {path.name}. {_ADVICE}")
    try:
        content = path.read_bytes() if path == plain else gzip.decompress(path.read_bytes())
        shape = struct.unpack_from(f">{content[3]}I", content, 4)
        return numpy.frombuffer(content, numpy.uint8, math.prod(shape), 4 + 4 * len(shape)).reshape(shape)
    except (OSError, EOFError, zlib.error, struct.error, IndexError, ValueError, OverflowError) as error:
        raise UsageError(f"Cannot read {path}: {error}. {_ADVICE}") from None
