"""Between a model's tensors and the arrays that travel."""

import contextlib
import copy
import random
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy
import torch

from monkey import UsageError
from monkey.train.settings import Task
from monkey.train.state import Arrays, State

# Ray's arrays are read-only, and are only read.
warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)


def set_seed(seed: int) -> None:
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """So that a factory makes the same thing in every process. The caller's generators are left as they were."""
    pythons, numpys, torchs = random.getstate(), numpy.random.get_state(), torch.get_rng_state()
    set_seed(seed)
    try:
        yield
    finally:
        random.setstate(pythons)
        numpy.random.set_state(numpys)
        torch.set_rng_state(torchs)


def new_model(task: Task, seed: int) -> Any:
    with seeded(seed):
        model = copy.deepcopy(task.model) if isinstance(task.model, torch.nn.Module) else task.model()
    if not isinstance(model, torch.nn.Module):
        raise UsageError(f"The task's `model` must make a torch.nn.Module, and made a {type(model).__name__}.")
    if any(map(torch.nn.parameter.is_lazy, model.parameters())):
        raise UsageError("The task's `model` has lazy layers with no size yet. Pass one batch through it first.")
    return model.cpu()


def to_array(tensor: Any) -> Any:
    """Shares the tensor's memory where it can."""
    tensor = tensor.detach().to_dense().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def to_arrays(named: Iterable[tuple[str, Any]]) -> Arrays:
    return {name: to_array(tensor) for name, tensor in named if tensor is not None}


def view(array: Any) -> Any:
    """To read, never to write."""
    return torch.from_numpy(array)


def state_of(model: Any, step: int, gradients: int, optimizer: dict[str, Any] | None = None) -> State:
    return State(step, gradients, to_arrays(model.named_parameters()), to_arrays(model.named_buffers()), optimizer)


def load(model: Any, state: State) -> None:
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.copy_(view(state.parameters[name]))
        for name, buffer in model.named_buffers():
            buffer.copy_(view(state.buffers[name]))


def pack(nest: Any) -> Any:
    plain = convert(nest, numpy.generic, lambda number: number.item())  # which torch.load would refuse
    return convert(plain, torch.Tensor, to_array)


def unpack(nest: Any) -> Any:
    return convert(nest, numpy.ndarray, lambda array: view(array).clone())


def convert(nest: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    if isinstance(nest, kind):
        return change(nest)
    if isinstance(nest, dict):
        return {key: convert(each, kind, change) for key, each in nest.items()}
    if type(nest) in (list, tuple):
        return type(nest)(convert(each, kind, change) for each in nest)
    return nest
