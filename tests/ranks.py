"""Starting ranks on loopback, as torchrun does but with no agent to kill the survivors."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def ranks(count, *arguments, **environment):
    """The running processes. One alone gets no distributed settings."""
    shared = {**os.environ, **LOOPBACK, "OMP_NUM_THREADS": "1", **environment}
    if count > 1:
        shared.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()), WORLD_SIZE=str(count))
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
