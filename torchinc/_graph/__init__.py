"""A model's computation as a graph of named operations. See docs/architecture.md.

This package knows `Model` and the kernels, and no particular layer. It exports what a layer's
lowering needs, and `leading_block`, by which `chain` runs graphs.
"""

from .blocks import leading_block, refusals
from .calls import play_back
from .ir import Bag, Batch, Declined, Operation, Sequences, Value
from .lower import Builder, lowering

__all__ = [
    "Bag",
    "Batch",
    "Builder",
    "Declined",
    "Operation",
    "Sequences",
    "Value",
    "leading_block",
    "lowering",
    "play_back",
    "refusals",
]
