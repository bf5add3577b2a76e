"""Where an export may be written, and what its graphs may contain."""

import os
import shutil
import subprocess
import sys

import numpy
import pytest
import spacy
import torch
from exported_folders import load
from random_pipelines import initialized, named

onnx = pytest.importorskip("onnx")

from torchinc._spacy.export import folder, onnx_files  # noqa: E402
from torchinc.export import ExportError  # noqa: E402


def test_only_an_untouched_export_may_be_replaced(tmp_path):
    folder.check_target(tmp_path / "new")
    folder.check_target(tmp_path)
    (script := tmp_path / "pipeline.py").write_text("ours")
    with pytest.raises(ExportError, match=r"has pipeline\.py, which is not from an earlier"):
        folder.check_target(tmp_path)
    folder._write_description(spacy.blank("en"), {}, tmp_path)
    folder.check_target(tmp_path)
    for path in script, tmp_path / "notes.txt":
        path.write_text("theirs")
        with pytest.raises(ExportError, match=path.name):
            folder.check_target(tmp_path)
    with pytest.raises(ExportError, match="is a file"):
        folder.check_target(script)


@pytest.mark.slow
def test_a_mount_point_is_exported_to_and_over(tmp_path):
    """In a mount namespace of its own."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("It needs a mount namespace.")
    nlp = spacy.blank("en")
    bag = named("TextCatBOW.v3", exclusive_classes=True, ngram_size=1, no_output_layer=False)
    nlp.add_pipe("textcat", config={"model": bag | {"length": 64}})
    initialized(nlp).to_disk(tmp_path / "original")
    for name in "disk/lost+found", "mounted":
        os.makedirs(tmp_path / name)
    export = '"$0" -m torchinc export original mounted'
    script = f"mount --bind disk mounted && {export} && {export}"
    subprocess.run([*unshare, "sh", "-c", script, sys.executable], cwd=tmp_path, check=True)
    assert load(tmp_path / "disk")("Ada ran").cats == pytest.approx(nlp("Ada ran").cats, abs=1e-4)
    assert (tmp_path / "disk/lost+found").is_dir() and not any((tmp_path / "mounted").iterdir())


@pytest.mark.parametrize("shape, depth", [((3, 50), 1), ((3, 4, 50), 2), ((3, 2), 2)])
def test_repeated_indices_are_added_up_on_threads(shape, depth, tmp_path):
    import onnxruntime

    rng = numpy.random.default_rng(0)
    indices = numpy.stack([rng.integers(-size, size, (40, 100)) for size in shape[:depth]], -1)
    updates = rng.integers(9, size=(40, 100, *shape[depth:])).astype("f")
    expected = torch.ones(shape).index_put_(
        tuple(torch.from_numpy(indices).unbind(-1)), torch.from_numpy(updates), accumulate=True
    )
    inputs = {"data": numpy.ones(shape, "f"), "indices": indices, "updates": updates}
    with onnx_files.written(tmp_path / "plain.onnx") as op:
        for name, array in inputs.items():
            op.input(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), *array.shape)
        op.output("sums", op.ScatterND(*inputs, reduction="add"), onnx.TensorProto.FLOAT, *shape)
    with onnx_files.written(
        tmp_path / "safe.onnx", onnx_files.ir.load(tmp_path / "plain.onnx")
    ) as op:
        assert "ScatterND" not in {node.op_type for node in op.graph.node}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    session = onnxruntime.InferenceSession(tmp_path / "safe.onnx", options)
    assert session.run(None, inputs)[0].tolist() == expected.tolist()
