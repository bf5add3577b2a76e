"""With the same dropout masks, an update gives the gradients of spaCy's step-by-step one."""

import numpy
import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import Design, component, designs, example, spacys
from numpy.random import default_rng
from numpy.testing import assert_allclose
from thinc.api import to_numpy


def gradients(kind, design, examples, ours, device=None, **options):
    pipe = component(kind, design, device, **options)
    # At full size the scores are so far apart that most gradients vanish.
    projection = pipe.model.layers[0].layers[-1]
    projection.set_param("W", projection.get_param("W") / 16)
    spacy.util.fix_random_seed(0)
    losses = (type(pipe) if ours else spacys(pipe)).update(pipe, examples)
    nodes = list(pipe.model.walk())
    found = [to_numpy(node.get_grad(name)) for node in nodes for name in node.param_names]
    arrays = [*found, pipe.tok2vec.layers[0].attrs["gradient"], losses[pipe.name]]
    return arrays, pipe.model.attrs["unseen_classes"], numpy.random.random()


def assert_same_gradients(*args, **options):
    ours, theirs = (gradients(*args, each, **options) for each in (True, False))
    assert ours[1:] == theirs[1:]
    for actual, expected in zip(ours[0], theirs[0], strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        assert_allclose(actual, expected, rtol=0, atol=2e-5 * max(1, abs(expected).max()))


@pytest.mark.parametrize("kind", ["parser", "ner"])
def test_gradients(kind, backward_passes, monkeypatch):
    # Scaled by 2 rather than by 1 / 0.9, scores stay exact, and so both sides take the same moves.
    draw = spacy.ml.parser_model.NUMPY_OPS.get_dropout_mask
    monkeypatch.setattr(
        spacy.ml.parser_model.NUMPY_OPS,
        "get_dropout_mask",
        lambda shape, rate: (draw(shape, rate) > 0) * numpy.float32(2),
    )

    @settings(max_examples=60)
    @given(designs, st.lists(st.integers(1, 30), min_size=1, max_size=4), st.sampled_from([0, 8]))
    def compare(design, lengths, cut):
        rng = default_rng(design.seed)
        examples = [example(rng, length) for length in lengths]
        backward_passes.clear()
        assert_same_gradients(kind, design, examples, update_with_oracle_cut_size=cut)
        assert len(backward_passes) == 1

    compare()


@pytest.mark.parametrize("device", ["sim", "sim-mps"])
@pytest.mark.parametrize("design", [Design(), Design(upper=False, pieces=1)], ids=str)
def test_gradients_on_a_device(design, device, backward_passes):
    assert_same_gradients("parser", design, [example(default_rng(0), 12)], device=device)
    assert backward_passes


@pytest.mark.parametrize("kind", ["parser", "ner"])
def test_crossings_do_not_grow_with_the_steps(kind):
    from torchinc.testing import count_activity

    pipe, counts = component(kind, Design(late_labels=("late",)), "sim"), []
    for length in 5, 50:
        with count_activity() as activity:
            pipe.update([example(default_rng(0), length)])
        counts.append((activity.to_host, activity.to_device))
    assert counts == [(2, 3)] * 2  # One of each is the encoder's.
