"""IMAGENET: a ResNet on a folder of images, with a subfolder for each class."""

import random
from functools import partial
from pathlib import Path
from typing import Any

import numpy
import torch
from PIL import Image, ImageOps

from monkey import UsageError
from monkey.train.models.resnet import resnet18
from monkey.train.settings import Task

_SIDE = 224
_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's channels
_LAYOUT = "It must hold CLASS/IMAGE, or train/CLASS/IMAGE and val/CLASS/IMAGE."
_HELD_OUT = 10  # one image in so many of each class, when there is no folder to test on

Examples = list[tuple[str, int]]


class Images:
    def __init__(self, root: Path, examples: Examples, *, augment: bool) -> None:
        self._root, self._examples, self._augment = root, examples, augment

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        name, label = self._examples[index]
        try:
            with Image.open(self._root / name) as file:
                image = ImageOps.exif_transpose(file).convert("RGB")
        except (OSError, Image.DecompressionBombError) as error:
            raise UsageError(f"Cannot read the image {self._root / name}: {error}. Mend it or remove it.") from None
        share, across, down = 0.875, 0.5, 0.5
        if self._augment:
            share, across, down = random.uniform(0.5, 1), random.random(), random.random()
            image = ImageOps.mirror(image) if random.random() < 0.5 else image
        side = min(image.size) * share
        left, top = (image.width - side) * across, (image.height - side) * down
        image = image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
        pixels = (numpy.asarray(image) / 255 - _MEAN) / _DEVIATION
        return torch.from_numpy(pixels).float().permute(2, 0, 1), label


def imagenet_task(data: str | None) -> Task:
    if data is None:
        raise UsageError(f"IMAGENET needs a folder of images in --data. {_LAYOUT}")
    root = Path(data)  # left relative if it is: each member of a job has its data at a path of its own
    if not root.is_dir():
        raise UsageError(f"There is no folder {root}. {_LAYOUT}")
    classes = _classes(root / "train" if (root / "train").is_dir() and _classes(root / "train") else root)
    if len(classes) < 2:
        raise UsageError(f"{root} has images of {len(classes)} classes, and two are the least. {_LAYOUT}")
    train, test = _split(root, classes)
    return Task(
        partial(resnet18, len(classes)),
        Images(root, train, augment=True),
        torch.nn.functional.cross_entropy,
        partial(torch.optim.SGD, lr=0.01, momentum=0.9, weight_decay=1e-4),
        test_data=Images(root, test, augment=False) if test else None,
        batch_size=32,
    )


def _split(root: Path, classes: dict[Path, list[Path]]) -> tuple[Examples, Examples]:
    labels = {folder.name: label for label, folder in enumerate(classes)}
    is_split = next(iter(classes)).parent != root
    tests = _classes(root / "val") if is_split and (root / "val").is_dir() else {}
    if unknown := [folder for folder in tests if folder.name not in labels]:
        raise UsageError(f"{unknown[0]} is a class that {root / 'train'} lacks. Add it there, or remove it.")
    if not tests:
        tests = {folder: images[1::_HELD_OUT] for folder, images in classes.items()}
        classes = {folder: sorted(set(images) - set(tests[folder])) for folder, images in classes.items()}
    train, test = (
        [(str(image.relative_to(root)), labels[folder.name]) for folder, images in part.items() for image in images]
        for part in (classes, tests)
    )
    return train, test


def _classes(parent: Path) -> dict[Path, list[Path]]:
    """Each subfolder that has images, with them. Hidden files, such as those that macOS leaves, are none."""
    found = {
        folder: sorted(each for each in folder.iterdir() if each.suffix.lower() in _SUFFIXES and each.name[0] != ".")
        for folder in sorted(parent.iterdir())
        if folder.is_dir() and folder.name[0] != "."
    }
    return {folder: images for folder, images in found.items() if images}
