"""Keeps a job's Python on the GPUs that the job was given, whatever a script sets CUDA_VISIBLE_DEVICES to."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import AnyStr, Callable

VISIBLE = "CUDA_VISIBLE_DEVICES"
_JAX_FRACTION = "XLA_CLIENT_MEM_FRACTION"


def mapped(value: str, given: "dict[str, str]") -> str:
    """The job's GPUs that stand for those in `value`. `given` has the UUID of each by its index.

    The job's own indices stand for themselves, since launchers hand those on to their workers. The other numbers from
    0 take the GPUs that are left, in order, so that workers that are given 0, 1, ... never share one.
    """
    numbers = [str(number) for number in range(len(given))]
    spare = iter(index for index in given if index not in numbers)
    by_number = [number if number in given else next(spare) for number in numbers]
    chosen: list[str] = []
    words = [word.strip() for word in value.split(",")]
    for word in words:
        if word.startswith("GPU-"):
            index = next((index for index, uuid in given.items() if uuid.startswith(word)), "")
        elif word.isdecimal():
            index = word if word in given or not given else by_number[int(word) % len(given)]
        else:
            return value if word == words[0] else ",".join(chosen)  # CUDA too stops at such a word as -1.
        chosen += [each for each in (index, *given) if each in given and each not in chosen][:1]
    return ",".join(chosen)


def given_gpus(listed: str) -> "dict[str, str]":
    return dict(each.split("=") for each in listed.split(",") if each)


def mapped_aloud(value: str, given: "dict[str, str]", tell: "Callable[[str, str], None]") -> str:
    result = mapped(value, given)
    if result != value and not given:
        tell("gpus", f"the job sets {VISIBLE}={value}, but was given no GPU, so it sees none; add --gpus 1")
    elif result != value:
        tell("gpus", f"the job sets {VISIBLE}={value}, which became {result}: its own GPUs are {','.join(given)}")
    return result


def install(tell: "Callable[[str, str], None]") -> "Callable[[dict[str, str]], dict[str, str]]":
    """Map the value that this process was given, and each that it sets. Returns what maps a child's variables."""
    given = given_gpus(os.environ["MONKEY_GPUS"])
    environ = type(os.environ)
    set_item, delete_item, putenv = environ.__setitem__, environ.__delitem__, os.putenv

    def make_way_for(name: "str | bytes") -> None:
        """JAX would refuse the script's own fraction of the memory beside the one that tells of the job's share."""
        if name == _JAX_FRACTION and "MONKEY_GPU_SHARE" in os.environ:
            os.environ.pop("XLA_PYTHON_CLIENT_MEM_FRACTION", None)

    def own(name: "str | bytes", value: "AnyStr") -> "AnyStr":
        make_way_for(name)
        if name not in (VISIBLE, VISIBLE.encode()) or not isinstance(value, (str, bytes)):
            return value
        result = mapped_aloud(os.fsdecode(value), given, tell)
        return result if isinstance(value, str) else os.fsencode(result)

    def delete(self: "os._Environ[str]", name: str) -> None:
        delete_item(self, name)
        if name == VISIBLE:  # Without it, CUDA would take every GPU.
            putenv(name, ",".join(given))

    def for_child(env: "dict[str, str]") -> "dict[str, str]":
        return {VISIBLE: ",".join(given), **{os.fsdecode(name): own(name, value) for name, value in env.items()}}

    replaced = [
        (environ, "__setitem__", lambda self, name, value: set_item(self, name, own(name, value))),
        (environ, "__delitem__", delete),
        (os, "putenv", lambda name, value: putenv(name, own(name, value))),
    ]
    for owner, name, function in replaced:
        setattr(owner, name, function)
    os.environ[VISIBLE] = os.environ.get(VISIBLE, ",".join(given))
    if _JAX_FRACTION in os.environ:
        make_way_for(_JAX_FRACTION)
    return for_child
