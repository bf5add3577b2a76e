import importlib.util

import pytest
import torch
from helpers import ROOT, run, run_code
from ranks import finish, ranks


def test_model_without_spacy_learns():
    assert float(run(ROOT / "examples/no_spacy.py").split()[-1]) > 0.95


@pytest.mark.slow
def test_demo():
    output = run(ROOT / "examples/spacy_demo.py", hook="1")
    assert "Running on torchinc" in output
    assert "('Lisbon', 'CITY')" in output


@pytest.mark.slow
def test_profile_example(tmp_path):
    output = run(ROOT / "examples/profile_model.py", tmp_path)
    assert "gelu#3 backprop" in output
    assert "Slowest layer: " in output
    assert {path.name for path in tmp_path.iterdir()} == {"profile.html", "trace.json"}


@pytest.mark.slow
def test_fine_tuning_gives_a_pipeline_for_stock_thinc(tmp_path, small_pipeline):
    output = run(ROOT / "examples/fine_tune_encoder.py", tmp_path, hook="1")
    assert float(output.split()[-1]) > 0.95
    code = f"""
        import spacy
        names = {small_pipeline!r}, {str(tmp_path)!r}
        old, new = (spacy.load(name)("Will the driver leave early?") for name in names)
        print(abs(old.tensor - new.tensor).max() > 0.01, *(token.tag_ for token in new))
    """
    assert run_code(code) == "True MD DT NN VB RB ."


@pytest.mark.slow
def test_distributed_training_goes_on_from_its_checkpoint(tmp_path):
    for count, epochs in (2, 10), (1, 20):
        with ranks(count, ROOT / "examples/distributed_training.py", tmp_path / "run") as processes:
            output, *_ = map(finish, processes)
        assert f"after {epochs} epochs" in output and float(output.split()[-1]) > 0.95


@pytest.mark.slow
def test_a_new_layer_trains_in_a_tagger_and_exports(tmp_path):
    script = ROOT / "examples/new_layer.py"
    assert run(script, hook="1", cwd=tmp_path) == "['PRON', 'AUX', 'VERB']"
    if torch.__version__ < "2.13" or not importlib.util.find_spec("onnxscript"):
        pytest.skip("Export needs torch 2.13 and torchinc[export].")
    run("-m", "torchinc", "export", "gated_tagger", "out", "--code", script, cwd=tmp_path)
    code = """
        import sys
        sys.path.insert(0, "out")
        import pipeline
        print(*(token.tag_ for token in pipeline.load("out")("a fish can")))
    """
    assert run_code(code, cwd=tmp_path) == "DET NOUN NOUN"


def test_editing_a_model():
    assert run(ROOT / "examples/edit_model.py") == "Layers: gelu gelu softmax\nOutput shape: (2, 3)"


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_bilstm_tagger(device):
    trained, moved = run(ROOT / "examples/bilstm_tagger.py", device).splitlines()
    assert trained.replace("TorchOps", "NumpyOps") == moved
    assert float(moved.split()[-1]) > 0.95


def test_switching_over(small_pipeline):
    script = ROOT / "examples/switch_over.py"
    on_thinc = run_code(script.read_text().replace("torchinc.install()", ""))
    assert run(script) == on_thinc.replace("Running on thinc", "Running on torchinc") != on_thinc
