"""Numbered batches. A batch depends on the seed and its number alone, so any worker can make it, or make it again."""

from collections.abc import Sequence
from typing import Any

import numpy
import torch
from torch.utils.data import IterableDataset, TensorDataset, default_collate

from monkey import UsageError
from monkey.train import tensors

_ORDER, _NOISE = range(2)


def open_dataset(given: Any, name: str, seed: int) -> Any:
    with tensors.seeded(seed):
        dataset = given() if isinstance(given, type) or (callable(given) and not hasattr(given, "__len__")) else given
    if isinstance(dataset, IterableDataset) or not (hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")):
        raise UsageError(
            f"The task's `{name}` must be a dataset with `__len__` and `__getitem__`, not a {type(dataset).__name__}: "
            "a batch is made again when its worker dies."
        )
    if not len(dataset):
        raise UsageError(f"The task's `{name}` is empty.")
    return dataset


def fetch(dataset: Any, indices: Sequence[int], device: str = "cpu") -> tuple[Any, Any]:
    if type(dataset) is TensorDataset:
        batch = dataset[torch.tensor(indices)]
    elif hasattr(dataset, "__getitems__"):
        batch = default_collate(dataset.__getitems__(indices))
    else:
        batch = default_collate([dataset[index] for index in indices])
    if not isinstance(batch, (list, tuple)) or len(batch) != 2:
        raise UsageError("Each example of a dataset must be a pair: (input, target).")
    inputs, targets = tensors.convert(batch, torch.Tensor, lambda tensor: tensor.to(device))
    return inputs, targets


class Batches:
    def __init__(self, examples: int, size: int, seed: int) -> None:
        self._examples, self._size, self._seed = examples, min(size, examples), seed
        self._epoch, self._order = -1, numpy.arange(0)

    def indices(self, number: int) -> list[int]:
        """Each epoch is a new shuffle, less the examples that would not fill a batch."""
        epoch, place = divmod(number, self._examples // self._size)
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = numpy.random.default_rng([self._seed, _ORDER, epoch]).permutation(self._examples)
        return self._order[place * self._size : (place + 1) * self._size].tolist()

    def seed_noise(self, number: int) -> None:
        """For dropout and augmentation."""
        seed = int(numpy.random.SeedSequence([self._seed, _NOISE, number]).generate_state(1)[0])
        tensors.set_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(seed)
