import pickle
import sys
import textwrap
from types import SimpleNamespace

import pytest
import rank_jobs
from helpers import assert_same
from rank_jobs import backpropagate, batches, build, weights
from ranks import finish, ranks

from torchinc import api, distributed
from torchinc.distributed import _interface

pytestmark = pytest.mark.slow


def on_two_ranks(job, folder, **environment):
    with ranks(2, rank_jobs.__file__, job, folder, **environment) as processes:
        list(map(finish, processes))
    return [pickle.loads((folder / rank).read_bytes()) for rank in "01"]


def in_one_process(steps, optimizer):
    model = build(0)
    for group in steps:
        for X in group:
            backpropagate(model, X, 1 / len(group))
        model.finish_update(optimizer)
    return weights(model)


@pytest.mark.parametrize("device", ["", "sim"])
def test_ranks_with_unequal_shards_and_missing_gradients(tmp_path, device):
    first, second = on_two_ranks("average", tmp_path, TORCHINC_DEVICE=device)
    assert_same(first, second, atol=0)
    assert [each.tobytes() for each in first] == [each.tobytes() for each in second]
    Xs = batches()
    assert_same(first, in_one_process([Xs[:2], Xs[2:4], Xs[4:]], api.Adam(0.1, L2=0.1)))


def test_distributed_data_parallel(tmp_path):
    first, second = on_two_ranks("ddp", tmp_path)
    assert [each.tobytes() for each in first] == [each.tobytes() for each in second]
    assert_same(first, in_one_process([batches()[:2], batches()[2:4]], api.SGD(0.1, grad_clip=0)))


def test_models_that_differ_are_refused_on_each_rank(tmp_path):
    assert all("models differ" in message for message in on_two_ranks("mismatch", tmp_path))


def test_a_silent_rank_times_out(tmp_path):
    with ranks(2, rank_jobs.__file__, "freeze", tmp_path) as (first, _):
        assert "Rank 0 lost contact" in finish(first, succeeds=False)


def test_a_rank_of_an_older_version_is_refused(tmp_path):
    with ranks(2, rank_jobs.__file__, "join_an_older_version", tmp_path) as (first, second):
        assert "rank 1 has an older one" in finish(first, succeeds=False)
        finish(second, succeeds=False)


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere the choice is gloo's.")
@pytest.mark.parametrize(
    "own,chosen,meeting,expected",
    [
        (None, None, [None, "127.0.0.1"], "lo"),
        (None, None, [None, None], None),
        (None, "yours", ["127.0.0.1"], "yours"),
        ("192.0.2.1", None, ["127.0.0.1"], None),
    ],
)
def test_an_interface_is_chosen_only_where_gloo_has_none(
    monkeypatch, own, chosen, meeting, expected
):
    environment = {_interface.VARIABLE: chosen} if chosen else {}
    monkeypatch.setattr(_interface, "os", SimpleNamespace(environ=environment))
    monkeypatch.setattr(_interface, "outward_address", lambda name: own)
    _interface.choose_interface(meeting)
    assert environment.get(_interface.VARIABLE) == expected


def test_one_process_needs_no_set_up():
    distributed.init()
    assert (distributed.rank(), distributed.world_size()) == (0, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rank_jobs._weights, "_BUCKET_BYTES", 60)  # So that it is put back.
        alone = rank_jobs.average()
    assert_same(alone, in_one_process([[X] for X in batches()], api.Adam(0.1, L2=0.1)), atol=0)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the threads' names from /proc.")
def test_leaving_ends_the_groups_threads():
    code = """
        import pathlib
        from torchinc.distributed import _group

        def has_threads():
            paths = pathlib.Path("/proc/self/task").glob("*/comm")
            return any("gloo" in path.read_text() for path in paths)

        _group.init()
        import torch.distributed.nn.functional  # As transformers does.
        before = has_threads()
        _group.leave()
        print(before, has_threads())
    """
    with ranks(1, "-c", textwrap.dedent(code), WORLD_SIZE="1") as (process,):
        assert finish(process).strip() == "True False"
