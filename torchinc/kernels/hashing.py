"""MurmurHash, bit for bit as thinc has it.

torch has almost no unsigned arithmetic (pytorch/pytorch#58734), so keys are the int64 with the same
bits. Sums, products and left shifts agree with the unsigned ones. Right shifts are masked to clear
the sign.
"""

import struct
from collections.abc import Sequence
from functools import lru_cache

import numpy
import torch
from torch import Tensor

from .devices import constant
from .tuning import MAX_KEYS_TO_LOOK_UP, MAX_REMEMBERED_KEYS, MAX_REMEMBERED_TABLES, SENTENCE_ROWS

_LOW_32, _LOW_64 = 2**32 - 1, 2**64 - 1
_MULTIPLIERS = 0x87C37B91114253D5, 0x4CF5AD432745937F, 0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53
_FOUR_ROWS = struct.Struct("=4q")


def _word(bits: int, width: int = 64) -> int:
    """The signed number with these bits."""
    return (bits + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)


def _shift_right(words: Tensor, by: int, width: int = 64) -> Tensor:
    shifted = torch.bitwise_right_shift(words, by)
    return shifted.bitwise_and_((1 << (width - by)) - 1)


def _rotate_left(words: Tensor, by: int, width: int = 64) -> Tensor:
    shifted = torch.bitwise_left_shift(words, by)
    return shifted.bitwise_or_(_shift_right(words, width - by, width))


def _fold_(state: Tensor, by: int, width: int = 64) -> Tensor:
    return state.bitwise_xor_(_shift_right(state, by, width))


def hash_words(keys: Tensor, seed: Tensor | int) -> Tensor:
    """(...) -> (..., 4): the 32-bit words of each key's 128-bit MurmurHash3, as int64.

    `seed` is below 2**32, and broadcasts against the keys.
    """
    block = _rotate_left(keys * _word(_MULTIPLIERS[0]), 31).mul_(_word(_MULTIPLIERS[1]))
    start = seed ^ 8  # The key's length in bytes.
    first = block.bitwise_xor_(start).add_(start)
    lanes = torch.stack((first, first + start), -1)
    for multiplier in _MULTIPLIERS[2:]:
        _fold_(lanes, 33).mul_(_word(multiplier))
    first, second = _fold_(lanes, 33).unbind(-1)
    # Not in place: after a write to a result of `unbind`, AOTInductor fixes the number of keys.
    first = first + second
    second = first + second
    return torch.stack((first, first >> 32, second, second >> 32), -1).bitwise_and_(_LOW_32)


def to_rows(words: Tensor, table_size: Tensor | int) -> Tensor:
    """The table rows that non-negative hash words pick."""
    is_power_of_two = isinstance(table_size, int) and table_size.bit_count() == 1
    return words & (table_size - 1) if is_power_of_two else words % table_size


def table_rows(
    keys: Tensor, columns: Sequence[int], seeds: Sequence[int], sizes: Sequence[int]
) -> Tensor:
    """(rows, k) -> (tables, rows, 4): the rows that each table's column of keys picks in it."""
    return _table_rows(keys, torch.tensor([columns, seeds, sizes], device=keys.device))


def _table_rows(keys: Tensor, tables: Tensor) -> Tensor:
    column, seed, size = tables.unbind()
    words = hash_words(keys.T.index_select(0, column), seed.view(-1, 1))
    return to_rows(words, size.view(-1, 1, 1))


def fast_table_rows(
    keys: Tensor, columns: tuple[int, ...], seeds: tuple[int, ...], sizes: tuple[int, ...]
) -> Tensor:
    """For a sentence, the forty operators of a hash cost more than looking each key up."""
    if not keys.is_cpu:
        return _table_rows(keys, constant((columns, seeds, sizes), keys.device))
    if type(keys) is not Tensor or not 0 < keys.shape[0] * len(sizes) <= MAX_KEYS_TO_LOOK_UP:
        return table_rows(keys, columns, seeds, sizes)
    by_column, found = keys.numpy().T.tolist(), bytearray()
    for column, seed, size in zip(columns, seeds, sizes):
        memo = _memo(seed, size)
        try:
            found += b"".join(map(memo.__getitem__, by_column[column]))
        except KeyError:
            found += _remember(memo, by_column[column], seed, size)
    return torch.from_numpy(numpy.frombuffer(found, numpy.int64).reshape(len(sizes), -1, 4))


def fast_hash_words(keys: Tensor, seed: int) -> Tensor:
    """(count,) -> (count, 4). A word is its own row in a table of 2**32."""
    if type(keys) is Tensor and keys.is_cpu and 0 < keys.shape[0] <= SENTENCE_ROWS:
        return fast_table_rows(keys.unsqueeze(1), (0,), (seed,), (2**32,))[0]
    return hash_words(keys, seed)


@lru_cache(maxsize=MAX_REMEMBERED_TABLES)
def _memo(seed: int, size: int) -> dict[int, bytes]:
    """Each recent key's four rows. They depend on no weight, so they can't go stale."""
    return {}


def _remember(memo: dict[int, bytes], keys: list[int], seed: int, size: int) -> bytes:
    """`hash_words` and `to_rows` in Python's integers, for those keys that the memo lacks."""
    if len(memo) >= MAX_REMEMBERED_KEYS:
        memo.clear()
    found, start = [], seed ^ 8
    for key in keys:
        if (rows := memo.get(key)) is None:
            block = key * _MULTIPLIERS[0] & _LOW_64
            first = ((block << 31 | block >> 33) * _MULTIPLIERS[1] ^ start) + start
            lanes = []
            for lane in first & _LOW_64, (first + start) & _LOW_64:
                for multiplier in _MULTIPLIERS[2:]:
                    lane = (lane ^ lane >> 33) * multiplier & _LOW_64
                lanes.append(lane ^ lane >> 33)
            first = (lanes[0] + lanes[1]) & _LOW_64
            second = (first + lanes[1]) & _LOW_64
            words = first & _LOW_32, first >> 32, second & _LOW_32, second >> 32
            rows = memo[key] = _FOUR_ROWS.pack(*map(size.__rmod__, words))
        found.append(rows)
    return b"".join(found)


def ngrams(keys: Tensor, n: int) -> Tensor:
    """(count,) -> (count - n + 1,): the MurmurHash64A of each run of n keys, with seed 0."""
    constant, runs = 0xC6A4A7935BD1E995, keys.shape[0] - n + 1
    multiplier = _word(constant)
    blocks = _fold_(keys * multiplier, 47).mul_(multiplier)
    state = keys.new_full((runs,), _word(8 * n * constant))
    for start in range(n):
        state = state.bitwise_xor_(blocks.narrow(0, start, runs)).mul_(multiplier)
    return _fold_(_fold_(state, 47).mul_(multiplier), 47)


def hash_pair(keys: Tensor) -> Tensor:
    """(count,) -> (2, count): each key's 32-bit MurmurHash3 with seeds 0 and 1, as int64."""
    halves = torch.stack((keys.int(), (keys >> 32).int()))
    blocks = _rotate_left(halves.mul_(_word(0xCC9E2D51, 32)), 15, 32).mul_(_word(0x1B873593, 32))
    state = torch.arange(2, dtype=torch.int32, device=keys.device).unsqueeze(1)
    for block in blocks.unbind():
        state = _rotate_left(state ^ block, 13, 32).mul_(5).add_(_word(0xE6546B64, 32))
    _fold_(state.bitwise_xor_(8), 16, 32).mul_(_word(0x85EBCA6B, 32))
    _fold_(state, 13, 32).mul_(_word(0xC2B2AE35, 32))
    return _fold_(state, 16, 32).long().bitwise_and_(_LOW_32)
