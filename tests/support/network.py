"""Hosts on a network of their own, made of Linux namespaces. No route leads out of it.

A host has its own address, name, processes, folders and environment variables. Only the installed
programs are shared. The namespaces have no names, so the kernel removes each with its last process.
That process reads a pipe from ours, so nothing is left even if we are killed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

NEEDS = (
    "Test hosts need Linux, `ip` from iproute2, `unshare` and `nsenter` from util-linux, and the "
    "right to make user and network namespaces, which Ubuntu and most containers withhold."
)
# From the range that is reserved for examples.
ADDRESSES = {"alpha": "192.0.2.1", "beta": "192.0.2.2"}
INTERFACE = "eth0"
PATIENCE = 600  # Seconds, for anything that should happen at all.
_INHERITED = "PYTHONPATH", "JAVA_HOME"  # They say where programs are installed.
_PATH = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"], "/usr/sbin", "/sbin"])


class Unavailable(Exception):
    """This machine can't make the hosts."""


def wait_until(condition, *jobs):
    """The jobs have to stay alive meanwhile."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        for job in jobs:
            assert job.process.poll() is None or condition(), job.output()[-3000:]
        assert time.monotonic() < deadline, [job.output()[-3000:] for job in jobs]
        time.sleep(0.1)


class Job:
    def __init__(self, process, log):
        self.process, self._log = process, log

    def output(self):
        return self._log.read_text("utf8", "replace")

    def finish(self, succeeds=True, within=PATIENCE):
        """All that it has printed."""
        try:
            status = self.process.wait(within)
        except subprocess.TimeoutExpired:
            status = None
        assert status is not None, f"Still running after {within} s:\n{self.output()[-3000:]}"
        assert (status == 0) == succeeds, f"Status {status}:\n{self.output()[-5000:]}"
        return self.output()


class Host:
    """`folder` is its working folder as we see it, and `home` is the same as it sees it."""

    def __init__(self, name, root, switch, cleanup):
        self.name, self.address = name, ADDRESSES[name]
        self._root, self._switch, self._cleanup = root, switch, cleanup
        self._disk, self.home = root / name, root / name
        self.folder = self._disk / name
        (self.folder / "tmp").mkdir(parents=True)
        # As on Debian and Ubuntu, a host's own name stands for a loopback address.
        known = {**ADDRESSES, name: "127.0.1.1", "localhost": "127.0.0.1"}
        (self._disk / "hosts").write_text("".join(f"{at} {each}\n" for each, at in known.items()))
        self.boot()

    def boot(self):
        """Start it, with whatever is in its folder."""
        set_up = """
            echo "import socket; socket.sethostname('$1')" | "$2" -S
            mount --bind "$3/hosts" /etc/hosts
            [ ! -e /etc/resolv.conf ] || mount --bind /dev/null /etc/resolv.conf
            mount --types tmpfs tmpfs /dev/shm
            mount --bind "$3" "$4"  # This hides the other hosts' disks.
            ip link set lo up
        """
        kinds = "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"
        command = *_entering(self._switch), "unshare", *kinds
        values = self.name, sys.executable, self._disk, self._root
        self._holder = self._cleanup.enter_context(_holding(command, set_up, *values))
        self._port = f"port{self._holder.pid}"
        peer = f"peer name {INTERFACE} netns {self._holder.pid}"
        _ip(self._switch, f"link add {self._port} master switch up type veth {peer}")
        _ip(self._holder, f"address add {self.address}/24 dev {INTERFACE}")
        _ip(self._holder, f"link set {INTERFACE} up")

    def kill(self):
        """SIGKILL all its processes."""
        self._holder.kill()
        self._holder.wait()

    def disconnect(self):
        """Drop its packets at the switch, so that neither side is told."""
        _ip(self._switch, f"link set {self._port} nomaster")

    def reconnect(self):
        _ip(self._switch, f"link set {self._port} master switch")

    def start(self, *command, **environment):
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        own = {"PATH": _PATH, "HOME": self.home, "TMPDIR": self.home / "tmp", "LANG": "C.UTF-8"}
        variables = {**inherited, **own, "PYTHONUNBUFFERED": 1, **environment}
        processes = f"--pid=/proc/{self._holder.pid}/ns/pid_for_children"
        enter = *_entering(self._holder), "--mount", "--uts", processes
        with tempfile.NamedTemporaryFile(dir=self._root, suffix=".log", delete=False) as log:
            process = subprocess.Popen(
                list(map(str, [*enter, "env", "--chdir", self.home, *command])),
                env={name: str(value) for name, value in variables.items()},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._cleanup.callback(process.wait)
        self._cleanup.callback(self._holder.kill)
        return Job(process, Path(log.name))

    def torchrun(self, *arguments, options=(), **environment):
        """Its part of a run over all the hosts, with one rank on each."""
        names = list(ADDRESSES)
        place = f"--nnodes={len(names)}", f"--node-rank={names.index(self.name)}"
        command = "torchrun", *place, f"--master-addr={names[0]}", *options
        # torchrun sets this itself only for several ranks on a host.
        return self.start(*command, *arguments, OMP_NUM_THREADS=1, **environment)


@contextmanager
def network(root):
    """The hosts, which keep their disks in this new folder."""
    tools = "ip", "unshare", "nsenter", "mount"
    if absent := [tool for tool in tools if not shutil.which(tool, path=_PATH)]:
        raise Unavailable(f"{NEEDS} Not found: {', '.join(absent)}")
    with ExitStack() as cleanup:
        command = "unshare", "--user", "--map-root-user", "--net"
        switch = cleanup.enter_context(_holding(command, "ip link add switch up type bridge"))
        yield [Host(name, root, switch, cleanup) for name in ADDRESSES]


@contextmanager
def _holding(command, set_up, *values):
    """A process that sets its namespaces up, and then keeps them alive."""
    script = f"{set_up}\necho ready\nexec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    command = *command, "sh", "-ec", script, "sh", *values
    with subprocess.Popen(command, env={"PATH": _PATH}, text=True, **pipes) as holder:
        if (said := holder.stdout.readline()) != "ready\n":
            raise Unavailable(f"{NEEDS} Here: {said.strip()}")
        yield holder


def _entering(holder):
    return "nsenter", f"--target={holder.pid}", "--user", "--preserve-credentials", "--net"


def _ip(holder, arguments):
    command = *_entering(holder), "ip", *arguments.split()
    done = subprocess.run(command, env={"PATH": _PATH}, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"{NEEDS} Here: ip {arguments}: {done.stderr.strip()}")


if __name__ == "__main__":  # Says what is missing, before an environment is made for nothing.
    try:
        with tempfile.TemporaryDirectory() as scratch, network(Path(scratch)):
            pass
    except Unavailable as error:
        sys.exit(str(error))
