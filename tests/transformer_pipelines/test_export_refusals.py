"""What can't be exported is refused by name, before anything is written."""

import json

import pytest
from helpers import PROGRAMS, run

REASONS = {
    "own_spans": "transformer: Its span getter, __main__.first_tokens, is not the plugin's own.",
    "own_spans_beside_another_network": "ner: It listens to a transformer that isn't exported.",
    "gaps_between_spans": "transformer: Its spans' `stride` is above their `window`",
    "own_pooling": "ner: Its pooling, 'reduce_mean>>noop', is not one of",
    "own_tokenizer": "transformer: Its tokenizer, __main__.Mine,",
    "own_piece_encoder": "transformer: Its `piece_encoder`, 'mine', is not the plugin's own.",
    "branching_on_values": "transformer: Its model can't be traced to ONNX",
    "no_transformer": "textcat: It listens to a transformer that isn't exported.",
}
ADVICE = {"own_spans_beside_another_network": "transformer ner textcat", "own_pooling": "ner"}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    root = tmp_path_factory.mktemp("refusals")
    found = json.loads(run(PROGRAMS / "transformer_refusals.py", root, hook="1", timeout=900))
    assert not (root / "exported").exists()
    return found


@pytest.mark.parametrize("change", REASONS)
def test_the_reason_and_any_advice(change, refusals):
    refusal, progress = refusals[change]
    assert REASONS[change] in refusal
    assert refusal.partition("--exclude ")[2] == ADVICE.get(change, "")
    assert progress == ["[1/3] Tracing transformer"] * (change == "branching_on_values")
