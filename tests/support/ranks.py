"""Starting ranks that listen on loopback alone. As a script, this is torchrun kept to loopback."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import torch.distributed.run
from torch.distributed import TCPStore

HOST = "127.0.0.1"
LOOPBACK = {
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


def meeting_point():
    """The store where ranks find each other. One that torch makes listens on every interface."""
    server = socket.create_server((HOST, 0))
    port = server.getsockname()[1]
    return TCPStore(HOST, port, is_master=True, multi_tenant=True, master_listen_fd=server.detach())


@contextmanager
def ranks(count, *arguments, **environment):
    """The running processes, with no agent to kill the survivors. One alone is not distributed,
    unless it is given WORLD_SIZE."""
    shared = {**os.environ, **LOOPBACK, "OMP_NUM_THREADS": "1", **environment}
    if count > 1 or "WORLD_SIZE" in environment:
        store = meeting_point()
        shared.update(MASTER_ADDR=HOST, MASTER_PORT=str(store.port), WORLD_SIZE=str(count))
        shared.update(TORCHELASTIC_USE_AGENT_STORE="True")
    with ExitStack() as cleanup:
        processes = []
        for rank in map(str, range(count)):
            process = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                env={**shared, "RANK": rank, "LOCAL_RANK": rank},
                text=True,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            processes.append(cleanup.enter_context(process))
            cleanup.callback(process.kill)
        yield processes


def finish(process, succeeds=True):
    """What it prints, or its errors if it is meant to fail."""
    output, errors = process.communicate(timeout=240)
    assert (process.returncode == 0) == succeeds, output[-1500:] + errors[-3000:]
    return output if succeeds else errors


if __name__ == "__main__":
    os.environ.update(LOOPBACK)
    store = meeting_point()  # torchrun's own shares this server, as it is in the same process.
    address = f"--master-addr={HOST}", f"--master-port={store.port}"
    torch.distributed.run.main([*address, *sys.argv[1:]])
