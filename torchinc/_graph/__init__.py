"""A model's computation as a graph of named operations. See docs/architecture.md.

This package knows `Model` and the kernels, and no particular layer. Other packages import from
here, and from `operations`.
"""

from .batches import OBJECT_TYPES, Kind, host_lengths, kind_of, placeholder, unpack
from .blocks import kept_graphs, leading_block, predicted_rows, refusals
from .calls import play_back
from .definitions import Definition, backend_of, find_definition, traced_as
from .guards import ABSENT
from .ir import (
    FLOATS,
    IDS,
    KEYS,
    LENGTHS,
    OBJECTS,
    UNKNOWN,
    Bag,
    Batch,
    Declined,
    Graph,
    Node,
    Operation,
    Recorded,
    Sequences,
    Value,
    values_in,
)
from .passes import optimized, with_fixed_gaps
from .reach import keeps_sequences_apart
from .run import generated
from .samples import Samples, sampled
from .trace import Refusal, Tracer, Uninitialized, layer_at

__all__ = [
    "ABSENT",
    "Bag",
    "Batch",
    "Declined",
    "Definition",
    "FLOATS",
    "Graph",
    "IDS",
    "KEYS",
    "Kind",
    "LENGTHS",
    "Node",
    "OBJECTS",
    "OBJECT_TYPES",
    "Operation",
    "Recorded",
    "Refusal",
    "Samples",
    "Sequences",
    "Tracer",
    "UNKNOWN",
    "Uninitialized",
    "Value",
    "backend_of",
    "find_definition",
    "generated",
    "host_lengths",
    "keeps_sequences_apart",
    "kept_graphs",
    "kind_of",
    "layer_at",
    "leading_block",
    "optimized",
    "placeholder",
    "play_back",
    "predicted_rows",
    "refusals",
    "sampled",
    "traced_as",
    "unpack",
    "values_in",
    "with_fixed_gaps",
]
