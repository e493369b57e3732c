"""A model that is sharded over two machines. Each saves only its own part, with torch.distributed.checkpoint.

monkey run --nodes 2 --resume-with '--resume {checkpoint}' torchrun train.py

That needs a provider with two machines. Without Monkey, on one: torchrun --standalone --nproc-per-node 2 train.py
"""

import argparse
import hashlib
import os
import shutil
import time

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def waves(count, seed):
    inputs = torch.randn(count, 4, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(inputs, torch.stack([inputs.sum(dim=1).sin(), inputs.prod(dim=1).cos()], dim=1))


def digest(model):
    """Every rank must call this, since it gathers the shards."""
    weights = torch.cat([parameter.full_tensor().detach().flatten() for parameter in model.parameters()])
    return hashlib.sha256(weights.numpy()).hexdigest()[:16]


def state_of(model, optimizer, epoch):
    model_state, optimizer_state = get_state_dict(model, optimizer)
    return {"model": model_state, "optimizer": optimizer_state, "epoch": epoch}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--resume", metavar="FOLDER", help="a sharded save to go on from")
    parser.add_argument("--pause", type=float, default=1, help="seconds before each epoch, to leave time to meddle")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 2))
    fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    done = 0
    if args.resume:
        # One rank wrote the index, and another what they have in common, so each reads files of the other.
        state = state_of(model, optimizer, done)
        dcp.load(state, checkpoint_id=args.resume)
        set_state_dict(model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
        done = state["epoch"]
    print(f"rank {dist.get_rank()} is starting after epoch {done}", flush=True)

    data = waves(256, seed=1)
    sampler = DistributedSampler(data)
    for epoch in range(done + 1, args.epochs + 1):
        time.sleep(args.pause)
        sampler.set_epoch(epoch)
        for inputs, targets in DataLoader(data, batch_size=64, sampler=sampler):
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(inputs), targets)
            loss.backward()
            optimizer.step()
        dcp.save(state_of(model, optimizer, epoch), checkpoint_id=f"checkpoints/epoch-{epoch}")
        if os.environ["LOCAL_RANK"] == "0":  # Each machine keeps its last two.
            shutil.rmtree(f"checkpoints/epoch-{epoch - 2}", ignore_errors=True)
        if dist.get_rank() == 0:
            print(f"saved epoch {epoch}, loss: {loss.item():.4f}", flush=True)

    inputs, targets = waves(512, seed=2).tensors
    weights, loss = digest(model), nn.functional.mse_loss(model(inputs), targets)
    if dist.get_rank() == 0:
        print(f"final weights {weights}")
        print(f"test_loss: {loss.item():.6f}")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
