"""Accuracy and loss on the test data."""

from dataclasses import dataclass
from typing import Any

import numpy
import torch

from monkey.train import tensors
from monkey.train.settings import Task
from monkey.train.state import State
from monkey.train.workers.batches import fetch, open_dataset

_GLANCE = 1000  # examples


@dataclass(frozen=True)
class Score:
    accuracy: float | None = None
    """Only for a classifier: one whose targets are the indices of its outputs' second dimension."""
    loss: float | None = None


class Evaluator:
    def __init__(self, task: Task, seed: int) -> None:
        self._task = task
        self.model = tensors.new_model(task, seed).eval()
        self._dataset: Any = () if task.test_data is None else open_dataset(task.test_data, "test_data", seed)
        self._some = sorted(numpy.random.default_rng(0).permutation(len(self._dataset))[:_GLANCE].tolist())

    def glance(self, state: State) -> Score:
        """On the same few examples in every run."""
        return self._score(state, self._some)

    def examine(self, state: State) -> Score:
        return self._score(state, list(range(len(self._dataset))))

    def _score(self, state: State, indices: list[int]) -> Score:
        tensors.load(self.model, state)
        size = 2 * self._task.batch_size  # without a backward pass it fits where training does
        loss, right, labels = 0.0, 0, 0
        with torch.no_grad():
            for start in range(0, len(indices), size):
                batch = indices[start : start + size]
                inputs, targets = fetch(self._dataset, batch)
                outputs = self.model(inputs)
                loss += float(self._task.loss(outputs, targets)) * len(batch)
                if _classifies(outputs, targets):
                    right += int((outputs.argmax(1) == targets).sum())
                    labels += int((targets >= 0).sum())
        return Score(right / labels if labels else None, loss / len(indices) if indices else None)


def _classifies(outputs: Any, targets: Any) -> bool:
    if not (torch.is_tensor(outputs) and torch.is_tensor(targets)) or targets.is_floating_point():
        return False
    return outputs.dim() > 1 and targets.shape == outputs.shape[:1] + outputs.shape[2:]
