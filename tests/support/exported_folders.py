"""Exporting a pipeline, and comparing the folder with the original."""

import json
import random
import sys

import numpy
import pytest
import spacy
from annotating import ATTRIBUTES
from helpers import PROGRAMS, run
from random_pipelines import documents, random_pipeline

ODD_TEXTS = ["", "One", " ", "Zoë  paid €5\n\nin Zürich 😀", ""]
# Arguments for a Python that is to run a program, and can't import these packages.
WITHOUT_TORCH = (
    "-c",
    (
        "import runpy, sys; sys.modules.update(torch=None, torchinc=None); del sys.argv[0]; "
        "runpy.run_path(sys.argv[0], run_name='__main__')"
    ),
)
_ATTRIBUTES = ["ORTH", *ATTRIBUTES, "ENT_KB_ID"]


def export(*arguments, **options):
    return run("-m", "torchinc", "export", *arguments, timeout=900, **options)


def export_many(*folders):
    """The refusals, by the folders' names."""
    return json.loads(run(PROGRAMS / "exporting_many.py", *folders, hook="1", timeout=1800))


def installed(folder, name, root, *others):
    """The Python of a new environment, which has the export as the package `en_<name>`."""
    options = "--code", folder / "pipeline.py", "--name", name, "--version", "1", "--build", "wheel"
    run("-m", "spacy", "package", folder, root, *options, timeout=900)
    run("-m", "venv", root / "environment")
    python, (wheel,) = root / "environment/bin/python", root.glob("*/dist/*.whl")
    run("-m", "pip", "install", wheel, *others, python=python, timeout=900)
    names = run("-m", "pip", "freeze", python=python).split()
    assert not [each for each in names if "torch" in each or "transformers" in each]
    return python


def load(folder, **options):
    """In this process, and so on stock thinc."""
    if "pipeline" not in sys.modules:
        spacy.util.import_file("pipeline", folder / "pipeline.py")
    return sys.modules["pipeline"].load(folder, **options)


def annotations(pipeline, texts, tmp_path, *before, **options):
    (path := tmp_path / "texts.json").write_text(json.dumps(texts), "utf8")
    program = PROGRAMS / "annotating.py"
    return json.loads(run(*before, program, pipeline, path, **{"timeout": 900, **options}))


def agreement(found, expected):
    """For each way of calling: how many tokens have all the original's annotations, of how many."""
    assert found["names"] == expected["names"]
    counts = {}
    for way, docs in expected["results"].items():
        pairs = list(zip(found["results"][way], docs, strict=True))
        for ours, theirs in pairs:
            assert ours["cats"] == pytest.approx(theirs["cats"], abs=1e-4)
        same = [a == b for x, y in pairs for a, b in zip(x["tokens"], y["tokens"], strict=True)]
        counts[way] = sum(same), len(same)
    return counts


def assert_same_docs(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.to_array(_ATTRIBUTES).tolist() == theirs.to_array(_ATTRIBUTES).tolist()
        assert ours.cats == pytest.approx(theirs.cats, abs=1e-4)
        assert _spans(ours) == _spans(theirs)
        numpy.testing.assert_allclose(ours.tensor, theirs.tensor, atol=1e-4)


def _spans(doc):
    return {key: sorted((s.start, s.end, s.label_) for s in g) for key, g in doc.spans.items()}


def assert_same_outcome(exported, original, annotate):
    """`annotate(nlp)` gives Docs. Says whether it did: if not, both have to raise a like error."""
    random.seed(0)
    try:
        expected = list(annotate(original))
    except IndexError as error:  # thinc's `ngrams` fails on an empty document, and ours doesn't.
        assert "Out of bounds on buffer access" in str(error)
        return False
    except (ValueError, RuntimeError) as error:
        with pytest.raises(type(error)):
            list(annotate(exported))
        return False
    random.seed(0)
    assert_same_docs(annotate(exported), expected)
    return True


def export_random_pipelines(seeds, root):
    for seed in seeds:
        random_pipeline(seed).to_disk(root / str(seed))
    return export_many(*(root / str(seed) for seed in seeds))


def assert_random_pipeline_agrees(seed, root, refusals):
    original = spacy.load(root / str(seed))
    if refusal := refusals.get(str(seed)):
        # Only spacy-legacy's layer for static vectors has no graph.
        reasons = refusal.splitlines()[1:]
        assert refusal.startswith("These components can't be exported:") and reasons, refusal
        assert any("layer 'static_vectors'" in reason for reason in reasons), refusal
        assert all(r.split(":")[0].strip() in original.pipe_names for r in reasons if "--" not in r)
        return
    exported, answered = load(root / f"{seed}-onnx"), []
    batches = [1], [9], [30, 1, 2, 17, 5, 8, 3] * 3, [700, 600, 4], [3, 0, 12, 0]
    has_spans = original.has_pipe("span_ruler")
    for lengths in batches:
        for presets in 0, 0.25:

            def docs(nlp, lengths=lengths, presets=presets):
                return documents(nlp.vocab, seed, lengths, presets, has_spans)

            def one_by_one(nlp):
                return map(nlp, filter(len, docs(nlp)[:3]))

            for annotate in one_by_one, lambda nlp: nlp.pipe(docs(nlp)):
                answered.append(assert_same_outcome(exported, original, annotate))
    assert len(exported("")) == 0  # Some originals fail on a batch with no token at all.
    assert sum(answered) >= len(answered) / 3
