"""A worker keeps nothing between batches: a gradient is a function of the weights, the seed and the batch's number."""

import time

from monkey.train import tensors
from monkey.train.process import Process
from monkey.train.settings import Plan, Task
from monkey.train.state import Gradient, State
from monkey.train.workers.batches import Batches, fetch, open_dataset


class Worker(Process):
    def __init__(self, task: Task, plan: Plan) -> None:
        super().__init__(plan.threads)
        self._task, self._plan = task, plan
        self._device = "cuda" if plan.gpus else "cpu"

    def ready(self) -> None:
        """Not in the constructor, where Ray would report a mistake in the task as the worker's death."""
        self._model = tensors.new_model(self._task, self._plan.seed).to(self._device).train()
        self._dataset = open_dataset(self._task.data, "data", self._plan.seed)
        self._batches = Batches(len(self._dataset), self._task.batch_size, self._plan.seed)

    def compute(self, state: State, batch: int) -> Gradient:
        began = time.perf_counter()
        tensors.load(self._model, state)
        self._model.zero_grad()
        self._batches.seed_noise(batch)
        inputs, targets = fetch(self._dataset, self._batches.indices(batch), self._device)
        loss = self._task.loss(self._model(inputs), targets)
        loss.backward()
        gradient = tensors.to_arrays((name, each.grad) for name, each in self._model.named_parameters())
        buffers = tensors.to_arrays(self._model.named_buffers())
        return Gradient(gradient, buffers, loss=loss.item(), seconds=time.perf_counter() - began)
