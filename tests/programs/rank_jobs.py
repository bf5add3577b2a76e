"""What each rank does in the distributed tests. Usage: rank_jobs.py JOB FOLDER"""

import os
import pickle
import signal
import sys
from pathlib import Path

import numpy
import torch

from torchinc import api, distributed
from torchinc.distributed import _group, _weights
from torchinc.nn import as_module


def branch(model, X, is_train):
    """Only batches of three rows reach the first child, and none the second."""
    return model.layers[0](X, is_train) if len(X) == 3 else (X, lambda dY: dY)


def build(seed):
    api.fix_random_seed(seed)
    children = [api.Linear(4, 4).initialize() for _ in range(2)]
    wrapped = api.PyTorchWrapper(torch.nn.Linear(4, 2))
    return api.chain(
        api.Mish(4, 3), api.Model("branch", branch, layers=children), wrapped
    ).initialize()


def batches():
    generator = numpy.random.default_rng(0)
    return [generator.normal(size=(rows, 3)).astype("float32") for rows in (2, 3, 4, 2, 3)]


def weights(model):
    return [api.to_numpy(p.detach()).copy() for p in as_module(model).parameters()]


def backpropagate(model, X, scale=1):
    Y, backprop = model.begin_update(model.ops.asarray(X))
    backprop((Y - 1) * scale)


def average():
    _weights._BUCKET_BYTES = 60
    model, optimizer = build(distributed.rank()), api.Adam(0.1, L2=0.1)
    distributed.broadcast_weights(model)
    for X in distributed.synchronized(distributed.shard(batches())):
        if X is not None:
            backpropagate(model, X)
        distributed.average_gradients(model, weight=X is not None)
        model.finish_update(optimizer)
    return weights(model)


def ddp():
    module = torch.nn.parallel.DistributedDataParallel(as_module(build(distributed.rank())))
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    for X in distributed.shard(batches()[:4]):
        optimizer.zero_grad()
        ((module(torch.tensor(X)) - 1).square().sum() / 2).backward()
        optimizer.step()
    return weights(module.module.model)


def mismatch():
    try:
        distributed.broadcast_weights(api.Linear(2 + distributed.rank(), 2).initialize())
    except ValueError as error:
        return str(error)


def alone_in_a_group():
    """The backend, and what comes back from each kind of collective, which one rank would skip."""
    _group.world_size = _weights.world_size = lambda: 2
    model, X = build(0), batches()[1]
    distributed.broadcast_weights(model)
    backpropagate(model, X)
    distributed.average_gradients(model, weight=3)
    model.finish_update(api.SGD(0.1))
    results = torch.distributed.get_backend(), _group.from_first_rank("text"), weights(model)
    _group.leave()
    return results


def join_an_older_version():
    if os.environ["RANK"] == "0":
        distributed.init()
    else:  # Older versions begin like this, and leave no note.
        torch.distributed.init_process_group("gloo")
        _group.from_first_rank(None)


def freeze():
    distributed.init(timeout=5)
    if distributed.rank() == 1:
        os.kill(os.getpid(), signal.SIGSTOP)
    average()


if __name__ == "__main__":
    job = sys.argv[1]
    if job not in ("freeze", "join_an_older_version"):
        distributed.init()
    result = globals()[job]()
    Path(sys.argv[2], str(distributed.rank())).write_bytes(pickle.dumps(result))
