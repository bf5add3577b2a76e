from helpers import ROOT, run


def test_model_without_spacy_learns():
    assert float(run(ROOT / "examples/no_spacy.py").split()[-1]) > 0.95


def test_demo():
    output = run(ROOT / "examples/spacy_demo.py", hook="1")
    assert "Running on torchinc" in output
    assert "('Lisbon', 'CITY')" in output


def test_profile_example(tmp_path):
    output = run(ROOT / "examples/profile_model.py", tmp_path)
    assert "gelu#3 backprop" in output
    assert "Slowest layer: " in output
    assert {path.name for path in tmp_path.iterdir()} == {"profile.html", "trace.json"}
