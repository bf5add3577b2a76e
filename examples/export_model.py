"""Take a model out of torchinc: as a torch module, and then as an ONNX file.

Usage: python examples/export_model.py [FOLDER]. It needs: pip install "torchinc[export]"
"""

import os
import sys
from pathlib import Path

import numpy
import torch

from torchinc.api import HashEmbed, Linear, Maxout, chain, list2ragged, reduce_mean, with_array
from torchinc.export import to_torch

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reads it as it is imported.

import onnxruntime

path = Path(*sys.argv[1:], "classifier.onnx")
encoder = with_array(chain(HashEmbed(32, 1000), Maxout(32, 32, normalize=True)))
model = chain(encoder, list2ragged(), reduce_mean(), Linear(3, 32)).initialize()


def random_texts(*lengths):
    return [numpy.random.randint(0, 2**64, length, dtype="uint64") for length in lengths]


# The module takes all the keys end to end, and each text's length.
module = to_torch(model)
torch.onnx.export(
    module,
    module.inputs_for(random_texts(4, 7, 2)),
    path,
    input_names=["keys", "lengths"],
    dynamic_shapes=(({0: "tokens"}, {0: "texts"}),),
    external_data=False,
    verbose=False,
)

# From here on, nothing needs torch.
texts = random_texts(9, 1, 30, 5)
inputs = {
    "keys": numpy.concatenate(texts).view("int64"),
    "lengths": numpy.array([len(text) for text in texts]),
}
(scores,) = onnxruntime.InferenceSession(path).run(None, inputs)
print("Largest difference from the model:", abs(scores - model.predict(texts)).max())
