"""Thread counts and forks."""

import pytest
from helpers import run, run_code

from torchinc.kernels.one_core import _SETTERS


def test_forked_child_does_not_hang():
    code = """
        import multiprocessing, numpy, torch, torchinc.api
        torch.set_num_threads(2)
        model, X = torchinc.api.Gelu(300, 300).initialize(), numpy.ones((3000, 300), "f")
        model.predict(X)
        child = multiprocessing.get_context("fork").Process(target=model.predict, args=(X,))
        child.start()
        child.join()
        print(child.exitcode, torch.get_num_threads())
    """
    assert run_code(code, timeout=60) == "0 2"


def test_small_kernels_leave_the_thread_count_alone():
    code = """
        import contextlib, torch
        from torchinc.kernels.one_core import on_one_core
        torch.set_num_threads(3)
        before = torch.__config__.parallel_info()
        with contextlib.suppress(RuntimeError):
            on_one_core(torch.mm, torch.ones(2, 3), torch.ones(2, 3))
        print(on_one_core(torch.get_num_threads), torch.__config__.parallel_info() == before)
    """
    assert run_code(code) == f"{1 if _SETTERS else 3} True"


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
@pytest.mark.parametrize(
    ("choice", "threads"),
    [("", "1"), ("torch.set_num_threads(97)", "97"), ("os.environ['OMP_NUM_THREADS'] = '2'", "2")],
)
def test_a_worker_has_one_thread_unless_told_otherwise(
    tmp_path, monkeypatch, method, choice, threads
):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (tmp_path / "job.py").write_text(f"""
import multiprocessing, os

def work():
    {choice if "environ" in choice else ""}
    import torch
    {choice}
    import thinc.api
    print(torch.get_num_threads())

if __name__ == "__main__":
    multiprocessing.get_context({method!r}).Process(target=work).start()
""")
    assert run(tmp_path / "job.py", hook="1") == threads
