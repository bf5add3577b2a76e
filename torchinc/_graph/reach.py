"""Whether a sequence's results depend on the sequences that lie beside it in a batch."""

import math
from collections.abc import Hashable, Sequence

from .ir import LENGTHS, OBJECTS, Node, Value
from .operations import ADD_GAPS, DROP_GAPS


def sufficient_gaps(nodes: Sequence[Node]) -> set[Hashable]:
    """The batch dimensions of padded rows whose gaps are too wide for any window to see past."""
    found = set()
    reaches: dict[Value, float] = {}  # How many rows on either side a value depends on.
    for node in nodes:
        given = [reaches[value] for value in node.inputs if value in reaches]
        if node.operation is ADD_GAPS:
            reaches[node.outputs[0]] = 0
        elif node.operation is DROP_GAPS:
            if max(given, default=math.inf) <= node.options["pad"]:
                found.add(node.inputs[0].batch_dim)
        elif given:
            own = node.reach if node.operation.is_rowwise else math.inf
            reaches.update(dict.fromkeys(node.outputs, max(given) + own))
    return found


def keeps_sequences_apart(nodes: Sequence[Node]) -> bool:
    """Whether each sequence is sure to get the same results in any batch, up to rounding."""
    padded = sufficient_gaps(nodes)
    return all(_stays_within_sequences(node, padded) for node in nodes)


def _stays_within_sequences(node: Node, padded: set[Hashable]) -> bool:
    operation, batch_dim = node.operation, node.outputs[0].batch_dim
    if operation is ADD_GAPS or (operation.is_rowwise and node.reach):
        return batch_dim in padded
    # Any other operation has to be told where the sequences end, by their lengths or their Docs.
    is_told = any(each.dtype in (LENGTHS, OBJECTS) for each in node.inputs)
    is_known = not (operation.is_random or operation.may_mix_sequences)
    return operation.is_rowwise or (is_told and is_known)
