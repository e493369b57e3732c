"""Passes on what a script gives `wandb.log` and `wandb.config`, in any of W&B's modes."""

import contextlib
import functools
import os
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from . import monkey_in_job, monkey_wandb_id
else:
    import monkey_in_job
    import monkey_wandb_id

_thread = threading.local()  # `wandb.log` may call the run's own `log`, and one call counts once


def _followed_by(function: "Callable[..., Any]", then: "Callable[..., None]") -> "Callable[..., Any]":
    """`then` gets the result and the arguments. Nothing that goes wrong in it reaches the script."""

    @functools.wraps(function)
    def both(*args: "Any", **kwargs: "Any") -> "Any":
        result = function(*args, **kwargs)
        with contextlib.suppress(Exception):
            then(result, *args, **kwargs)
        return result

    return both


def listen(wandb: "Any") -> None:
    def on_init(run: "Any", *_: object, **__: object) -> None:
        if os.environ.get("RANK", os.environ.get("LOCAL_RANK", "0")) in ("0", "-1"):
            _listen_to_run(wandb, run or wandb)

    if os.environ.get("MONKEY_GIT_COMMIT"):  # W&B would ask git, which an image may lack
        os.environ.setdefault("WANDB_GIT_COMMIT", os.environ["MONKEY_GIT_COMMIT"])
    wandb.init = _followed_by(monkey_wandb_id.continuing(wandb.init), on_init)


def _listen_to_run(wandb: "Any", run: "Any") -> None:
    name = str(getattr(run, "id", ""))
    _writer()({"run": name, "part": monkey_wandb_id.part_of_the_work()})
    for owner in (run, wandb):
        if not hasattr(owner.log, "is_heard"):
            owner.log = _heard(owner.log, name)
    kind = type(run.config)
    _pass_on_config(None, run.config)
    if kind.__module__ != "builtins" and "_is_heard" not in vars(kind):
        kind._is_heard = True
        for method in {"update", "setdefaults", "__setitem__", "__setattr__"}.intersection(vars(kind)):
            setattr(kind, method, _followed_by(getattr(kind, method), _pass_on_config))


def _heard(log: "Callable[..., Any]", run: str) -> "Callable[..., Any]":
    def pass_on(data: "Any" = None, step: object = None, *_: object, **__: object) -> None:
        _writer()({"run": run, "log": {**data, **({} if step is None else {"global_step": step})}})

    @functools.wraps(log)
    def heard(*args: "Any", **kwargs: "Any") -> "Any":
        if getattr(_thread, "is_logging", False):
            return log(*args, **kwargs)
        with contextlib.suppress(Exception):
            pass_on(*args, **kwargs)
        _thread.is_logging = True
        try:
            return log(*args, **kwargs)
        finally:
            _thread.is_logging = False

    heard.is_heard = True  # type: ignore[attr-defined]
    return heard


def _pass_on_config(_: object, config: "Any", *__: object, **___: object) -> None:
    values = {name: config[name] for name in config.keys() if not name.startswith("_")}  # noqa: SIM118
    if values:
        _writer()({"config": monkey_in_job.plain(values)})


@functools.lru_cache(None)
def _writer() -> "Callable[[dict[str, Any]], None]":
    control = os.environ.get("MONKEY_CONTROL")
    return monkey_in_job.open_log(control and f"{control}/wandb.jsonl", _number)


def _number(value: "Any") -> object:
    """None for an image, a table or a histogram."""
    with contextlib.suppress(Exception):
        return float(value.item() if hasattr(value, "item") else value)
    return None
