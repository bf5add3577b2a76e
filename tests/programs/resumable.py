"""A small run with everything that a checkpoint has to keep.

Usage: resumable.py CHECKPOINT STEPS, which goes on from the checkpoint if there is one.
"""

import random
import sys
from pathlib import Path

import numpy
import torch

from torchinc import api
from torchinc.checkpoint import load_checkpoint, save_checkpoint


def sometimes(model, X, is_train):
    """Its child is often skipped, and then moves by momentum alone."""
    return model.layers[0](X, is_train) if random.random() < 0.5 else (X, lambda dY: dY)


def build(width=6, dense=api.Maxout, make_optimizer=api.Adam):
    inner = [torch.nn.Linear(width, width), torch.nn.BatchNorm1d(width), torch.nn.Dropout(0.2)]
    model = api.chain(
        api.concatenate(api.HashEmbed(3, 20, column=0), api.HashEmbed(3, 20, column=1)),
        dense(width, 6, normalize=True, dropout=0.2),
        api.Model("sometimes", sometimes, layers=[api.Linear(width, width).initialize()]),
        api.PyTorchWrapper(torch.nn.Sequential(*inner)),
        api.Linear(2, width),
    )
    rate = api.plateau(2, 0.5, api.constant_then(0.01, 3, api.compounding(0.02, 0.001, 0.9)))
    decay = (0.01 / (1 + step) for step in range(1000))
    return model.initialize(), make_optimizer(rate, L2=decay, grad_clip=[1.0, 0.5, 0.25] * 3)


def train(model, optimizer, steps):
    for _ in range(steps):
        Y, backprop = model.begin_update(numpy.random.randint(0, 50, (8, 2)))
        backprop(Y - 1)
        model.finish_update(optimizer)
        optimizer.step_schedules()
        optimizer.last_score = random.random()


if __name__ == "__main__":
    path = Path(sys.argv[1])
    api.fix_random_seed(int(path.exists()))
    for _ in range(7 * path.exists()):  # So that the ids differ from those of the first process.
        api.noop()
    model, optimizer = build()
    done = load_checkpoint(path, model, optimizer)["done"] if path.exists() else 0
    train(model, optimizer, int(sys.argv[2]) - done)
    save_checkpoint(path, model, optimizer, extra={"done": int(sys.argv[2])})
