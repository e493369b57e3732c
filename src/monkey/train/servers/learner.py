"""The heart of every server: a model and its optimiser, which gradients move from one state to the next."""

from collections.abc import Sequence
from typing import Any

import torch

from monkey.train import tensors
from monkey.train.settings import Task
from monkey.train.state import Gradient, State


class Learner:
    def __init__(self, task: Task, seed: int) -> None:
        self._model = tensors.new_model(task, seed)
        self._optimizer = task.optimizer(self._model.parameters())
        self._schedule = task.schedule
        self._rates = [group.get("lr") for group in self._optimizer.param_groups]
        self._sums: dict[str, torch.Tensor] = {}  # kept, since fresh memory costs a page fault every 4 KB
        self.step = self.gradients = 0

    def settings(self) -> dict[str, str]:
        """The optimiser's, to be asked before any step."""
        groups = tensors.pack(self._optimizer.state_dict()["param_groups"])
        names = [name for name, value in groups[0].items() if isinstance(value, (int, float, str, tuple))]
        values = {name: ", ".join(str(group.get(name)) for group in groups) for name in names}
        return {"the optimiser": type(self._optimizer).__name__, **values}

    def load(self, state: State) -> None:
        assert state.optimizer is not None
        tensors.load(self._model, state)
        self._optimizer.load_state_dict(tensors.unpack(state.optimizer))
        self.step, self.gradients = state.step, state.gradients

    def state(self, *, whole: bool = True) -> State:
        """It shares the learner's memory, so it must be sent or copied before the next change."""
        optimizer = tensors.pack(self._optimizer.state_dict()) if whole else None
        return tensors.state_of(self._model, self.step, self.gradients, optimizer)

    def apply(self, gradients: Sequence[Gradient], weight: float) -> None:
        """One step along `weight` times the sum. The order of adding is the order given, so the bits repeat."""
        with torch.no_grad():
            for name, parameter in self._model.named_parameters():
                parts = [tensors.view(each.parameters[name]) for each in gradients if name in each.parameters]
                parameter.grad = self._add(name, parameter, parts, weight) if parts else None
            for name, buffer in self._model.named_buffers():
                parts = [tensors.view(each.buffers[name]) for each in gradients]
                agreed = not buffer.is_floating_point() or all(torch.equal(parts[0], each) for each in parts[1:])
                buffer.copy_(parts[0] if agreed else sum(parts) / len(parts))
        if self._schedule:
            for group, rate in zip(self._optimizer.param_groups, self._rates, strict=True):
                group["lr"] = rate * self._schedule(self.step)
        self._optimizer.step()
        self.step += 1
        self.gradients += sum(each.count for each in gradients)

    def _add(self, name: str, parameter: Any, parts: list[Any], weight: float) -> Any:
        if name not in self._sums:
            self._sums[name] = torch.empty_like(parameter)
        total = torch.mul(parts[0], weight, out=self._sums[name])
        for part in parts[1:]:
            total.add_(part, alpha=weight)
        return total
