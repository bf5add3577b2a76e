"""A user's layer and its lowering. Releases' pickles name them, so they have to stay here."""

import torch

from torchinc.export import lowering


def forward(model, X, is_train):
    scale = model.get_param("scale")
    return X * scale, lambda dY: dY * scale


@lowering(forward)
class Scaled(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.tensor(layer.get_param("scale")))

    def forward(self, X):
        return X * self.scale
