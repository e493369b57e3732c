"""Gives each `wandb.init()` of a job an id that the same call gets again in a later attempt.

A resumed script may skip the runs that it has finished, so counting calls would not do. A call is known by where it is
made, by the turn of each loop around it, and by the names that it gives. When in doubt it starts a new run.
"""

import contextlib
import dis
import functools
import hashlib
import inspect
import itertools
import linecache
import os
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Callable, Iterator

_CHOSEN = ("WANDB_RUN_ID", "WANDB_SWEEP_ID", "WANDB_LAUNCH", "WANDB_FORK_FROM", "WANDB_RESUME_FROM")
_PART = re.compile(r"(?:^|_)(fold|trial|stage|phase|split|task)(_?(id|idx|index|name))?$", re.IGNORECASE)
_PROGRESS = re.compile(r"resum|restor|ckpt|checkpoint|load|init.from|continu|start|step|epoch|iter|batch_i", re.I)
_TIME = re.compile(r"\d[\d_:.T -]{4,}\d")


def continuing(init: "Callable[..., Any]") -> "Callable[..., Any]":
    @functools.wraps(init)
    def with_id(*args: "Any", **given: "Any") -> "Any":
        added: dict[str, str] = {}
        with contextlib.suppress(Exception):
            inspect.signature(init).bind_partial(id="", resume="")  # a project may have its own stand-in for W&B
            added = {} if args or _is_chosen(given) else _options(given, sys._getframe(1))
        if not added or os.environ["MONKEY_ATTEMPT"] == "1":
            return init(*args, **{**given, **added})
        try:
            run = init(**{**given, **added})
        except Exception as error:  # W&B refuses the id of a run that was deleted
            print(f"monkey: W&B could not continue its run {added['id']} ({error}); trying a new one", file=sys.stderr)
            return init(**given)
        with contextlib.suppress(Exception):
            _allow_changes(run.config)
        return run

    return with_id


def _is_chosen(given: "dict[str, Any]") -> bool:
    """Whether the script, or a sweep of W&B's, says which run this is."""
    settings = given.get("settings") or {}
    settings = settings if isinstance(settings, dict) else vars(settings)
    named = any(each.get(key) for each in (given, settings) for key in ("id", "run_id", "fork_from", "resume_from"))
    resume = given.get("resume") or settings.get("resume") or os.environ.get("WANDB_RESUME")
    return named or resume not in (None, True, "allow", "auto") or any(map(os.environ.get, _CHOSEN))


def _options(given: "dict[str, Any]", caller: "FrameType") -> "dict[str, str]":
    env = os.environ
    has_state = bool(env["MONKEY_PERSIST"])  # with none, each attempt starts over
    names = [given.get(key) or env.get(f"WANDB_{key.upper()}") for key in ("project", "name", "group", "job_type")]
    process = [env.get("RANK"), env.get("LOCAL_RANK"), has_state or env["MONKEY_ATTEMPT"], _arguments()]
    call = _TIME.sub("", repr([names, _parts(given.get("config")), process]))
    key = _digest(env["MONKEY_JOB_ID"], call, list(_place(caller)))
    for count in itertools.count():  # of calls that are alike, in all the job's processes
        with contextlib.suppress(FileExistsError):
            os.close(os.open(f"{env['MONKEY_CONTROL']}/wandb-{key}-{count}", os.O_CREAT | os.O_EXCL, 0o600))
            break
    is_later = env["MONKEY_ATTEMPT"] != "1" and has_state and not (given.get("resume") or env.get("WANDB_RESUME"))
    return {"id": _digest(key, count), **({"resume": "allow"} if is_later else {})}


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:12]


def _arguments() -> "list[str]":
    """They tell apart the programs that a shell script starts, less those that only say where to resume."""
    if os.getpid() == os.getsid(0):  # it is the job's one command
        return []
    added = tuple(filter(None, os.environ.get("MONKEY_RESUME_WITH", "").split("\n")))
    options = re.split(r" (?=-)| (?=\S+=)", " ".join(sys.argv).replace(os.environ["MONKEY_PROJECT"], ""))
    return [each for each in options if not each.startswith(added) and not _PROGRESS.search(re.split("[ =]", each)[0])]


def _parts(config: "Any") -> "list[tuple[str, object]]":
    """The settings that say which part of the work this is. A pool's workers have little else that differs."""
    values = dict(config) if hasattr(config, "keys") else getattr(config, "__dict__", {})
    processes = sys.modules.get("multiprocessing")
    is_worker = processes and processes.current_process().name != "MainProcess" and "LOCAL_RANK" not in os.environ
    plain = {str(name): value for name, value in values.items() if _is_plain(value)}
    return [(n, plain[n]) for n in sorted(plain) if _PART.search(n) or (is_worker and not _PROGRESS.search(n))]


def _place(caller: "FrameType") -> "Iterator[object]":
    """It uses no line numbers, so that it outlasts most edits."""
    frame: FrameType | None = caller
    while frame and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        frame = frame.f_back
    if frame:
        yield sum(".init(" in line for line in linecache.getlines(frame.f_code.co_filename)[: frame.f_lineno])
    while frame:
        if "-packages/" not in frame.f_code.co_filename and "/lib/python3" not in frame.f_code.co_filename:
            yield frame.f_code.co_name
        yield from _turns(frame)
        frame = frame.f_back


def _turns(frame: "FrameType") -> "list[object]":
    known = {**frame.f_globals, **frame.f_locals}
    return list(filter(_is_plain, [known.get(name) for name in _loop_variables(frame) if not _PROGRESS.search(name)]))


def part_of_the_work() -> str:
    """The turn of each loop that the caller is in, such as its fold. It is the same in every attempt and every job."""
    frame: FrameType | None = sys._getframe(1)
    turns: list[object] = []
    while frame:
        turns[:0] = _turns(frame)
        frame = frame.f_back
    return "-".join(re.findall(r"[\w.]+", str(turns)))[:40]


def _loop_variables(frame: "FrameType") -> "Iterator[str]":
    """Of the `for` loops that it is in."""
    is_target = False
    for each in dis.get_instructions(frame.f_code):
        if each.opname == "FOR_ITER":
            is_target = each.offset < frame.f_lasti < each.argval
        elif is_target and each.opname.startswith("STORE_"):
            names = each.argval if isinstance(each.argval, tuple) else (each.argval,)
            yield from names[:1] if "LOAD" in each.opname else names
            is_target = "LOAD" not in each.opname
        elif each.opname not in ("UNPACK_SEQUENCE", "EXTENDED_ARG"):
            is_target = False


def _is_plain(value: object) -> bool:
    if isinstance(value, (tuple, list, dict)):
        return len(value) < 100 and all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, (str, int, float)) or (type(value).__module__ == "numpy" and not getattr(value, "ndim", 1))


def _allow_changes(config: "Any") -> None:
    """A continued run has its earlier settings, and W&B would raise on one such as the first epoch that differs now."""
    sanitize = config._sanitize
    vars(config)["_sanitize"] = lambda key, value, *_, **__: sanitize(key, value, allow_val_change=True)
