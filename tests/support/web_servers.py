"""A web server on loopback, and its client."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection


@contextmanager
def serving(command, folder, **variables):
    """Gives the port. Requests wait in its queue until the server is ready."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = subprocess.Popen(
            command.format(fd=listener.fileno()).split(),
            cwd=folder,
            env={**os.environ, **variables},
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        port = listener.getsockname()[1]
    try:
        yield port
        server.terminate()
        assert server.wait(120) == 0
    finally:
        if server.poll() is None:
            os.killpg(server.pid, 9)  # Its hung workers too.
            server.wait()


def ask(port, text):
    connection = HTTPConnection("127.0.0.1", port, timeout=240)
    try:
        connection.request("POST", "/", text.encode())
        return json.load(connection.getresponse())
    finally:
        connection.close()
