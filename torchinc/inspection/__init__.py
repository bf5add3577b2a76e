"""Seeing what a model or a spaCy pipeline is made of."""

from typing import Any

from ._summary import Summary

__all__ = ["Summary", "summary"]


def summary(model_or_nlp: Any) -> Summary:
    """The layers as they are now. Print it for a table, or draw it with `to_svg` or `to_html`.

    >>> from torchinc.api import Relu, Softmax, chain, clone
    >>> print(summary(chain(clone(Relu(8, 8), 3), Softmax(2, 8)).initialize()))
    layer                dimensions  parameters  dtype    device  runs
    chain#1                                 234
      3 times: #3 to #5                     216
        relu#3           nI=8 nO=8           72  float32  cpu     fused
      softmax#6          nI=8 nO=2           18  float32  cpu     fused
    <BLANKLINE>
    234 parameters in 6 layers.
    """
    return Summary(model_or_nlp)
