"""Train the network of mnist.py with SGD, momentum or Adam, and print how it does after each epoch.

It knows nothing of Monkey. paper.sh sweeps it, and makes a table and a figure of what it prints.
"""

import argparse

import numpy as np
from mnist import Floats, Labels, Weights, forward, gradients, initial_weights, load_digits, positive

TEST, VALIDATION, TRAINING = slice(0, 1000), slice(1000, 2000), slice(2000, None)
BATCH_SIZE = 64
HIDDEN = 128


def accuracy(weights: Weights, images: Floats, labels: Labels) -> float:
    return float(np.mean(forward(weights, images)[1].argmax(axis=1) == labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=["sgd", "momentum", "adam"], default="sgd")
    parser.add_argument("--lr", type=float, default=0.1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=positive, default=20)
    args = parser.parse_args()

    images, labels = load_digits()
    training = np.arange(len(labels))[TRAINING]
    random = np.random.default_rng(args.seed)
    weights = initial_weights(HIDDEN, args.seed)
    mean = {name: np.zeros_like(weight) for name, weight in weights.items()}
    square = {name: np.zeros_like(weight) for name, weight in weights.items()}
    steps = 0

    for epoch in range(1, args.epochs + 1):
        total = 0.0
        for batch in np.array_split(random.permutation(training), len(training) // BATCH_SIZE):
            loss, slopes = gradients(weights, images[batch], labels[batch])
            total, steps = total + loss, steps + 1
            for name, slope in slopes.items():
                if args.method == "sgd":
                    update = slope
                elif args.method == "momentum":
                    update = mean[name] = 0.9 * mean[name] + slope
                else:
                    mean[name] = 0.9 * mean[name] + 0.1 * slope
                    square[name] = 0.999 * square[name] + 0.001 * slope**2
                    update = mean[name] / (1 - 0.9**steps) / (np.sqrt(square[name] / (1 - 0.999**steps)) + 1e-8)
                weights[name] -= args.lr * update
        val_acc, test_acc = (accuracy(weights, images[part], labels[part]) for part in (VALIDATION, TEST))
        print(f"epoch: {epoch} loss: {total / len(training):.4f} val_acc: {val_acc:.3f} test_acc: {test_acc:.3f}")


if __name__ == "__main__":
    main()
