"""An export's session, as it shares batches out among onnxruntime's threads."""

import threading
from unittest.mock import patch

import numpy
import pytest

pytest.importorskip("onnxscript")

from torchinc._spacy.export import onnx_files
from torchinc._spacy.export.builder import INT64
from torchinc._spacy.export.loader import pipeline as loader

SQUARES = numpy.arange(100) ** 2


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    with onnx_files.written(path := tmp_path_factory.mktemp("graph") / "squares.onnx") as op:
        op.output("squares", op.Gather(SQUARES, op.input("ids", INT64, "rows")), INT64, "rows")
    return str(path)


def session_of(graph, threads):
    return loader.Session(graph, {}, threads, ["CPUExecutionProvider"])


def batches_of(numbers):
    return [{"ids": numpy.array([number], "int64")} for number in numbers]


def squares(session, batches):
    return [result.item() for (result,) in session.run(["squares"], batches)]


@pytest.mark.parametrize("threads", [0, 1, 2, 4])
def test_results_come_in_order(threads, graph):
    session = session_of(graph, threads)
    for count in *range(8), 100:
        assert squares(session, batches_of(range(count))) == SQUARES[:count].tolist()


@pytest.mark.parametrize("count, is_shared", [(2, False), (3, True), (50, True)])
def test_workers_take_batches_if_there_are_more_than_threads(count, is_shared, graph):
    session = session_of(graph, 2)
    with patch.object(session._session, "run", wraps=session._session.run) as on_this_thread:
        squares(session, batches_of(range(count)))
    assert (on_this_thread.call_count < count) == is_shared


@pytest.mark.parametrize("fault", [{"ids": numpy.array([100])}, {}], ids=["running", "starting"])
@pytest.mark.parametrize("place", [0, 1, 5, 9])
def test_an_error_is_the_same_on_any_thread(place, fault, graph):
    batches, session = batches_of(range(10)), session_of(graph, 3)
    batches[place] = fault
    with pytest.raises(Exception) as alone:
        squares(session_of(graph, 1), batches)
    with pytest.raises(alone.type):
        squares(session, batches)
    assert squares(session, batches_of(range(10))) == SQUARES[:10].tolist()


def test_request_threads_share_a_session(graph):
    session, found = session_of(graph, 2), []

    def serve():
        found.extend(squares(session, batches_of(range(100))) for _ in range(10))

    callers = [threading.Thread(target=serve) for _ in range(4)]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, callers))
    assert found == [SQUARES.tolist()] * 40
