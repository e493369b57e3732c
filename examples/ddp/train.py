"""Fits a small network with DistributedDataParallel, and goes on from its last epoch after an interruption.

monkey run -p PROVIDER torchrun train.py    # in this folder
monkey preempt JOB --hard                   # it still ends with the same weights
"""

import argparse
import hashlib
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import monkey  # there in every job, with nothing installed

SAVED = Path("saved/state.pt")


def spirals(count=2048):
    """Two arms, one for each class. Every rank draws the same points."""
    dice = torch.Generator().manual_seed(0)
    labels, radius = torch.arange(count) % 2, torch.rand(count, generator=dice)
    angle = 6 * radius + torch.pi * labels + 0.2 * torch.randn(count, generator=dice)
    return TensorDataset(torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1), labels)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--pause", type=float, default=0.5, help="seconds after each epoch, to leave time to meddle")
    options = parser.parse_args()

    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    leads = dist.get_rank() == 0

    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)).to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    done = 0
    if SAVED.exists():
        state = torch.load(SAVED, map_location=device)
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["epoch"]
    print(f"rank {dist.get_rank()} of {dist.get_world_size()} starts after epoch {done}", flush=True)

    model, data = DistributedDataParallel(network), spirals()
    sampler = DistributedSampler(data)
    for epoch in range(done + 1, options.epochs + 1):
        sampler.set_epoch(epoch)  # so that the order depends on the epoch alone, and not on where this attempt began
        for points, labels in DataLoader(data, batch_size=64, sampler=sampler):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(points.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
        if leads:
            torch.save({"network": network.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, SAVED)
            monkey.checkpoint()
            monkey.log(step=epoch, loss=loss)
            print(f"saved epoch {epoch}, with a loss of {loss.item():.4f}", flush=True)
        time.sleep(options.pause)

    weights = nn.utils.parameters_to_vector(network.parameters()).detach().cpu().numpy()
    print(f"rank {dist.get_rank()} ends with weights {hashlib.sha256(weights.tobytes()).hexdigest()[:16]}", flush=True)
    if leads:
        torch.save(network.state_dict(), "model.pt")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
