"""On a torch that is too old for the simulator, skip the tests that ask for it.

A test needs the simulator if it meets the simulator's refusal, here or in a child process. So
nothing has to be marked, and no other failure is hidden.
"""

import pytest

from torchinc._arrays.simulator import IS_AVAILABLE, NEEDS_NEWER_TORCH


def is_refusal(error):
    if error is None:
        return False
    if grouped := getattr(error, "exceptions", None):  # hypothesis reports several at once.
        return all(map(is_refusal, grouped))
    return NEEDS_NEWER_TORCH in str(error) or is_refusal(error.__cause__ or error.__context__)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Exception as error:
        if not IS_AVAILABLE and is_refusal(error):
            pytest.skip(f"{NEEDS_NEWER_TORCH}.")
        raise


pytest_runtest_setup = pytest_runtest_call
