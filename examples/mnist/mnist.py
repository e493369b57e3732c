"""Train a small network on MNIST digits with NumPy alone. Stop it at any time: run again, it carries on."""

import argparse
import json
import os
import sys
from pathlib import Path

# At this size more threads only slow it down, and they change how sums round. NumPy reads this on import.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Labels = NDArray[np.uint8]
Weights = dict[str, Floats]

DIGITS = Path("data/mnist_5k.csv.gz")
CHECKPOINT = Path("output/checkpoint.npz")
MODEL = Path("output/model.npz")
HELD_OUT = 1000


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--learning-rate", type=float, default=0.14, help="step size")
    parser.add_argument("--epochs", type=positive, default=15, help="passes over the training digits")
    parser.add_argument("--hidden", type=positive, default=128, help="units in the hidden layer")
    parser.add_argument("--batch-size", type=positive, default=32, help="digits in each step")
    parser.add_argument("--seed", type=int, default=0, help="for the first weights and the order of digits")
    return parser.parse_args()


def load_digits() -> tuple[Floats, Labels]:
    if not DIGITS.exists():
        sys.exit(f"{DIGITS} is missing; run: python download_data.py")
    rows = np.loadtxt(DIGITS, delimiter=",", dtype=np.uint8)
    # The file is sorted by label. A fixed shuffle holds out the same digits for every run of a sweep.
    rows = np.random.default_rng(0).permutation(rows)
    return (rows[:, :-1] / 255).astype(np.float32), rows[:, -1]


def initial_weights(hidden: int, seed: int) -> Weights:
    random = np.random.default_rng(seed)
    return {
        "w1": random.normal(0, (2 / 784) ** 0.5, (784, hidden)).astype(np.float32),
        "b1": np.zeros(hidden, np.float32),
        "w2": random.normal(0, (1 / hidden) ** 0.5, (hidden, 10)).astype(np.float32),
        "b2": np.zeros(10, np.float32),
    }


def forward(weights: Weights, images: Floats) -> tuple[Floats, Floats]:
    """The hidden layer, and the log-probability of each digit."""
    hidden = np.maximum(images @ weights["w1"] + weights["b1"], 0)
    scores = hidden @ weights["w2"] + weights["b2"]
    scores -= scores.max(axis=1, keepdims=True)
    return hidden, scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


def gradients(weights: Weights, images: Floats, labels: Labels) -> tuple[float, Weights]:
    """The batch's summed loss, and the gradient of its mean."""
    hidden, log_probabilities = forward(weights, images)
    truth = np.eye(10, dtype=np.float32)[labels]
    score_error = (np.exp(log_probabilities) - truth) / len(labels)
    hidden_error = (score_error @ weights["w2"].T) * (hidden > 0)
    return float(-(log_probabilities * truth).sum()), {
        "w1": images.T @ hidden_error,
        "b1": hidden_error.sum(axis=0),
        "w2": hidden.T @ score_error,
        "b2": score_error.sum(axis=0),
    }


def step(weights: Weights, images: Floats, labels: Labels, learning_rate: float) -> float:
    """One step of gradient descent. Returns the batch's summed loss."""
    loss, slopes = gradients(weights, images, labels)
    for name, slope in slopes.items():
        weights[name] -= learning_rate * slope
    return loss


def save(path: Path, **arrays: object) -> None:
    """Write aside, then rename, so that a kill never leaves half a file."""
    path.parent.mkdir(exist_ok=True)
    aside = path.with_suffix(".tmp")
    with aside.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]
    aside.replace(path)


def resume(weights: Weights, settings: str, epochs: int) -> int:
    """Load this run's checkpoint into `weights`, if there is one. Returns the number of epochs done."""
    if not CHECKPOINT.exists():
        return 0
    with np.load(CHECKPOINT) as saved:
        done = int(saved["epoch"])
        if saved["settings"] != settings or done > epochs:
            print(f"starting over: {CHECKPOINT} comes from other settings")
            return 0
        weights.update({name: saved[name] for name in weights})
    print(f"resuming from {CHECKPOINT} after epoch {done}")
    return done


def main() -> None:
    args = parse_args()
    images, labels = load_digits()
    settings = json.dumps([args.learning_rate, args.hidden, args.batch_size, args.seed])
    weights = initial_weights(args.hidden, args.seed)

    for epoch in range(resume(weights, settings, args.epochs) + 1, args.epochs + 1):
        # Seeded by the epoch, so a resumed run sees the batches that an unbroken one would.
        order = np.random.default_rng([args.seed, epoch]).permutation(np.arange(HELD_OUT, len(labels)))
        batches = np.split(order, range(args.batch_size, len(order), args.batch_size))
        loss = sum(step(weights, images[batch], labels[batch], args.learning_rate) for batch in batches) / len(order)
        accuracy = np.mean(forward(weights, images[:HELD_OUT])[1].argmax(axis=1) == labels[:HELD_OUT])
        save(CHECKPOINT, epoch=epoch, settings=settings, **weights)
        print(f"epoch: {epoch} loss: {loss:.4f} accuracy: {accuracy:.3f}", flush=True)

    save(MODEL, **weights)
    print(f"saved {MODEL}")


if __name__ == "__main__":
    main()
