"""Run this under the hook to add a release's export of the tiny pipeline to tests/data."""

import json
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pickled_pipeline import TEXT, annotations, build

import torchinc
from torchinc.export import to_torch

if __name__ == "__main__":
    archive = Path(__file__).parents[1] / f"data/{torchinc.__version__}.export.zip"
    assert not archive.exists()
    nlp = build()
    with tempfile.TemporaryDirectory() as saved, tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        nlp.to_disk(saved)
        subprocess.check_call([sys.executable, "-m", "torchinc", "export", saved, folder / "onnx"])
        encoder = nlp.get_pipe("tok2vec").model
        (folder / "encoder.pickle").write_bytes(pickle.dumps(to_torch(encoder)))
        rows = encoder.predict([nlp.make_doc(TEXT)])[0].tolist()
        expected = {"annotations": annotations(nlp), "rows": rows}
        (folder / "expected.json").write_text(json.dumps(expected))
        shutil.make_archive(str(archive.with_suffix("")), "zip", folder)
