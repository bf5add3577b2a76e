"""Random models of the layers that can be traced, with input for them."""

import random
from functools import partial

import numpy
from helpers import ints, keys, rand
from layer_cases import DENSE, randomize

from torchinc import api

WIDTH = 4


class _Grower:
    """Each method gives a layer from one form of batch to the same, of width WIDTH."""

    def __init__(self, seed):
        self.pick = random.Random(seed).choice

    def dense(self, nI=WIDTH):
        name = self.pick([*DENSE.split(), "Linear", "Sigmoid", "Softmax_v2"])
        if name not in DENSE.split():
            return getattr(api, name)(WIDTH, nI)
        return getattr(api, name)(WIDTH, nI, dropout=self.pick([None, 0.2]))

    def branching(self, grow, depth, on_rows):
        depth -= 1
        return self.pick(
            [
                lambda: api.residual(grow(depth)),
                lambda: api.add(api.chain(api.noop(), grow(depth)), grow(depth)),
                lambda: api.chain(grow(depth), grow(depth)),
                lambda: api.chain(
                    api.concatenate(api.chain(api.noop(), grow(depth)), grow(depth)),
                    on_rows(self.dense(2 * WIDTH)),
                ),
            ]
        )()

    def rows(self, depth):
        if depth > 0 and self.pick([0, 1, 1]):
            return self.branching(self.rows, depth, lambda layer: layer)
        size = self.pick([0, 1, 2])
        return self.pick(
            [
                self.dense,
                lambda: api.chain(api.expand_window(size), self.dense(WIDTH * (2 * size + 1))),
                lambda: api.chain(api.Linear(WIDTH, WIDTH), api.LayerNorm(WIDTH)),
                lambda: api.array_getitem((slice(None), [3, 0, 0, 1])),
                api.sigmoid_activation,
                api.softmax_activation,
                partial(api.Dropout, 0.3),
            ]
        )()

    def sequences(self, depth):
        """For a list or a Ragged."""
        if depth > 0 and self.pick([0, 1]):
            return self.branching(self.sequences, depth, api.with_array)
        windowed = api.chain(api.expand_window(1), api.with_array(self.dense(3 * WIDTH)))
        return self.pick(
            [
                lambda: api.with_array(self.rows(depth), pad=self.pick([0, 1, 2])),
                lambda: api.with_array2d(self.rows(depth), pad=self.pick([0, 2])),
                lambda: api.with_list(api.map_list(api.Gelu(WIDTH, WIDTH))),
                lambda: api.with_list(api.Dropout(0.2)),
                lambda: api.with_ragged(windowed),
                lambda: api.with_ragged(api.ParametricAttention(WIDTH)),
                lambda: api.with_ragged(
                    api.ParametricAttention_v2(nO=WIDTH, key_transform=self.rows(0))
                ),
                lambda: api.with_padded(
                    api.LSTM(WIDTH, WIDTH, bi=self.pick([0, 1]), dropout=self.pick([0, 0.2]))
                ),
            ]
        )()

    def embedding(self):
        """From three columns of ids."""
        dropout = self.pick([None, 0.2])
        tables = [api.HashEmbed(2, 11 + i, column=i, dropout=dropout) for i in (2, 0)]
        tables.append(self.pick([api.Embed, api.HashEmbed])(3, 9, column=1))
        embed = api.chain(api.concatenate(*tables), api.Linear(WIDTH, 7))
        return embed if dropout else self.pick([embed, api.uniqued(embed, column=1)])

    def marked(self):
        """A chain with layers in it that tests can find, and edit."""
        marker = api.Linear(WIDTH, WIDTH)
        marker.name = "marker"
        return api.chain(
            api.ClippedLinear(WIDTH, WIDTH, min_val=-9, max_val=9, dropout=0.1), marker
        )


def random_tree(seed, lengths=None):
    """A chain with random weights, and an array, a list or a Ragged of floats or ids for it."""
    api.fix_random_seed(seed)
    grow = _Grower(seed)
    form, takes_ids = grow.pick(["array", "list", "ragged"]), grow.pick([False, True])
    on_rows = (lambda layer: layer) if form == "array" else api.with_array
    layers = [on_rows(grow.embedding())] if takes_ids else []
    layers += [grow.rows(3) if form == "array" else grow.sequences(2), on_rows(grow.marked())]
    pools = form != "array" and grow.pick([False, True])
    if pools:
        names = [f"reduce_{grow.pick(['sum', 'mean', 'max', 'first', 'last'])}" for _ in range(2)]
        layers += [api.list2ragged()] * (form == "list")
        layers += [api.concatenate(*(getattr(api, name)() for name in names)), grow.dense(8)]
    model = api.chain(*layers)
    for node in model.walk():
        if node.param_names:
            node.initialize()
    randomize(model)
    usual = grow.pick([[1], [3, 5, 2], [4, 0 + pools, 4, 1], [7, 2] * 35])
    return model, _batch(form, takes_ids, lengths or usual)


def _batch(form, takes_ids, lengths):
    rows = sum(lengths)
    data = rand(rows, WIDTH)
    if takes_ids:
        data = keys(6, 3)[numpy.random.randint(6, size=rows)]
        data[:, 1] %= 9
    if form == "list":
        return numpy.split(data, numpy.cumsum(lengths)[:-1])
    return data if form == "array" else api.Ragged(data, ints(*lengths))
