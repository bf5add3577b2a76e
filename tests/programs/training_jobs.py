"""Running `torchinc train` in forks of one process, which has imported spaCy under the hook.

As a script, this is that process. It answers each line of JSON with one of its own.
"""

import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import contextmanager
from pathlib import Path

import pytest
import ranks
from ranks import HOST, LOOPBACK, meeting_point

TIMEOUT = 300


class Jobs:
    def __init__(self, server, logs):
        self._server, self._folder, self._logs = server, logs, {}

    def _ask(self, **request):
        print(json.dumps(request), file=self._server.stdin, flush=True)
        return json.loads(self._server.stdout.readline())

    def start_code(self, folder, code, **environment):
        """The id of a new process, which has to be given to `finish`."""
        descriptor, log = tempfile.mkstemp(dir=self._folder)
        os.close(descriptor)
        pid = self._ask(folder=str(folder), code=code, environment=environment, log=log)
        self._logs[pid] = Path(log)
        return pid

    def start(self, folder, *arguments, **environment):
        code = f"from torchinc._cli import main; main({['train', *map(str, arguments)]})"
        return self.start_code(folder, code, **environment)

    def output(self, pid):
        return self._logs[pid].read_text("utf8")

    def finish(self, pid):
        """The exit status, and all that was printed."""
        return self._ask(wait=pid), self._logs.pop(pid).read_text("utf8")

    def _checked(self, pid, status):
        actual, log = self.finish(pid)
        assert actual == status, f"Status {actual}: {log[-3000:]}"
        return log

    def run_code(self, folder, code):
        return self._checked(self.start_code(folder, code), 0)

    def train(self, folder, *arguments, status=0, **environment):
        return self._checked(self.start(folder, *arguments, **environment), status)

    def train_on_ranks(self, count, *arguments, **environment):
        return self.train_each(*[arguments] * count, **environment)

    def train_each(self, *commands, **environment):
        """Each rank has its own folder and arguments."""
        if (count := len(commands)) > 1:
            store = meeting_point()
            environment.update(LOOPBACK, MASTER_ADDR=HOST, MASTER_PORT=str(store.port))
            environment.update(WORLD_SIZE=str(count), TORCHELASTIC_USE_AGENT_STORE="True")
        pids = [self.start(*each, **environment, RANK=str(at)) for at, each in enumerate(commands)]
        return list(map(self.finish, pids))

    def kill_the_rest(self):
        for pid in self._logs:
            os.kill(pid, signal.SIGKILL)


@contextmanager
def warm_process():
    if not hasattr(os, "fork"):
        pytest.skip("It needs fork.")
    environment = {**os.environ, "TORCHINC": "1", "OMP_NUM_THREADS": "1"}
    paths = os.path.dirname(ranks.__file__), os.environ.get("PYTHONPATH")
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as logs,
        subprocess.Popen([sys.executable, __file__], env=environment, **options) as server,
    ):
        jobs = Jobs(server, logs)
        try:
            yield jobs
        finally:
            jobs.kill_the_rest()


def contents(folder):
    """Each file's bytes, by its path within the folder."""
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def saved_models(folder):
    """All of model-best and model-last that doesn't depend on the clock."""
    files = {name: data for name, data in contents(folder).items() if name.startswith("model-")}
    for name in "model-best/meta.json", "model-last/meta.json":
        files[name] = json.loads(files[name])["performance"]
        files[name].pop("speed", None)
    return files


def run_job(folder, code, environment, log):
    signal.alarm(TIMEOUT)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
    os.chdir(folder)
    os.environ.update(environment)
    descriptor, status = os.open(log, os.O_WRONLY), 0
    for stream in sys.stdout, sys.stderr:
        os.dup2(descriptor, stream.fileno())
        stream.reconfigure(line_buffering=True, encoding="utf8")
    try:
        exec(code, {"__name__": "job"})
    except SystemExit as stop:
        status = stop.code or 0
    except BaseException:
        status = traceback.format_exc()
    if isinstance(status, str):
        print(status)
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.join()
    os._exit(1 if isinstance(status, str) else status)


if __name__ == "__main__":
    import spacy.cli

    import torchinc._spacy.training  # noqa: F401

    spacy.blank("xx")  # This fills spaCy's registries.
    gc.freeze()
    for request in map(json.loads, sys.stdin):
        if "wait" in request:
            answer = os.waitstatus_to_exitcode(os.waitpid(request["wait"], 0)[1])
        elif (answer := os.fork()) == 0:
            run_job(**request)
        print(json.dumps(answer), flush=True)
