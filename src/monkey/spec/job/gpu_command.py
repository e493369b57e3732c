"""What a command itself says about GPUs: a CUDA_VISIBLE_DEVICES that it sets, and a launcher's count of processes."""

import re
from collections.abc import Iterator, Sequence

from monkey.spec.job.gpu_rules import ALL, VISIBLE, visible_devices

_SETS = f"{VISIBLE}="
_VALUE = r"[\w,{}.-]*"
_ASSIGNMENT = rf"""((?:^|[;&|(\n])\s*(?:(?:export|env|exec|nohup|time|\w+=\S*)[ \t]+)*{_SETS})(["']?)({_VALUE})\2"""
_COUNT_OPTIONS = {
    "torchrun": ("--nproc-per-node",),
    "torch.distributed.run": ("--nproc-per-node",),
    "torch.distributed.launch": ("--nproc-per-node",),
    "accelerate": ("--num-processes",),
    "deepspeed": ("--num-gpus",),
    "vllm": ("--tensor-parallel-size", "-tp"),
}


def bound_in(command: Sequence[str]) -> str | None:
    """The value that it sets, if that is one value, written out."""
    if not any(_SETS in word for word in command):
        return None
    values, text = [value for *_, value in _assignments(command)], " ".join(command)
    if len(values) != text.count(_SETS) or len(set(values)) > 1:
        return None
    is_for_one_step = not visible_devices(values[0]) and "{" not in values[0] and set(text) & set(";&|\n")
    return None if is_for_one_step else values[0]  # as in `CUDA_VISIBLE_DEVICES= prepare && train`


def without_bound(command: Sequence[str]) -> list[str]:
    """For a job that was given its GPUs within that bound, and is to see just those."""
    words = list(command)
    if bound_in(command):
        for place, start, end, _ in reversed(list(_assignments(command))):
            words[place] = f'{words[place][:start]}"${VISIBLE}"{words[place][end:]}' if start else ""
    return [word for word, typed in zip(words, command, strict=True) if word or not typed]


def _assignments(command: Sequence[str]) -> Iterator[tuple[int, int, int, str]]:
    """Each one's word, where its value lies in a shell line (or 0, 0 for an argument of `env`), and the value."""
    is_after_env = False
    for place, word in enumerate(command):
        before = command[place - 1] if place else ""
        is_shells = before.startswith("-") and before.endswith("c") and any(w.endswith("sh") for w in command[:place])
        if len(command) == 1 or is_shells:
            for match in re.finditer(rf"{_ASSIGNMENT}(?=[\s;&]|$)", word):
                yield place, match.end(1), match.end(), match[3]
        elif is_after_env and re.fullmatch(_SETS + _VALUE, word):
            yield place, 0, 0, word.removeprefix(_SETS)
        is_after_env = word.rpartition("/")[2] == "env" or (is_after_env and "=" in word)


def launched(command: Sequence[str]) -> tuple[str, int | None] | None:
    """A launcher that starts a process for each GPU, and how many on a machine. That is None if it can't be read."""
    words = " ".join(command).replace("'", " ").replace('"', " ").replace(";", " ; ").replace("&", " & ").split()
    names = ["" if "=" in word else word.rpartition("/")[2] for word in words]
    place = next((at for at, name in enumerate(names) if name in _COUNT_OPTIONS), None)
    if place is None:
        return None
    launcher, rest = names[place], " ".join(words[place + 1 :]).replace("=", " ").replace("_", "-").split()
    after = dict(reversed(list(zip(rest, [*rest[1:], ""], strict=False))))
    value = next((after[option] for option in _COUNT_OPTIONS[launcher] if option in after), None)
    if value is None:
        is_program = place == 0 or words[place - 1] in (";", "&") or "=" in words[place - 1]
        return (launcher, ALL) if (launcher == "deepspeed" and is_program) or "--multi-gpu" in after else None
    if value == "cpu" or (launcher == "accelerate" and "--cpu" in after):
        return None
    if value in ("gpu", "auto", "-1"):
        return launcher, ALL
    machines = after.get("--num-machines", "1")  # accelerate counts the processes of them all
    if not all(each.isdecimal() and len(each) < 9 and int(each) for each in (value, machines)):
        return launcher, None
    return launcher, max(1, int(value) // int(machines))
