"""Thread counts and forks. The workers are in programs/fork_jobs.py; real servers in servers/."""

import json
import platform
import sys
from functools import cache

import pytest
import torch
from helpers import PROGRAMS, run

from torchinc._startup.threads.quota import cpu_quota

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="The jobs read Linux's /proc."),
]
needs_mkl = pytest.mark.skipif(
    not (torch.backends.mkl.is_available() and platform.machine() == "x86_64"), reason="Needs MKL."
)
FORKS = "python", "c"


@cache
def job(name, hook=None):
    with pytest.MonkeyPatch.context() as patch:
        for variable in "OMP_NUM_THREADS", "MKL_NUM_THREADS":
            patch.delenv(variable, raising=False)
        return json.loads(run(PROGRAMS / "fork_jobs.py", name, hook=hook))


@pytest.fixture
def warm():
    results = job("warm_parent")
    if results["parent"] == 1:
        pytest.skip("Needs two cores.")
    return results


@pytest.mark.parametrize("how", FORKS)
@pytest.mark.parametrize(
    "case,threads",
    [
        ("default", 1),
        ("threads started", 0),
        ("ops without a model", 1),
        ("wrapped module", [1]),
        ("new thread in the child", [1, 1]),
        ("child calls", 2),
        ("child calls later", 2),
        ("child calls, then starts a thread", 2),
        ("child sets the variable", 2),
        ("child has workers", True),
        ("child changes the variable", 2),
        ("parent called", 3),
        ("parent set the variable", 2),
        ("from a thread", [1, 2]),
        ("grandchildren", [1, 2]),
    ],
)
def test_child_of_a_warm_parent_answers_on_one_thread_or_as_chosen(warm, how, case, threads):
    assert warm[f"{how}: {case}"] == threads


def test_fork_while_another_thread_computes(warm):
    assert warm["busy"] == [1, 2]


def test_fork_waits_for_a_thread_that_is_compiling():
    assert job("warm_parent")["compiling"] == "answered"


def test_fork_from_c_just_as_the_cores_become_shared(warm):
    assert warm["shared cores"] == 1


def test_parent_keeps_its_threads(warm):
    assert warm["parent at the end"] == warm["parent"]


@needs_mkl
def test_choosing_the_default_number_is_a_choice_too(warm):
    assert warm["choice of the default"] == warm["parent"]


def test_programs_still_start_even_from_a_thread_without_the_gil(warm):
    assert warm["programs"] == [[0, 0, 0, 0], True, 2]


def test_worker_has_one_thread_on_apple_silicon_unless_its_parent_chose():
    assert job("apple_silicon") == [True, 1, 1]


def test_worker_that_imports_everything_after_the_fork():
    assert job("import_everything_after_the_fork") == [0, 1, 2]


@pytest.mark.parametrize("hook", [None, "1"])
@pytest.mark.parametrize("how", FORKS)
def test_worker_that_imports_torchinc_after_its_parent_used_torch(hook, how):
    results = job("late_imports", hook)
    assert results[how] == [1, 0, 2, 2, 2]
    assert results[f"{how}: chosen"] == [3, 3, 3]


def test_the_hook_guards_a_program_that_uses_torch_alone():
    assert job("late_imports", "1")["torch alone"] == 1


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_multiprocessing_worker_has_one_thread_until_it_chooses(method):
    assert job("spawned_workers", "1")[method] == [1, 1, 2]


@pytest.mark.parametrize(
    "case,threads,reason",
    [
        ("quota", 1, "the CPU quota is 1.5"),
        ("small quota", 1, "the CPU quota is 0.25"),
        ("affinity", 1, "the CPU affinity allows 1"),
        ("choice", 3, "set by torch.set_num_threads"),
    ],
)
def test_default_fits_the_container(warm, case, threads, reason):
    assert warm[case] == [threads, reason]


def test_large_quota_adds_no_threads(warm):
    assert warm["large quota"][0] == warm["parent"]


@needs_mkl
def test_small_kernels_run_on_one_core_and_leave_the_count_alone():
    within, is_restored = job("warm_parent")["one core"]
    assert "omp_get_max_threads() : 1\n" in within and "mkl_get_max_threads() : 1\n" in within
    assert is_restored


def version_1(folder, quota, period=100_000):
    return {
        f"{folder}/cpu.cfs_quota_us": f"{quota}\n",
        f"{folder}/cpu.cfs_period_us": f"{period}\n",
    }


def mount(top, point, kind, options="rw"):
    return f"36 27 0:32 {top} /{point} rw,nosuid shared:9 - {kind} cgroup {options}\n"


TOP, CPU = "sys/fs/cgroup", "sys/fs/cgroup/cpu,cpuacct"
CPU_MOUNT = mount("/docker/a1", CPU, "cgroup", "rw,cpu,cpuacct")
CONTROL_GROUPS = {
    "no files": ("", "", {}, None),
    "2": ("0::/", mount("/", TOP, "cgroup2"), {f"{TOP}/cpu.max": "150000 100000\n"}, 1.5),
    "2, no limit": ("0::/", "", {f"{TOP}/cpu.max": "max 100000\n"}, None),
    "2, tighter above": (
        "0::/pods/a:b/app",
        "",
        {
            f"{TOP}/pods/cpu.max": "max 100000",
            f"{TOP}/pods/a:b/cpu.max": "100000 50000",
            f"{TOP}/pods/a:b/app/cpu.max": "400000 100000",
            f"{TOP}/pods/neighbour/cpu.max": "1000 100000",
        },
        2,
    ),
    "2, mounted elsewhere": (
        "0::/job",
        mount("/", "cg", "cgroup2"),
        {"cg/job/cpu.max": "50000 100000"},
        0.5,
    ),
    "2, outside the namespace": ("0::/../x", "", {"sys/fs/x/cpu.max": "1000 1000"}, None),
    "1, in Docker": ("4:cpu,cpuacct:/docker/a1", CPU_MOUNT, version_1(CPU, 300_000), 3),
    "1, nested in Docker": (
        "4:cpu,cpuacct:/docker/a1/web",
        CPU_MOUNT,
        version_1(CPU, 300_000) | version_1(f"{CPU}/web", 20_000, 10_000),
        2,
    ),
    "1, no limit": ("4:cpu,cpuacct:/docker/a1", CPU_MOUNT, version_1(CPU, -1), None),
    "1, beside 2 and other controllers": (
        "5:cpuset:/other\n4:cpu:/own\n0::/",
        "",
        version_1(f"{TOP}/cpu/own", 400_000) | version_1(f"{TOP}/cpu/other", 100_000),
        4,
    ),
    "damaged": ("0::/\nnonsense", "1 2\n\n", {f"{TOP}/cpu.max": "100000 0"}, None),
}


@pytest.mark.parametrize("name", CONTROL_GROUPS)
def test_quota_is_read_from_control_groups(tmp_path, name):
    groups, mounts, files, expected = CONTROL_GROUPS[name]
    for path, text in {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts, **files}.items():
        if text:
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
    assert cpu_quota(tmp_path) == expected
