"""`monkey train --model` finds its task here. A model or data that can't be loaded raises UsageError."""

import inspect
import os
import sys
from importlib import import_module

from monkey import UsageError
from monkey.train.extras import require
from monkey.train.settings import Task


def load_task(model: str, data: str | None) -> Task:
    if model == "DEBUG":
        from monkey.train.models.fashion import fashion_task

        return fashion_task(data)
    if model == "IMAGENET":
        require("PIL")
        from monkey.train.models.imagenet import imagenet_task

        return imagenet_task(data)
    module, _, name = model.partition(":")
    if not name.isidentifier() or not all(part.isidentifier() for part in module.split(".")):
        raise UsageError(f"--model must be DEBUG, IMAGENET or module:factory, not {model!r}.")
    sys.path.insert(0, os.getcwd())
    try:
        factory = getattr(import_module(module), name, None)
    except ModuleNotFoundError as error:
        raise UsageError(f"Cannot import {module}: {error}. Run this in its folder, or install it.") from None
    if not callable(factory):
        raise UsageError(f"{module} has no function `{name}`.")
    arguments = [] if data is None else [data]
    try:
        inspect.signature(factory).bind(*arguments)
    except TypeError as error:
        rule = "It is called with the value of --data if that is given, and otherwise with nothing."
        raise UsageError(f"Cannot call {model}: {error}. {rule}") from None
    task = factory(*arguments)
    if not isinstance(task, Task):
        raise UsageError(f"{model} must return a monkey.train.Task, and returned a {type(task).__name__}.")
    return task
