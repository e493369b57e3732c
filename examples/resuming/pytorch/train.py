"""Plain PyTorch, with a flag to go on from a saved model.

monkey run --resume-with '--resume {checkpoint}' python train.py
"""

import argparse
import hashlib
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def rings(count, seed):
    """Noisy points, in three classes by their distance from the centre."""
    dice = torch.Generator().manual_seed(seed)
    points = torch.randn(count, 2, generator=dice)
    distance = points.norm(dim=1) + 0.1 * torch.randn(count, generator=dice)
    return TensorDataset(points, torch.bucketize(distance, torch.tensor([0.9, 1.5])))


def digest(model):
    return hashlib.sha256(nn.utils.parameters_to_vector(model.parameters()).detach().numpy()).hexdigest()[:16]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--resume", metavar="PATH", help="a saved model to go on from")
    parser.add_argument("--pause", type=float, default=1, help="seconds before each epoch, to leave time to meddle")
    args = parser.parse_args()

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 3))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    done = 0
    if args.resume:
        state = torch.load(args.resume)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["rng"])  # Shuffling and dropout go on where they were.
        done = state["epoch"]
    print(f"starting after epoch {done}", flush=True)

    loader = DataLoader(rings(256, seed=1), batch_size=64, shuffle=True)
    for epoch in range(done + 1, args.epochs + 1):
        time.sleep(args.pause)
        for points, labels in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(points), labels)
            loss.backward()
            optimizer.step()
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "rng": torch.get_rng_state()}
        torch.save({**state, "epoch": epoch}, "checkpoint.pt")
        print(f"saved epoch {epoch}, loss: {loss.item():.4f}", flush=True)

    points, labels = rings(512, seed=2).tensors
    print(f"final weights {digest(model)}")
    print(f"test_loss: {nn.functional.cross_entropy(model.eval()(points), labels).item():.6f}")


if __name__ == "__main__":
    main()
