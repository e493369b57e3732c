"""A trainer that does little but save. It checks all that it loads, and tells a journal outside its folder.

python saver.py JOURNAL SETTINGS_AS_JSON
"""

import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import torch

SETTINGS = json.loads(sys.argv[2])
NAMES = ["model.pt"] if SETTINGS["kind"] == "one file" else ["model.pt", "optimizer.pt", "scheduler.pt"]
TENSORS, LENGTH = 4, 65536
JOURNAL = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND)


def tell(event, step, **more):
    entry = {"attempt": int(os.environ["MONKEY_ATTEMPT"]), "event": event, "step": step, "at": time.time(), **more}
    os.write(JOURNAL, f"{json.dumps(entry)}\n".encode())


def tensors_of(step):
    return [torch.arange(LENGTH) + 1000 * step + number for number in range(TENSORS)]


class SlowDisk:
    """Makes a small save last as long as a large one, at no cost in CPU."""

    def __init__(self, file):
        self.file, self.flush = file, file.flush

    def write(self, data):
        time.sleep(SETTINGS["writing"] * len(data) / (8 * TENSORS * LENGTH * len(NAMES)))
        return self.file.write(data)


def save(step, folder):
    state = {"step": step, "tensors": tensors_of(step)}
    folder.mkdir(exist_ok=True)
    for name in NAMES:
        if name != NAMES[0]:
            time.sleep(SETTINGS["gap"])
        if SETTINGS["writing"]:
            with open(folder / name, "wb") as file:
                torch.save(state, SlowDisk(file))
        else:
            torch.save(state, folder / name)


def folder_of(step):
    return Path(f"checkpoint-{step}" if SETTINGS["kind"] == "a folder" else ".")


def load():
    """The step of the newest save, or 0 if there is no trace of one."""
    numbers = [int(path.name.partition("-")[2]) for path in Path().glob("checkpoint-*")]
    if not numbers and not any(map(os.path.exists, NAMES)):
        return 0
    states = [torch.load(folder_of(max(numbers, default=0)) / name) for name in NAMES]
    steps = [state["step"] for state in states]
    if len({*steps, max(numbers, default=steps[0])}) > 1:
        raise ValueError(f"the files are of steps {steps}")
    if not all(torch.equal(torch.stack(state["tensors"]), torch.stack(tensors_of(steps[0]))) for state in states):
        raise ValueError(f"a tensor of step {steps[0]} is wrong")
    return steps[0]


def main():
    torch.set_num_threads(1)
    if SETTINGS["handler"]:  # As it unwinds, torch.save closes its half of a file as if it were whole.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        step = load()
    except Exception as error:
        tell("torn", None, error=repr(error)[:200])
        raise
    tell("loaded", step)
    with open("loss.csv", "a", buffering=1) as log:
        while True:
            step += 1
            print(step, 1 / step, sep=",", file=log)
            tell("begun", step)
            save(step, folder_of(step))
            tell("finished", step)
            if SETTINGS["kind"] == "a folder":
                shutil.rmtree(folder_of(step - 2), ignore_errors=True)
            time.sleep(SETTINGS["rest"])


main()
