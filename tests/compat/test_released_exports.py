"""What a release exported from a spaCy pipeline. `programs/exported_pipeline.py` adds one."""

import json
import shutil

import numpy
import pytest
from helpers import PROGRAMS, ROOT, assert_same, run_code


@pytest.fixture(params=["10.0.0.2", "10.0.0.3"])
def stored(request, tmp_path):
    """The unpacked folder, and what the original pipeline gave."""
    shutil.unpack_archive(ROOT / f"tests/data/{request.param}.export.zip", tmp_path)
    return tmp_path, json.loads((tmp_path / "expected.json").read_text())


def test_a_pickled_encoder_gives_what_it_gave(stored):
    folder, expected = stored
    code = f"""
        import pickle, spacy
        from pickled_pipeline import TEXT
        module = pickle.load(open({str(folder / "encoder.pickle")!r}, "rb"))
        docs = [spacy.blank("xx").make_doc(TEXT)]
        print(module(*module.inputs_for(docs)).tolist())
    """
    rows = json.loads(run_code(code, hook="1", cwd=PROGRAMS))
    assert_same(numpy.array(rows), numpy.array(expected["rows"]))


@pytest.mark.parametrize(
    "loader",
    ["import pipeline", "from torchinc._spacy.export.loader import pipeline"],
    ids=["its own loader", "today's loader"],
)
def test_a_folder_annotates_as_it_did(stored, loader):
    pytest.importorskip("onnxruntime")
    folder, expected = stored
    code = f"""
        import json, sys
        from pickled_pipeline import annotations
        sys.path.append(folder := {str(folder / "onnx")!r})
        {loader}
        print(json.dumps(annotations(pipeline.load(folder))))
    """
    assert json.loads(run_code(code, hook="1", cwd=PROGRAMS)) == expected["annotations"]


def test_a_folder_may_be_exported_over(stored):
    pytest.importorskip("onnxscript")
    from torchinc._spacy.export.folder import check_target
    from torchinc.export import ExportError

    check_target(folder := stored[0] / "onnx")
    (folder / "pipeline.py").write_text("edited")
    with pytest.raises(ExportError, match="has been changed"):
        check_target(folder)


def test_both_formats_in_one_process(tmp_path):
    pytest.importorskip("onnxruntime")
    for release in "10.0.0.2", "10.0.0.3":
        shutil.unpack_archive(ROOT / f"tests/data/{release}.export.zip", tmp_path / release)
    code = f"""
        import json, pathlib, spacy
        from pickled_pipeline import annotations
        releases = sorted(pathlib.Path({str(tmp_path)!r}).iterdir())
        files = [each / "onnx/pipeline.py" for each in releases]
        loaders = [spacy.util.import_file("pipeline", file) for file in files]
        for nlp, release in zip([loader.load() for loader in loaders], releases):
            expected = json.loads((release / "expected.json").read_text())
            print(list(map(list, annotations(nlp))) == expected["annotations"])
    """
    assert run_code(code, cwd=PROGRAMS).split() == ["True", "True"]
