"""Run the service in a library's workers, and print their answers. Usage: pools.py NAME"""

import json
import sys

import service


def in_joblib(backend):
    from joblib import Parallel, delayed

    return Parallel(2, backend=backend)(map(delayed(service.annotate), service.TEXTS))


def in_data_loader(method):
    from torch.utils.data import DataLoader

    options = {"num_workers": 2, "multiprocessing_context": method}
    return list(DataLoader(service.TEXTS, None, collate_fn=service.annotate, **options))


def in_dask():
    from dask.distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        return client.gather(client.map(service.annotate, service.TEXTS))


if __name__ == "__main__":
    print(json.dumps(globals()[f"in_{sys.argv[1]}"](*sys.argv[2:])))
