"""Choosing groups of spans. tests/transformer_pipelines/ runs the plugins themselves."""

import itertools

import numpy
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from torchinc._padding.groups import ON_ACCELERATOR, ON_CPU, grouped, packed

CPU = torch.device("cpu")


@pytest.mark.parametrize(("device", "budget"), [("cpu", ON_CPU), ("cuda", ON_ACCELERATOR)])
@given(st.lists(st.integers(0, 2000), max_size=200))
def test_each_span_is_in_one_group_of_bounded_size(device, budget, lengths):
    lengths = numpy.array(lengths, "int64")
    groups = grouped(lengths, torch.device(device))
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    for group in groups:
        assert lengths[group[0]] == lengths[group].max()
        assert len(group) == 1 or len(group) * lengths[group[0]] <= budget.largest


@given(st.lists(st.integers(1, 400), min_size=1, max_size=8))
def test_no_other_cuts_cost_less(lengths):
    def cost(groups):
        sizes = [len(group) * max(group) for group in groups]
        return sum(sizes) + ON_CPU.per_call * len(sizes) if max(sizes) <= ON_CPU.largest else 1e9

    lengths, places = numpy.array(sorted(lengths)), range(1, len(lengths))
    cuts = (each for n in range(len(lengths)) for each in itertools.combinations(places, n))
    least = min(cost(numpy.split(lengths, each)) for each in cuts)
    assert cost([lengths[group] for group in grouped(lengths, CPU)]) == least


@given(st.lists(st.integers(0, 150), min_size=1, max_size=100))
def test_packed_spans_fill_their_rows_without_overlap(lengths):
    rows, starts, row_lengths = packed(numpy.array(lengths))
    taken = numpy.zeros((len(row_lengths), max(lengths)), int)
    for row, start, length in zip(rows, starts, lengths):
        taken[row, start : start + length] += 1
    assert taken.sum() == sum(lengths)
    assert (taken == (numpy.arange(max(lengths)) < row_lengths[:, None])).all()
    assert (2 * row_lengths < max(lengths)).sum() <= 1
