"""Run by test_sharing.py, with the name of the package to import first."""

import importlib
import json
import os
import resource
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

importlib.import_module(sys.argv[1])

import numpy  # noqa: E402
import torch  # noqa: E402

from torchinc import api  # noqa: E402
from torchinc._startup.threads import count, load, native, waiting  # noqa: E402


def ones(*shape):
    return numpy.ones(shape, "float32")


def check_load():
    count._this_thread.next_check = 0
    count.before_computing()


@contextmanager
def cores(are_shared):
    with mock.patch.object(load, "is_shared", lambda: are_shared):
        check_load()
        time.sleep(0.05)  # For the threads of an idle team to end.
        yield


def default_threads(threads):
    """As if torch had found this many cores."""
    native._find("MKL_Set_Dynamic", "mkl_serv_set_dynamic")(0)
    count._set_default(threads)


def workers_sleep():
    """Whether a worker has gone to sleep after a short pause. One that spins takes milliseconds."""
    X = torch.ones(2**17)

    def switches():
        statuses = Path("/proc/self/task").glob("*/status")
        others = (each for each in statuses if each.parent.name != str(os.getpid()))
        lines = (line.split() for each in others for line in each.read_text().splitlines())
        return sum(int(words[1]) for words in lines if words[0] == "voluntary_ctxt_switches:")

    before = switches()
    for _ in range(100):
        X.neg_()
        sum(range(5000))
    return switches() - before > 50


def notices_load():
    spin = [sys.executable, "-c", "import time\nwhile time.process_time() < 20: pass"]
    others = [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]
    try:
        for _ in range(3):
            time.sleep(load.PERIOD)
            api.NumpyOps().relu(ones(2, 2))
        return load.is_shared()
    finally:
        for process in others:
            process.kill()
            process.wait()


def seeded_run():
    api.fix_random_seed(0)
    model = api.chain(api.Maxout(96, 576, normalize=True, dropout=0.1), api.Linear(96, 96))
    model = api.chain(model.initialize(), api.PyTorchWrapper(torch.nn.LayerNorm(96)))
    X = numpy.random.normal(size=(2400, 576)).astype("float32")
    Y, backprop = model.begin_update(X)
    backprop(Y**3)
    model.finish_update(api.Adam())
    return model.predict(X).tobytes()


def module_threads(rows, is_train=False):
    module, seen = torch.nn.Linear(256, 256), []
    module.register_forward_hook(lambda *_: seen.append(torch.get_num_threads()))
    api.PyTorchWrapper(module)(ones(rows, 256), is_train=is_train)
    return seen[0]


def threads_within(owner, name, work):
    function, seen = getattr(owner, name), []

    def spy(*args, **options):
        seen.append(torch.get_num_threads())
        return function(*args, **options)

    with mock.patch.object(owner, name, spy):
        work()
    return seen[-1]


def by_size():
    model = api.chain(api.Gelu(256, 256), api.Linear(256, 256)).initialize()
    calls = [lambda rows=rows: model.predict(ones(rows, 256)) for rows in (128, 512, 5000)]
    with cores(are_shared=True):  # There are not really so many.
        return {
            "graph": [threads_within(torch.nn.functional, "gelu", call) for call in calls],
            "module": [module_threads(rows, is_train=True) for rows in (8, 2048)],
            "ops": [threads_within(torch, "mm", lambda: model.ops.gemm(*[ones(320, 320)] * 2))],
            "after": torch.get_num_threads(),
        }


def without_room_for_threads():
    """As on a host with many cores, in a container that may start few threads."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + 2**28, limits[1]))
    try:
        with mock.patch.object(waiting, "_CORES", 512), cores(are_shared=True):
            return api.NumpyOps().relu(ones(1)).tolist()
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
        waiting.set_sleeping(False)


class ComputesAtExit:
    def __init__(self):
        self.ops, self.X, self.write = api.NumpyOps(), ones(1), os.write
        self.thread = count._this_thread

    def __del__(self):
        self.thread.next_check = 0
        self.write(1, f"\n{self.ops.relu(self.X).tolist()}".encode())


def convolution_threads():
    module, seen = torch.nn.Conv1d(1, 4, 3), []
    module.register_forward_hook(lambda *_: seen.append(torch.get_num_threads()))
    api.PyTorchWrapper(module).predict(ones(1, 1, 100))
    return seen[0]


def main():
    default_threads(2)
    results = {"sleeps": {}, "notices load": notices_load()}
    for name in "alone", "shared", "alone again":
        with cores(are_shared=name == "shared"):
            results["sleeps"][name] = workers_sleep()
    with cores(are_shared=False):
        alone, module = seeded_run(), {"alone": module_threads(8)}
    with cores(are_shared=True):
        results["repeats"] = seeded_run() == alone
        module |= {"small": module_threads(8), "large": module_threads(512)}
        module["unknown size"] = convolution_threads()
        module["training"] = module_threads(8, is_train=True)
        results["python threads"] = threading.active_count()
        if os.fork() == 0:
            os._exit(0)
        os.wait()
        time.sleep(0.1)
        results["threads after a fork"] = len(os.listdir("/proc/self/task"))
    results["without room"] = without_room_for_threads()
    default_threads(16)
    results["of 16"] = by_size()
    torch.set_num_threads(16)
    results["16 chosen"] = by_size()
    torch.set_num_threads(2)
    with cores(are_shared=True):
        return results | {"module": module | {"chosen": module_threads(8)}}


print(json.dumps(main() if len(os.sched_getaffinity(0)) > 1 else {}), flush=True)
load._shared_until = float("inf")
last = ComputesAtExit()
