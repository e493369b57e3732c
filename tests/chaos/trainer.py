"""The job: `trainer.py SEED STEPS SECONDS_A_STEP quiet|declared`. Its state is three files, rewritten in place.

It spends much of its time halfway through a save, so a checkpoint taken at a careless moment would be torn.
"""

import hashlib
import os
import sys
import time

import monkey

PARTS = ("weights", "optimizer", "schedule")


def content(part, step, value):
    return f"{step} {value}\n" + hashlib.sha256(f"{part} {value}".encode()).hexdigest() * 200


def load(seed):
    found = {}
    for part in set(os.listdir("state")).intersection(PARTS):
        with open(f"state/{part}") as file:
            found[part] = file.read()
    if not found:
        return 0, seed
    step, _, value = found.get("weights", "").partition("\n")[0].partition(" ")
    if found != {part: content(part, step, value) for part in PARTS}:
        sys.exit(f"TORN: { {part: text[:20] for part, text in found.items()} }")
    return int(step), value


def save(step, value, pause, declared):
    """With `declared`, no file is open during the pause, and only the job can know that the state is not whole."""
    first, *others = PARTS
    with open(f"state/{first}", "w") as file:
        file.write(content(first, step, value))
        file.close() if declared else file.flush()
        time.sleep(pause)
        for part in others:
            with open(f"state/{part}", "w") as other:
                other.write(content(part, step, value))
    if declared:
        monkey.checkpoint()


def train(seed, steps, seconds, declared):
    done, value = load(seed)
    print(f"from step {done}")
    if declared:
        monkey.checkpoint()  # from here on there are no periodic ones
    for step in range(done + 1, steps + 1):
        time.sleep(seconds / 2)
        value = hashlib.sha256(f"{step} {value}".encode()).hexdigest()
        save(step, value, seconds / 2, declared)
    with open("result", "w") as file:
        file.write(value)


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), sys.argv[4] == "declared")
