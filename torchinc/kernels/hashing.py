"""MurmurHash, bit for bit as thinc has it.

torch has almost no unsigned arithmetic, so keys are the int64 with the same bits. Sums, products
and left shifts agree with the unsigned ones; right shifts are masked to clear the sign.
"""

import torch
from torch import Tensor

_LOW_32 = 0xFFFFFFFF


def _signed(bits: int) -> int:
    return (bits + 2**63) % 2**64 - 2**63


def _shift_right(keys: Tensor, by: int) -> Tensor:
    return (keys >> by).bitwise_and_((1 << (64 - by)) - 1)


def _fold_(state: Tensor, by: int) -> Tensor:
    return state.bitwise_xor_(_shift_right(state, by))


def hash_words(keys: Tensor, seed: Tensor | int) -> Tensor:
    """(...) -> (..., 4): the 32-bit words of each key's 128-bit MurmurHash3, as int64.

    `seed` is below 2**32, and broadcasts against the keys.
    """
    block = keys * _signed(0x87C37B91114253D5)
    block = (block << 31).bitwise_or_(_shift_right(block, 33)).mul_(_signed(0x4CF5AD432745937F))
    start = seed ^ 8  # The key's length in bytes.
    first = block.bitwise_xor_(start).add_(start)
    lanes = torch.stack((first, first + start), -1)
    for multiplier in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        _fold_(lanes, 33).mul_(_signed(multiplier))
    first, second = _fold_(lanes, 33).unbind(-1)
    second.add_(first.add_(second))
    return torch.stack((lanes, lanes >> 32), -1).bitwise_and_(_LOW_32).flatten(-2)


def to_rows(words: Tensor, table_size: Tensor | int) -> Tensor:
    """The table rows that non-negative hash words pick."""
    return words % table_size


def ngrams(keys: Tensor, n: int) -> Tensor:
    """(count,) -> (count - n + 1,): the MurmurHash64A of each run of n keys, with seed 0."""
    multiplier, runs = _signed(0xC6A4A7935BD1E995), keys.shape[0] - n + 1
    blocks = _fold_(keys * multiplier, 47).mul_(multiplier)
    state = keys.new_full((runs,), _signed(8 * n * multiplier))
    for offset in range(n):
        state.bitwise_xor_(blocks[offset : offset + runs]).mul_(multiplier)
    return _fold_(_fold_(state, 47).mul_(multiplier), 47)


def _multiply_32(words: Tensor, by: int) -> Tensor:
    return (words * by).bitwise_and_(_LOW_32)


def _rotate_32(words: Tensor, by: int) -> Tensor:
    """Leaves bits above the 32nd, which the multiplication that follows clears."""
    return (words << by).bitwise_or_(words >> (32 - by))


def hash_pair(keys: Tensor) -> Tensor:
    """(count,) -> (count, 2): each key's 32-bit MurmurHash3 with seeds 0 and 1, as int64."""
    halves = torch.stack((keys, keys >> 32)).unsqueeze(2)
    blocks = _multiply_32(_rotate_32(_multiply_32(halves, 0xCC9E2D51), 15), 0x1B873593)
    state = torch.arange(2, device=keys.device)
    for block in blocks:
        state = _rotate_32(state ^ block, 13).mul_(5).add_(0xE6546B64).bitwise_and_(_LOW_32)
    state.bitwise_xor_(8)
    state = _multiply_32(state.bitwise_xor_(state >> 16), 0x85EBCA6B)
    state = _multiply_32(state.bitwise_xor_(state >> 13), 0xC2B2AE35)
    return state.bitwise_xor_(state >> 16)
