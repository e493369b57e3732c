"""The part of `import monkey` that works inside a job with nothing installed. Outside a job it does nothing."""

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Mapping

__all__ = ["checkpoint", "init", "log"]

_write: "Callable[[dict[str, Any]], None] | None" = None
_trial: "tuple[object, str | None]" = (None, None)  # Hydra's configuration, and the number in it
_warned: "set[str]" = set()


def __getattr__(name: str) -> object:
    """The errors that `monkey.train` raises, which are shipped beside it."""
    if name not in ("MonkeyError", "UsageError"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("monkey.common.errors"), name)


def init(params: object = None, **more: object) -> None:
    """Record the run's parameters: a mapping, an argparse namespace, a dataclass or keywords."""
    if os.environ.get("MONKEY_METRICS"):
        given: Any = params or {}
        _append({"_params": plain({**(given if hasattr(given, "keys") else vars(given)), **more})})


def log(metrics: "Mapping[str, object] | None" = None, step: object = None, **more: object) -> None:
    """Record numbers, such as `log(step=3, loss=0.2)` or `log({"val/loss": 0.3})`. Tensors of one value will do."""
    if metrics:
        more.update(metrics)
    if step is not None:
        more["step"] = step
    _append(more)


def _append(record: "dict[str, Any]") -> None:
    global _write
    try:
        _write = _write or open_log(os.environ.get("MONKEY_METRICS"), _scalar)
        _write(record)
    except (OSError, TypeError, ValueError) as error:  # a metric is never worth a run
        _warn(f"a metric was not recorded: {error}")


def open_log(path: "str | None", as_number: "Callable[[Any], object]") -> "Callable[[dict[str, Any]], None]":
    if not path:
        return lambda record: None
    import json

    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    encode = json.JSONEncoder(default=as_number, check_circular=False, separators=(",", ":")).encode

    def write(record: "dict[str, Any]") -> None:
        if "hydra.core.hydra_config" in sys.modules and (trial := _hydras_trial()) is not None:
            record["_trial"] = trial
        os.write(descriptor, (encode(record) + "\n").encode())  # one write, so that processes do not interleave

    return write


def _hydras_trial() -> "str | None":
    """Which run of a `--multirun` this is."""
    global _trial
    try:
        config = sys.modules["hydra.core.hydra_config"].HydraConfig.instance().cfg
        if config is not _trial[0]:  # OmegaConf is too slow to ask at every call
            _trial = (config, None)
            _trial = (config, str(config.hydra.job.num))
    except Exception:  # a single run has no number
        pass
    return _trial[1]


def _scalar(value: "Any") -> object:
    try:
        return value.item() if hasattr(value, "item") else float(value)
    except Exception:  # each library has its own for "more than one value"
        _warn(f"monkey.log takes single numbers, and left out a {type(value).__name__}")
        return None


def plain(value: "Any") -> object:
    if hasattr(value, "keys"):
        return {str(key): plain(value[key]) for key in value}
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, (list, tuple)):
        return [plain(each) for each in value]
    return value if value is None or isinstance(value, (bool, int, float, str)) else str(value)


def _warn(text: str) -> None:
    if text not in _warned:
        _warned.add(text)
        print(f"monkey: {text}", file=sys.stderr)


def checkpoint() -> bool:
    """Say that the job's files are consistent now, and wait until they are committed.

    Returns whether they were. From the first call on, Monkey takes no checkpoints of this attempt unasked.
    """
    control = os.environ.get("MONKEY_CONTROL")
    if not control or not os.environ.get("MONKEY_PERSIST") or not os.path.isdir(control):
        return False
    request = os.path.join(control, os.urandom(8).hex() + ".checkpoint")
    try:
        open(request, "wb").close()
    except OSError as error:
        print(f"monkey: could not ask for a checkpoint: {error}", file=sys.stderr)
        return False
    name, began = os.path.basename(request), time.monotonic()
    while os.path.exists(request) and name in os.listdir(control):  # On another node, `exists` may be out of date.
        time.sleep(min(0.5, 0.005 + (time.monotonic() - began) / 20))
    return not os.path.exists(request + ".failed")
