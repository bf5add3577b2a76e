"""Ways to start a worker, run by test_threads.py in processes where no count is set.

Importing torch takes seconds, so one process runs many cases, each in a fork of its own. Nothing
here imports torch or torchinc at the top, as the order of imports is among the things under test.
"""

import ctypes
import json
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

FORKS = {
    "python": os.fork,
    "c": lambda: ctypes.PyDLL(None).fork(),
}


def forked(work, how="python", seconds=120):
    """What `work()` gives in a forked child, or why it gave nothing."""
    reader, writer = os.pipe()
    if (pid := FORKS[how]()) == 0:
        try:
            signal.alarm(seconds)
            os.write(writer, json.dumps(work()).encode())
        except BaseException:
            os.write(writer, json.dumps(traceback.format_exc()).encode())
        finally:
            os._exit(0)
    os.close(writer)
    if not select.select([reader], [], [], seconds)[0]:  # It can hang before it sets its alarm.
        os.kill(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with open(reader) as pipe:
        return json.load(pipe) if status == 0 else f"hung or crashed: {status}"


def in_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@cache
def encoder():
    import numpy

    from torchinc.api import Maxout, chain, expand_window

    X = numpy.random.default_rng(0).normal(size=(512, 64)).astype("f")
    model = chain(expand_window(1), Maxout(64, 192)).initialize(X=X[:2])
    W, b = (model.layers[1].get_param(name) for name in "Wb")
    padded = numpy.pad(X, ((1, 1), (0, 0)))
    windows = numpy.hstack([padded[:-2], X, padded[2:]])
    return model, X, (numpy.einsum("ri,opi->rop", windows, W) + b).max(-1)


def predict():
    """Check a prediction that is large enough to share out. Gives the thread count."""
    import torch

    model, X, expected = encoder()
    assert abs(model.predict(X) - expected).max() < 1e-4
    return torch.get_num_threads()


def threads_started():
    encoder()
    before = set(os.listdir("/proc/self/task"))
    predict()
    return len(set(os.listdir("/proc/self/task")) - before)


def shares_out_work():
    predict()
    in_all, in_this_thread = time.process_time(), time.thread_time()
    predict()
    return time.process_time() - in_all > 1.05 * (time.thread_time() - in_this_thread)


def choose(threads):
    import torch

    torch.set_num_threads(threads)


def by_call(threads, then=predict):
    choose(threads)
    return then()


def by_variable(threads, then=predict):
    os.environ["OMP_NUM_THREADS"] = str(threads)
    return then()


def warm(then):
    predict()
    return then()


def products_only():
    import numpy
    import torch

    from torchinc.api import NumpyOps

    assert NumpyOps().gemm(*[numpy.ones((300, 300), "f")] * 2).min() == 300
    return torch.get_num_threads()


def wrapped_module():
    import numpy
    import torch

    from torchinc.api import PyTorchWrapper

    module, seen = torch.nn.Identity(), []
    module.register_forward_hook(lambda *_: seen.append(torch.get_num_threads()))
    PyTorchWrapper(module).predict(numpy.ones((1, 1), "f"))
    return seen


def while_another_thread_computes(work):
    has_begun, is_done = threading.Event(), threading.Event()

    def compute():
        while not is_done.is_set():
            predict()
            has_begun.set()

    with ThreadPoolExecutor(1) as pool:
        computing = pool.submit(compute)
        try:
            has_begun.wait(60)
            return work()
        finally:
            is_done.set()
            computing.result()


def while_another_thread_compiles(shapes=20):
    """oneDNN compiles each new shape. Here a child needs the one that was under way at the fork."""
    import torch

    from torchinc.kernels.linear import fast_affine as affine

    def product(width):
        return affine(torch.ones(256, width), torch.ones(64, width), None).min().item() == width

    choose(1)  # The count is part of what is compiled.
    assert product(99)  # Each operator's first call holds a lock of C++'s, which no fork waits for.
    with ThreadPoolExecutor(1) as pool:
        for step in range(shapes):
            work = partial(product, 100 + step)
            in_parent = pool.submit(work)
            time.sleep(step / 10_000)
            if (answer := forked(work, seconds=30)) is not True:
                return answer
            assert in_parent.result()
    return "answered"


def as_the_cores_become_shared():
    """Fork from C just after torchinc has started an idle team, whose leader is slow to begin."""
    from torchinc._startup.threads import native, waiting

    def slow_region(*arguments, run=native.run_openmp_region):
        deadline = time.monotonic() + 0.5
        while time.monotonic() < deadline:
            pass
        run(*arguments)

    def slow_fork():
        """Any other thread asks for the GIL meanwhile. `map` runs no Python that could yield it."""
        libc = ctypes.PyDLL(None)
        return list(map(partial.__call__, [partial(libc.usleep, 50_000), partial(libc.fork)]))[-1]

    native.run_openmp_region, FORKS["slow"] = slow_region, slow_fork
    waiting.set_sleeping(False)
    waiting.set_sleeping(True)
    return forked(predict, "slow", seconds=30)


def children_of_a_warm_parent(how):
    child = partial(forked, how=how)
    two = partial(by_call, 2)
    return {
        "default": lambda: child(predict),
        "threads started": lambda: child(threads_started),
        "ops without a model": lambda: child(products_only),
        "wrapped module": lambda: child(wrapped_module),
        "new thread in the child": lambda: child(lambda: [in_thread(predict), predict()]),
        "child calls": lambda: child(two),
        "child calls later": lambda: child(lambda: warm(two)),
        "child calls, then starts a thread": lambda: child(
            lambda: by_call(2, lambda: in_thread(predict))
        ),
        "child sets the variable": lambda: child(lambda: by_variable(2)),
        "child has workers": lambda: child(lambda: by_variable(2, shares_out_work)),
        "parent called": lambda: child(lambda: by_call(3, lambda: warm(lambda: child(predict)))),
        "parent set the variable": lambda: child(
            lambda: by_variable(2, lambda: warm(lambda: child(predict)))
        ),
        "child changes the variable": lambda: child(
            lambda: by_variable(1, lambda: warm(lambda: child(lambda: by_variable(2))))
        ),
        "from a thread": lambda: in_thread(lambda: warm(lambda: [child(predict), child(two)])),
        "grandchildren": lambda: child(lambda: warm(lambda: [child(predict), child(two)])),
    }


def other_ways_to_start_a_program():
    statuses = [
        subprocess.call(["true"]),
        subprocess.call(["true"], preexec_fn=os.getpid),
        os.waitpid(os.posix_spawnp("true", ["true"], {}), 0)[1],
        os.system("true"),
    ]
    # Without the GIL, and with a child that runs no Python: `_exit` is its last fork handler.
    libc = ctypes.CDLL(None)
    getattr(libc, "__register_atfork")(None, None, libc._exit, None)
    return statuses, os.WIFEXITED(os.waitpid(libc.fork(), 0)[1]), predict()


def one_core():
    import pytest
    import torch

    from torchinc.kernels.cores import on_one_core

    choose(3)
    before = torch.__config__.parallel_info()
    with pytest.raises(RuntimeError):
        on_one_core(torch.mm, torch.ones(2, 3), torch.ones(2, 3))
    within = on_one_core(torch.__config__.parallel_info)
    return within, torch.__config__.parallel_info() == before


def limited(quota=None, cpus=None, chosen=None):
    """The count and its reason, as if this were a process of its own in a container."""
    from torchinc._startup.threads import count, process

    process.is_forked, count._cpu_quota = lambda: False, lambda: quota
    if cpus:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cpus])
    if chosen:
        choose(chosen)
    return in_thread(predict), in_thread(count.explanation).partition(": ")[2]


def apple_silicon():
    """No MKL, and an inter-op count that includes the efficiency cores."""
    import torch

    cores = torch.get_num_threads()
    torch.backends.mkl.is_available = lambda: False
    torch.get_num_interop_threads = lambda: 2 * cores
    chosen = partial(by_call, cores + 1, partial(forked, predict))
    return [predict() == cores, forked(predict), forked(chosen) - cores]


def warm_parent():
    from torchinc.kernels.cores import on_one_core

    results = {"parent": predict()}
    on_one_core(int)  # This must not pass for the user's choice of a count.
    for how in FORKS:
        for name, case in children_of_a_warm_parent(how).items():
            results[f"{how}: {name}"] = warm(case)
    for name, limits in {
        "quota": {"quota": 1.5},
        "small quota": {"quota": 0.25},
        "large quota": {"quota": 10_000},
        "affinity": {"cpus": 1},
        "choice": {"quota": 1.5, "cpus": 1, "chosen": 3},
    }.items():
        results[name] = forked(partial(limited, **limits), "c")
    results["choice of the default"] = forked(
        lambda: by_call(results["parent"], lambda: forked(predict)), "c"
    )
    # Not from C, where Python itself can hang if the other thread was waiting for the GIL.
    results["busy"] = while_another_thread_computes(
        lambda: [forked(predict), forked(partial(by_call, 2))]
    )
    results["compiling"] = forked(while_another_thread_compiles)
    results["shared cores"] = forked(as_the_cores_become_shared)
    results["one core"] = forked(one_core)
    results["programs"] = forked(lambda: by_call(2, lambda: warm(other_ways_to_start_a_program)))
    return {**results, "parent at the end": predict()}


def late_imports():
    """Workers that import torchinc after the fork, from a parent that has used torch alone."""
    import torch

    def multiply():
        assert (torch.ones(300, 300) @ torch.ones(300, 300)).min() == 300
        return torch.get_num_threads()

    def worker(how):
        two = partial(by_call, 2)
        return predict(), threads_started(), forked(two, how), two(), forked(predict, how)

    def chooses_first(how):
        choose(3)
        return in_thread(predict), forked(predict, how), predict()

    results = {}
    for how in "c", "python":  # Under the hook, the first fork from Python would guard the rest.
        multiply()
        results[how] = forked(partial(worker, how), how)
        multiply()
        results[f"{how}: chosen"] = forked(partial(chooses_first, how), how)
    if "torchinc" in sys.modules:
        results["torch alone"] = forked(multiply)
    return results


def import_everything_after_the_fork():
    return forked(lambda: [threads_started(), predict(), by_call(2)], "c")


def report(results):
    results.put([predict(), forked(predict), by_call(2)])


def spawned_workers():
    results = {}
    for method in "spawn", "forkserver":
        context = multiprocessing.get_context(method)
        queue = context.Queue()
        worker = context.Process(target=report, args=(queue,))
        worker.start()
        results[method] = queue.get(timeout=200)
        worker.join()
    return results


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
