"""Shared cores, and many cores. The load is made up here: benchmarks/sharing.py has real ones."""

import json
import sys
import threading

import pytest
import torch
from helpers import PROGRAMS, run

from torchinc._startup.threads import load, quota
from torchinc.kernels.cores import threads_for


@pytest.fixture
def measure(monkeypatch):
    """`load.measure(threads)` on four cores, a second later, after we and others used so many."""
    now = [load._Sample(1, 0.0, 0.0, dict.fromkeys(range(4), 1.0))]
    monkeypatch.setattr(load, "_sample", lambda: now[0])
    monkeypatch.setattr(load, "monotonic", lambda: now[0].clock)
    monkeypatch.setattr(load, "_last_sample", now[0])
    monkeypatch.setattr(load, "_last_caller", (0, -9.0))
    monkeypatch.setattr(load, "_shared_until", 0.0)
    monkeypatch.setattr(load, "_may_others_be_running", lambda threads: True)

    def after(threads, ours, others, seconds=1.0, throttles=0):
        _, clock, used, idle, _ = now[0]
        idle = {core: each + seconds * (4 - ours - others) / 4 for core, each in idle.items()}
        now[0] = load._Sample(1, clock + seconds, used + ours * seconds, idle, throttles)
        return load.measure(threads)

    return after


@pytest.mark.parametrize(
    "threads, ours, others, is_shared",
    [(4, 3.9, 0.1, False), (4, 0, 0.1, False), (4, 3, 1, True), (4, 1, 3, True), (2, 2, 2, False)],
)
def test_cores_are_shared_if_too_few_are_left(measure, threads, ours, others, is_shared):
    assert measure(threads, ours, others) == is_shared == load.is_shared()


def test_processes_that_take_turns_share_no_core(measure, monkeypatch):
    monkeypatch.setattr(load, "_may_others_be_running", lambda threads: False)
    assert not measure(4, ours=1, others=3)
    assert measure(4, ours=1, others=0, throttles=1)


@pytest.mark.parametrize(
    "running, our_states, are_others_running",
    [
        ("1", "RSS", False),
        ("2", "RRS", False),  # A worker is spinning.
        ("2", "RSS", True),
        ("3", "RRS", True),
        ("9", "RRR", True),
        ("0", "RSS", True),  # As a sandbox says.
        ("?", "RSS", True),
    ],
)
def test_our_own_threads_are_not_others(tmp_path, running, our_states, are_others_running):
    (tmp_path / "loadavg").write_text(f"0.52 0.44 1.18 {running}/212 30153\n")
    (tmp_path / "self/task/9").mkdir(parents=True)  # It ends before it is read.
    for thread, state in enumerate(our_states):
        (folder := tmp_path / f"self/task/{thread}").mkdir()
        (folder / "stat").write_text(f"{thread} (a) R name) {state} 1 1 0\n")
    assert load._may_others_be_running(4, str(tmp_path)) == are_others_running


def test_a_burst_is_remembered_for_a_second(measure):
    answers = [measure(4, 1, others, seconds=0.4) for others in (3, 0, 0, 0)]
    assert answers == [True, True, True, False]


def test_a_container_that_uses_up_its_quota_shares_it(measure, tmp_path):
    def throttled(times):
        (tmp_path / "cpu.stat").write_text(f"nr_periods 90\nnr_throttled {times}\n")
        return measure(2, 1, 1, seconds=2, throttles=quota.times_throttled([tmp_path]))

    assert list(map(throttled, (0, 7, 7))) == [False, True, False]


def test_two_python_threads_share_the_cores(measure):
    other = threading.Thread(target=measure, args=(4, 1, 0))
    other.start()
    other.join()
    assert [measure(4, 1, 0, seconds) for seconds in (0.1, 2)] == [True, False]


def test_cores_count_as_shared_where_the_load_is_unknown(measure, monkeypatch):
    monkeypatch.setattr(load, "_sample", lambda: load._Sample(1, 1.0, 4.0, {}))
    assert measure(4, 4, 0)


def test_four_times_the_work_gets_twice_the_threads():
    assert [threads_for(2**power) for power in (0, 23, 25, 27, 29)] == [2, 2, 4, 8, 16]


@pytest.fixture(scope="module", params=["torch", "torchinc"])
def results(request):
    """From a process with no count set, which has imported this first."""
    if sys.platform != "linux" or not torch.backends.mkl.is_available():
        pytest.skip("The job reads Linux's /proc, and makes up a large machine through MKL.")
    with pytest.MonkeyPatch.context() as patch:
        for variable in "OMP_NUM_THREADS", "MKL_NUM_THREADS":
            patch.delenv(variable, raising=False)
        found, *at_exit = run(PROGRAMS / "sharing_job.py", request.param).split("\n\n")
    return (json.loads(found) or pytest.skip("Needs two cores.")) | {"at exit": at_exit}


@pytest.mark.slow
class TestInAProcess:
    def test_workers_sleep_while_the_cores_are_shared_and_only_then(self, results):
        assert results["sleeps"] == {"alone": False, "shared": True, "alone again": False}

    def test_real_load_is_noticed(self, results):
        assert results["notices load"]

    def test_load_changes_no_bit_of_a_seeded_run(self, results):
        assert results["repeats"]

    def test_only_a_small_modules_prediction_gives_up_threads(self, results):
        others = dict.fromkeys(("alone", "large", "unknown size", "training", "chosen"), 2)
        assert results["module"] == {"small": 1, **others}

    def test_neither_python_nor_a_fork_finds_the_idle_team(self, results):
        assert results["python threads"] == results["threads after a fork"] == 1

    def test_a_process_computes_with_no_room_for_threads_and_as_it_exits(self, results):
        assert (results["without room"], results["at exit"]) == ([1.0], ["[1.0]"])

    def test_a_large_machine_gives_each_size_its_own_count(self, results):
        assert results["of 16"] == {"graph": [2, 4, 8], "module": [2, 8], "ops": [4], "after": 16}

    def test_the_users_count_wins_over_the_size(self, results):
        assert results["16 chosen"] == {
            "graph": [16] * 3,
            "module": [16] * 2,
            "ops": [16],
            "after": 16,
        }
