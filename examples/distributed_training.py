"""Train one model in several processes, with checkpoints.

Usage: torchrun --nproc-per-node 2 examples/distributed_training.py CHECKPOINT

Run again, it goes on from the checkpoint. It also runs under plain `python`.
"""

import sys
import tempfile
from pathlib import Path

import numpy
import torch

from torchinc import distributed
from torchinc.api import Adam, Model, Optimizer, Relu, Softmax, chain, fix_random_seed
from torchinc.checkpoint import load_checkpoint, save_checkpoint


def resume(checkpoint: Path, model: Model, optimizer: Optimizer) -> int:
    """Gives the number of epochs done. Rank 0 sends its file, as other machines don't have it."""
    saved = [checkpoint.read_bytes() if distributed.rank() == 0 and checkpoint.exists() else None]
    if distributed.world_size() > 1:
        torch.distributed.broadcast_object_list(saved)
    if saved[0] is None:
        return 0
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, checkpoint.name)).write_bytes(saved[0])
        return load_checkpoint(copy, model, optimizer)


distributed.init()
X = numpy.random.default_rng(0).normal(size=(1100, 2)).astype("float32")
Y = numpy.eye(2, dtype="float32")[(X.prod(axis=1) > 0).astype(int)]
model = chain(Relu(64, dropout=0.1), Softmax()).initialize(X, Y)
optimizer, checkpoint = Adam(0.02), Path(sys.argv[1])
distributed.broadcast_weights(model)
epochs_done = resume(checkpoint, model, optimizer)

for epoch in range(epochs_done, epochs_done + 10):
    fix_random_seed(epoch * distributed.world_size() + distributed.rank())  # For the dropout.
    batches = distributed.shard(model.ops.multibatch(100, X, Y))
    for batch in distributed.synchronized(batches):
        if batch is not None:  # With 11 batches, one of two ranks sits out the last step.
            guesses, backprop = model.begin_update(batch[0])
            backprop((guesses - batch[1]) / len(guesses))
        distributed.average_gradients(model, weight=batch is not None)
        model.finish_update(optimizer)
    if distributed.rank() == 0:
        save_checkpoint(checkpoint, model, optimizer, extra=epoch + 1)

if distributed.rank() == 0:
    accuracy = (model.predict(X).argmax(axis=1) == Y.argmax(axis=1)).mean()
    print(f"Accuracy after {epochs_done + 10} epochs: {accuracy:.3f}")
