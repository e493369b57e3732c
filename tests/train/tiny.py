"""A task with everything that recovery could forget: dropout, noise in the data, buffers, Adam, and a schedule."""

import numpy
import torch
from torch import nn

from monkey.train import Task
from monkey.train.workers.batches import Batches

SEED, BATCH = 3, 8


class Noisy:
    def __init__(self, count=64):
        self.points = torch.randn(count, 4, generator=torch.Generator().manual_seed(count))

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        return self.points[index] + numpy.random.normal(0, 0.01), int(self.points[index].sum() > 0)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 2))
        self.unused = nn.Parameter(torch.ones(40_000))  # large enough that Ray keeps the weights in its object store

    def forward(self, points):
        return self.layers(points)


def adam(parameters):
    return torch.optim.AdamW(parameters, lr=0.02)


def decay(step):
    return 0.99**step


def task():
    test_data = [(point, int(point.sum() > 0)) for point in Noisy(50).points]
    return Task(Net, Noisy, nn.functional.cross_entropy, adam, test_data=test_data, batch_size=BATCH, schedule=decay)


class Tally(nn.Module):
    """Under SGD at a rate of 1, each example adds to its own count the weight with which its gradient was applied."""

    def __init__(self):
        super().__init__()
        self.counts = nn.Parameter(torch.zeros(20_000, dtype=torch.float64))

    def forward(self, indices):
        return -self.counts[indices]


def tally():
    data = torch.utils.data.TensorDataset(torch.arange(20_000), torch.zeros(20_000))
    return Task(Tally, data, lambda outputs, _: outputs.sum(), lambda each: torch.optim.SGD(each, lr=1), batch_size=1)


def plain_loop(steps):
    """What two synchronous workers should arrive at, by PyTorch alone but for the choice of batches."""
    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    model, data = Net(), Noisy()
    optimizer, batches = adam(model.parameters()), Batches(len(data), BATCH, SEED)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, decay)
    for step in range(steps):
        optimizer.zero_grad()
        before, after = [buffer.clone() for buffer in model.buffers()], []
        for batch in (2 * step, 2 * step + 1):
            for buffer, value in zip(model.buffers(), before, strict=True):
                buffer.copy_(value)
            batches.seed_noise(batch)
            points, labels = torch.utils.data.default_collate([data[index] for index in batches.indices(batch)])
            (nn.functional.cross_entropy(model(points), labels) / 2).backward()
            after.append([buffer.clone() for buffer in model.buffers()])
        for buffer, one, other in zip(model.buffers(), *after, strict=True):
            buffer.copy_((one + other) / 2)
        optimizer.step()
        scheduler.step()
    return model


def weights(model):
    return {name: tensor.numpy().tobytes() for name, tensor in model.state_dict().items()}
