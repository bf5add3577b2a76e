"""Exported encoders through Inductor, which writes C++ and compiles it."""

import os
import shutil

import pytest
import torch
from exporting import assert_close, rows_of
from helpers import keys, missing, run_code

from torchinc import api
from torchinc.export import to_torch

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(torch.__version__ < "2.13", reason="Tracing a module needs torch 2.13."),
]


@pytest.fixture(autouse=True)
def compiler(monkeypatch):
    if not shutil.which(os.environ.get("CXX", "g++")):
        missing("Inductor needs a C++ compiler.")
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "1")  # No pool of processes in a child.


@torch.no_grad()
def test_torch_compile_with_its_default_backend():
    embed = api.concatenate(api.HashEmbed(4, 50, column=0), api.HashEmbed(4, 64, column=1))
    window = api.chain(api.expand_window(1), api.Maxout(8, 24, nP=2, normalize=True))
    model = api.chain(api.with_array(embed), api.with_array(api.residual(window), pad=1))
    module = to_torch(model.initialize([keys(3, 2)]), [keys(3, 2)])
    compiled = torch.compile(module, fullgraph=True, dynamic=True, options={"compile_threads": 1})
    for lengths in (9, 5, 3), (1, 20, 4, 2, 7):
        X = [keys(length, 2) for length in lengths]
        assert_close(compiled(*module.inputs_for(X)), rows_of(model.predict(X)))


def test_a_released_encoder_ahead_of_time(small_pipeline, tmp_path):
    """At other sizes than it was traced with, which a compiled package can silently depend on."""
    code = f"""
        import numpy, spacy, torch
        from torchinc.export import to_torch

        nlp = spacy.load("{small_pipeline}")
        model = nlp.get_pipe("tok2vec").model
        module = to_torch(model)
        sample = module.inputs_for([nlp.make_doc("a " * length) for length in (9, 5, 3)])
        shapes = (tuple({{0: torch.export.Dim.AUTO}} for _ in sample),)
        program = torch.export.export(module, sample, dynamic_shapes=shapes)
        path = torch._inductor.aoti_compile_and_package(program, package_path="encoder.pt2")
        compiled = torch._inductor.aoti_load_package(path)

        sentence = "Ada Lovelace lived in London."
        for texts in [sentence], ["Hello"], [sentence * 9, "", "Two words", sentence]:
            docs = [nlp.make_doc(text) for text in texts]
            expected = torch.from_numpy(numpy.concatenate(model.predict(docs)))
            found = compiled(*module.inputs_for(docs))
            torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    """
    run_code(code, hook="1", cwd=tmp_path, timeout=900)
