"""Edit a built model: find layers with `walk`, and swap them with `replace_node`."""

import numpy

from torchinc.api import Gelu, Relu, Softmax, chain, residual

X = numpy.ones((2, 8), "float32")
model = chain(Relu(8), residual(Relu(8)), Softmax(3)).initialize(X)

# Collect the nodes first, as the edits change the tree that `walk` is going through.
for old in [node for node in model.walk() if node.name == "relu"]:
    new = Gelu(old.get_dim("nO"), old.get_dim("nI"))
    for name in old.param_names:
        new.set_param(name, old.get_param(name))
    model.replace_node(old, new)

print("Layers:", *(node.name for node in model.walk(order="dfs_pre") if node.param_names))
print("Output shape:", model.predict(X).shape)
