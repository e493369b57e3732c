"""A model of your own on parameter servers: a small network learns to tell three spirals apart.

monkey run python spirals.py                 # the library; its server is killed twice on the way
monkey run monkey train --experiment ASYNC_RELAXED_CONSISTENCY --model spirals:task --steps 2000
monkey study --model spirals:task -p lab     # every strategy, compared
"""

import argparse
import json
import math

import torch
from torch import nn
from torch.utils.data import TensorDataset

from monkey.train import Kills, Strategy, Task, fit

ARMS = 3


def spirals(count: int, seed: int) -> TensorDataset:
    chance = torch.Generator().manual_seed(seed)
    arm = torch.randint(ARMS, (count,), generator=chance)
    radius = 0.1 + 0.9 * torch.rand(count, generator=chance)
    angle = 2 * math.pi * (arm / ARMS + radius) + 0.2 * torch.randn(count, generator=chance)
    return TensorDataset(radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1), arm)


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, ARMS))


def task() -> Task:
    return Task(
        model=network,
        data=spirals(6000, seed=1),
        test_data=spirals(1000, seed=2),
        loss=nn.functional.cross_entropy,
        optimizer=lambda parameters: torch.optim.Adam(parameters, lr=0.01),
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=1000)
    steps = parser.parse_args().steps

    result = fit(
        task(),
        Strategy(consistency="sync", recovery="disk", checkpoint_interval=50),
        steps=steps,
        checkpoint_dir="saved",
        kills=Kills(server_at_steps=(steps // 3, 2 * steps // 3), down=0),  # leave this out of real work
    )
    torch.save(result.model.state_dict(), "model.pt")
    summary = result.to_json()
    shown = "final_accuracy", "steps", "kills", "updates_lost", "resumed_from_step"
    print(json.dumps({name: summary[name] for name in shown}))


if __name__ == "__main__":
    main()
