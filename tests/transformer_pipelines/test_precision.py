"""Both plugins' pipelines in bfloat16, which is forced on, and in the profile."""

import pytest

NARROWED = """
import numpy, transformer_jobs as jobs
from unittest.mock import patch
from torch.utils._pytree import tree_leaves
from torchinc.kernels import hardware
from torchinc.nn import use_precision

exact = jobs.results({plugin!r}, "Bert", "everything")
with patch.object(hardware, "has_fast_bfloat16", lambda _: True), use_precision("bfloat16"):
    narrow = jobs.results({plugin!r}, "Bert", "everything")
for field in "docs", "gradients":
    pairs = list(zip(tree_leaves(narrow[field]), tree_leaves(exact[field]), strict=True))
    assert all((ours.dtype, ours.shape) == (full.dtype, full.shape) for ours, full in pairs)
    ours, full = (numpy.concatenate([each.ravel() for each in side]) for side in zip(*pairs))
    error = numpy.linalg.norm(ours - full) / numpy.linalg.norm(full)
    assert 1e-6 < error < 0.05, (field, error)
"""
PROFILED = """
import tiny_transformers as tiny, transformer_jobs as jobs
from torchinc.inspection import summary
from torchinc.profiling import profile

nlp = jobs.pipeline({plugin!r}, {architecture!r}, "")
with jobs.noting_shapes() as shapes, profile(nlp) as report:
    nlp.update(tiny.examples(nlp, tiny.texts()))
rows = {{row.name.split()[0]: row for row in report.rows}}
assert len(shapes) > 1  # The spans are still grouped.
for name in {parts!r}:
    assert rows[name].forward.calls == rows[name].backprop.calls == 2 * len(shapes), name
    assert f" {{name}} " in str(summary(nlp))
"""


@pytest.mark.parametrize("plugin", ["curated", "hf"])
def test_all_that_users_read_is_float32_and_close(jobs, tmp_path, plugin):
    jobs.run_code(tmp_path, NARROWED.format(plugin=plugin))


@pytest.mark.parametrize(
    ("plugin", "architecture", "parts"),
    [("curated", "Roberta", ["mha", "ffn"]), ("hf", "DistilBert", ["attention", "ffn"])],
)
def test_attention_and_feed_forward_have_rows(jobs, tmp_path, plugin, architecture, parts):
    jobs.run_code(tmp_path, PROFILED.format(plugin=plugin, architecture=architecture, parts=parts))
