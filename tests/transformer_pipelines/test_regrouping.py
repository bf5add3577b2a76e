"""Grouped by length or left alone, small random transformers give what they give on thinc."""

import functools
import os
import pickle
from unittest.mock import patch

import numpy
import pytest
from helpers import PROGRAMS, SUPPORT, assert_same, run

from torchinc._padding.groups import ON_CPU
from torchinc._padding.hugging_face import ARCHITECTURES

DEVICE = os.environ.get("TEST_DEVICES", "sim").split()[0]
ON_BOTH = [
    *(f"hf-{name}" for name in ("Bert", "DistilBert", "Roberta", "DebertaV2", "Bert-everything")),
    *("curated-Roberta", "curated-Bert-everything"),
]
GROUPED = [
    *(f"hf-{name}{head}" for name in ARCHITECTURES for head in ("", "-sequences", "-tokens")),
    *(f"hf-Bert-{variant}" for variant in ("everything", "truncated", "embedded", "copied")),
    "hf-Bert-kernel",
    *(f"curated-{name}" for name in ("Albert", "Bert", "Camembert", "Roberta", "Xlmr")),
    *(f"curated-Bert-{variant}" for variant in ("everything", "embedded", "copied")),
]
EDITS = {
    "layer": "Mixing, which may depend on padding",
    "hook": "has a hook",
    "forward": "has had its forward method replaced",
    "converter": "its wrapper is not the one",
    "off": "TORCHINC_REGROUP is 0",
}
LEFT_ALONE = {
    "hf-ConvBert": "ConvBertModel is not known",
    "hf-FNet": "FNetModel is not known",
    "hf-Bert-left": "its tokenizer pads on the left",
    "hf-Bert-decoder": "its config sets is_decoder",
    "hf-Bert-subclass": "BertModel is not known",
    "curated-Bert-subclass": "CuratedTransformer, which may depend on padding",
    "curated-Bert-unmasked": "doesn't mask the id",
    **{f"{each}-Bert-{edit}": why for each in ("hf", "curated") for edit, why in EDITS.items()},
}
DEPEND_ON_PADDING = "hf-ConvBert", "hf-FNet", "hf-Bert-left", "hf-Bert-layer", "hf-Bert-hook"
CASES = {"numpy": [*GROUPED, *LEFT_ALONE], DEVICE: [*ON_BOTH, "hf-ConvBert", "hf-Bert-left"]}


def on_each_backend(cases):
    pairs = [(backend, case) for backend in CASES for case in CASES[backend] if case in cases]
    names = [f"{'default_' if each == 'numpy' else 'device_'}{case}" for each, case in pairs]
    return pytest.mark.parametrize(("backend", "case"), pairs, ids=names)


@pytest.fixture(scope="module")
def results(request, tmp_path_factory):
    """Gives thinc's results and ours. One process runs all of a backend's selected cases."""
    wanted = [getattr(item, "callspec", None) for item in request.session.items]
    wanted = {(each.params.get("backend"), each.params.get("case")) for each in wanted if each}

    @functools.cache
    def computed(backend, hook):
        cases = {case for each, case in wanted if case and (each == backend or not hook)}
        folder, program = tmp_path_factory.mktemp("results"), PROGRAMS / "transformer_jobs.py"
        path = os.pathsep.join(filter(None, [str(SUPPORT), os.environ.get("PYTHONPATH")]))
        with patch.dict(os.environ, PYTHONPATH=path):
            run(program, "results", backend, *sorted(cases), hook=hook, cwd=folder)
        return pickle.loads((folder / "results").read_bytes())

    def results(backend, case):
        pair = computed("numpy", None)[case], computed(backend, "1")[case]
        for found in pair:
            assert isinstance(found, dict), found
        return pair

    return results


def with_zeros_for_padding(fields):
    def masked(value):
        if isinstance(value, list | tuple):
            return type(value)(map(masked, value))
        shapes = {2: (len(mask), 1), 3: (*mask.shape, 1), 4: (len(mask), 1, -1, 1)}
        return value if value.ndim == 2 else value * mask.reshape(shapes[value.ndim])

    mask = fields.get("mask")
    return fields if mask is None else {name: masked(value) for name, value in fields.items()}


def assert_alike(ours, theirs, expected_from=lambda fields: fields):
    for name in "type", "tags":
        assert ours.get(name) == theirs.get(name)
    outputs = ([each.get("batch", {}), *each.get("docs", [])] for each in (ours, theirs))
    for actual, expected in zip(*outputs, strict=True):
        assert list(actual) == list(expected)
        assert_same(list(actual.values()), list(expected_from(expected).values()), atol=5e-5)
    if "gradients" in theirs:
        assert len({tag for tags in theirs["tags"] for tag in tags}) > 1
        assert ours["losses"] == [pytest.approx(each, rel=1e-4) for each in theirs["losses"]]
        largest = max(abs(gradient).max() for gradient in theirs["gradients"])
        assert largest > 0.1
        assert_same(ours["gradients"], theirs["gradients"], atol=1e-5 * largest)


@on_each_backend(GROUPED)
def test_groups_give_thincs_results_with_less_work(results, backend, case):
    theirs, ours = results(backend, case)
    assert_alike(ours, theirs, with_zeros_for_padding)
    pieces = [numpy.prod(each["shapes"], axis=1) for each in (ours, theirs)]
    assert pieces[0].max() <= ON_CPU.largest < pieces[1].max()
    assert pieces[0].sum() < 0.8 * pieces[1].sum()
    assert "Spans of transformer: grouped by length." in ours["report"]
    assert "Attention)" in ours["report"]  # The profile still sees into the module.
    # So a grad scaler scales, unscales and waits for the device as often as on thinc.
    assert ours.get("backward passes") == theirs.get("backward passes")


@on_each_backend(LEFT_ALONE)
def test_other_models_are_left_alone(results, backend, case):
    theirs, ours = results(backend, case)
    assert_alike(ours, theirs)
    assert ours["shapes"] == theirs["shapes"]
    report = " ".join(ours["report"].split())
    assert "Spans of transformer: padded to the longest, as" in report
    assert LEFT_ALONE[case] in report
    if case in DEPEND_ON_PADDING:  # The first text was also annotated alone, with no padding.
        padded, alone = theirs["docs"][0], theirs["docs"][-1]
        real = (each["last_hidden_state"][each["mask"] > 0] for each in (padded, alone))
        assert abs(numpy.subtract(*real)).max() > 0.01
