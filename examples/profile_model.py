"""Find a model's slowest layer, and see the torch operators behind it.

Usage: python examples/profile_model.py [FOLDER]

With a folder, it also writes a chart and a trace for https://ui.perfetto.dev there.
"""

import sys
from pathlib import Path

import numpy
import torch

from torchinc.api import Adam, Gelu, Linear, Softmax, chain
from torchinc.profiling import profile

X = numpy.random.default_rng(0).normal(size=(512, 32)).astype("float32")
Y = numpy.eye(2, dtype="float32")[(X[:, 0] > 0).astype(int)]
model = chain(Linear(512), Gelu(2048), Softmax()).initialize(X, Y)
optimizer = Adam()

# Without each_node, the three layers would be one fused row.
with torch.profiler.profile() as tracer, profile(model, each_node=True) as report:
    for _ in range(10):
        guesses, backprop = model.begin_update(X)
        backprop((guesses - Y) / len(X))
        model.finish_update(optimizer)

print(tracer.key_averages().table(sort_by="cpu_time_total", row_limit=12))
print(report)

for folder in map(Path, sys.argv[1:]):
    report.to_html(folder / "profile.html")
    tracer.export_chrome_trace(str(folder / "trace.json"))
