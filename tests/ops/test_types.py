import numpy
import pytest
from helpers import assert_same, ints, rand
from hypothesis import given
from hypothesis import strategies as st

from torchinc.api import NumpyOps, Ragged

OPS = NumpyOps()
SEQS = [rand(length, 2, 3) for length in (2, 0, 3, 1, 3)]
indices = st.integers(-5, 4) | st.slices(5) | st.lists(st.integers(-5, 4)).map(numpy.array)


def positions(index):
    return numpy.atleast_1d(numpy.arange(5)[index if numpy.size(index) else []]).tolist()


@given(indices)
def test_ragged_is_indexed_like_a_list(index):
    picked = Ragged(OPS.flatten(SEQS), ints(*map(len, SEQS)))[index]
    assert len(picked.data) == picked.lengths.sum()
    expected = [SEQS[i].reshape(-1, 6) if type(index) is int else SEQS[i] for i in positions(index)]
    assert_same(OPS.unflatten(picked.dataXd, picked.lengths), expected)


@given(indices)
def test_part_of_a_padded_is_consistent(index):
    whole = OPS.list2padded(SEQS)
    part = whole[index]
    assert_same(OPS.padded2list(part), [SEQS[i] for i in sorted(whole.indices[positions(index)])])
    assert part.size_at_t.tolist() == [(part.lengths > step).sum() for step in range(3)]


def test_ragged_iterates_over_views():
    ragged = Ragged(rand(3, 2), ints(1, 2))
    assert [numpy.shares_memory(seq.data, ragged.data) for seq in ragged] == [True, True]
    assert not numpy.shares_memory(ragged[ints(0, 1)].data, ragged.data)
    with pytest.raises(IndexError, match="out of range"):
        ragged[2]


def test_ragged_data_can_be_replaced_by_wider_data():
    ragged = Ragged(rand(4, 2), ints(1, 3))
    ragged.data = rand(4, 6)
    assert ragged.dataXd.shape == (4, 6)
