"""Whatever a call gives on stock thinc, it gives here: in type, shape and dtype as well as value.

Each test draws arguments of the kinds that programs pass, odd ones too. Where thinc raises, there
is nothing to compare. The calls that corrupt thinc's memory or give wrong numbers aren't drawn:
compat_matrix.md lists those.
"""

import copy
import random
import warnings
from functools import partial
from types import SimpleNamespace

import numpy
import pytest
import thinc.api
import thinc.types
import thinc.util
from helpers import assert_same, ints, rand
from layer_cases import CASES, build, padded, ragged

import torchinc.api
import torchinc.types
import torchinc.util
from torchinc.testing import check_gradients

LIBRARIES = [
    SimpleNamespace(**{**vars(each.util), **vars(each.types), **vars(each.api)})
    for each in (thinc, torchinc)
]
FLOATS = "float32", "float32", "float64"
NUMBERS = *FLOATS, "int32", "int64"
ANY_TYPE = *NUMBERS, "uint8", "bool"
LENGTH_TYPES = "int32", "int32", "int64", "uint32"
pick = random.choice


def agree(draw, tries=120, at_least=12):
    """`draw()` gives a function of a library, and its arguments, which are compared afterwards."""
    compared = 0
    for seed in range(tries):
        random.seed(seed)
        numpy.random.seed(seed)
        call, *arguments = draw()
        outcomes = []
        for library in LIBRARIES:
            given = copy.deepcopy(arguments)
            numpy.random.seed(seed)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                try:
                    outcomes.append([call(library, *given), given])
                except Exception as error:
                    if outcomes:
                        raise AssertionError(f"{error!r} for {arguments}") from error
                    break
        else:
            compared += 1
            try:
                assert_same(*reversed(outcomes), atol=1e-4)
            except AssertionError as error:
                raise AssertionError(f"{error} for {arguments}") from error
    assert compared >= at_least


def values(*shape, dtypes=NUMBERS):
    return numpy.asarray(rand(*shape) * 2).astype(pick(dtypes))


def any_shape():
    return pick([(), (1,), (4,), (3, 4), (3, 4), (0, 4), (2, 3, 4)])


def operand(shape, dtypes=NUMBERS, numbers=(0.5, 2)):
    """Something that broadcasts to this shape."""
    kind = pick(["same"] * 5 + ["row", "number", "scalar", "list"])
    if kind in ("number", "scalar"):
        return pick(numbers) if kind == "number" and numbers else values(dtypes=dtypes)[()]
    array = values(*(shape[-1:] if kind == "row" else shape), dtypes=dtypes)
    return array.tolist() if kind == "list" and array.ndim else array


def some_lengths(smallest=0):
    lengths = [random.randint(smallest, 3) for _ in range(random.randint(0, 4))]
    return ints(*lengths, dtype=pick(LENGTH_TYPES))


def op(name, backend="NumpyOps", **options):
    return lambda library, *args: getattr(getattr(library, backend)(), name)(*args, **options)


def as_numpy(call):
    """Given Python numbers alone, a few ops give one in thinc, where we give numpy's equal."""

    def converted(*arguments):
        result = call(*arguments)
        return numpy.array(result)[()] if type(result) in (int, float) else result

    return converted


ACTIVATIONS = [
    "relu",
    "relu_k",
    "clipped_linear",
    "hard_sigmoid",
    "hard_tanh",
    "swish",
    "hard_swish",
    "hard_swish_mobilenet",
    "dish",
    "gelu",
    "gelu_approx",
    "mish",
    "sigmoid",
    "softmax",
]


@pytest.mark.parametrize("name", [*ACTIVATIONS, "dsigmoid", "dtanh", "erf", "sechsq"])
def test_elementwise(name):
    # thinc truncates these two's results for integers.
    kinds = (FLOATS, [0.5]) if name in ("erf", "gelu_approx") else ()
    agree(lambda: (as_numpy(op(name)), operand(any_shape(), *kinds)))


@pytest.mark.parametrize("name", [*(f"backprop_{name}" for name in ACTIVATIONS), "logloss"])
def test_elementwise_with_several_operands(name):
    def draw():
        shape = any_shape()
        others = [operand(shape, FLOATS, ()) for _ in range(2 if name == "backprop_swish" else 1)]
        # For integers thinc truncates the first of these, and narrows the second.
        kinds = (FLOATS, ()) if name in ("backprop_mish", "backprop_gelu_approx") else ()
        return op(name), operand(shape, *kinds), *others

    agree(draw, 300)


@pytest.mark.parametrize("backend", ["NumpyOps", "Ops"])
def test_products(backend):
    def draw():
        dtypes = FLOATS if backend == "Ops" else NUMBERS[:1]
        rows = pick([(3,), (3,), (0,), (), (2, 3)])
        X, W, b = (values(*shape, dtypes=dtypes) for shape in ((*rows, 4), (2, 4), (2,)))
        return pick(
            [
                (op("gemm", backend, trans2=True), X, W),
                (op("gemm", backend), X, pick([W.T.copy(), W[0]])),
                (op("affine", backend), X, W, pick([b, b[None], b[:1], 0.5, b.tolist()])),
                (
                    lambda lib, X, W, out: op("gemm", backend, out=out)(lib, X, W),
                    X,
                    W.T.copy(),
                    rand(4, 3),
                ),
            ]
        )

    agree(draw)


@pytest.mark.parametrize("backend", ["NumpyOps", "Ops"])
def test_maxout_and_tables(backend):
    def draw():
        table, dtype = values(5, 2, dtypes=FLOATS), pick(LENGTH_TYPES)
        ids = numpy.random.randint(0, 5, (3, 2)).astype(dtype)
        return pick(
            [
                (
                    op("maxout", backend),
                    values(*pick([(3, 2, 2), (0, 2, 2), (3, 2)]), dtypes=FLOATS),
                ),
                (op("backprop_maxout", backend), values(3, 2, dtypes=FLOATS), ids % 2, 2),
                (op("gather_add", backend), table, ids),
                (op("hash"), ids[:, 0].astype("uint64"), pick([0, numpy.int64(7)])),
                (op("position_encode", backend), 3, 4),
            ]
        )

    agree(draw, 300)


def test_updates_in_place():
    def scatter(library, *arguments):
        library.NumpyOps().scatter_add(*arguments)

    def draw():
        shape, table = pick([(3,), (3, 2), (0,)]), values(*pick([(5, 2), (5,)]))
        ids = numpy.random.randint(-5, 5, shape).astype(pick(["int32", "int64"]))
        added = values(*pick([shape + table.shape[1:], table.shape[1:]]), dtypes=[table.dtype])
        return pick(
            [
                (scatter, table, ids, added),
                (op("clip_gradient"), values(*any_shape()), pick([0.5, 100])),
                (op("update_averages"), values(3, 4), operand((3, 4)), 3),
            ]
        )

    agree(draw, 300)


@pytest.mark.parametrize("kind", ["sum", "mean", "max", "first", "last"])
def test_pooling(kind):
    def both_passes(library, X, lengths, spare):
        ops = library.NumpyOps()
        result = getattr(ops, f"reduce_{kind}")(X, lengths)
        Y, *context = result if isinstance(result, tuple) else (result,)
        if kind in ("first", "last"):
            return result, getattr(ops, f"backprop_reduce_{kind}")(Y, *context)
        Y, *context = (numpy.concatenate([each, each[:spare]]) for each in (Y, *context))
        return result, getattr(ops, f"backprop_reduce_{kind}")(Y, *context, lengths)

    def draw():
        lengths = some_lengths(pick([0, 1, 1]))
        X = values(int(lengths.sum()) + pick([0, 0, 1]), pick([2, 2, 0]))
        return both_passes, X, lengths, pick([0, 0, 1])

    agree(draw, 300)


def test_windows_and_sequence_softmax():
    def draw():
        lengths = some_lengths()
        X, dY = (values(int(lengths.sum()), 3) for _ in range(2))
        apart = pick([None, lengths])
        return pick(
            [
                (op("seq2col", lengths=apart), X, 1),
                (op("backprop_seq2col", lengths=apart), X, 1),
                (op("softmax_sequences"), X, lengths),
                (op("backprop_softmax_sequences"), dY, X, lengths),
            ]
        )

    agree(draw, 400)


def test_packing():
    def round_trip(library, seqs):
        padded = library.NumpyOps().list2padded(seqs)
        return padded, library.NumpyOps().padded2list(padded)

    def draw():
        lengths, tail, dtypes = some_lengths(), pick([(), (2,), (2, 3)]), [pick(ANY_TYPE)]
        seqs = [values(n, *tail, dtypes=pick([dtypes] * 5 + [NUMBERS])) for n in lengths.tolist()]
        flat, sizes = (
            values(int(lengths.sum()) + pick([0, 2]), *tail),
            pick([lengths, lengths.tolist()]),
        )
        return pick(
            [
                (
                    op("flatten", pad=pick([0, 1]), dtype=pick([None, "float64"])),
                    pick([list, tuple])(seqs),
                ),
                (op("unflatten"), pick([flat, flat.tolist()]), sizes),
                (op("pad", round_to=pick([1, 4])), seqs),
                (op("unpad"), values(4, 2, *tail), sizes),
                (round_trip, [values(n, 2, dtypes=dtypes) for n in lengths.tolist()]),
                (op("tile"), flat, pick([2, (2, 1)])),
            ]
        )

    agree(draw, 400)


def test_batching():
    def batches(library, method, size, shuffle, *sequences):
        size = size if isinstance(size, int) else iter(size)
        made = getattr(library.NumpyOps(), method)(size, *sequences, shuffle=shuffle)
        return len(made), list(made)

    def draw():
        count = random.randint(0, 6)
        first, second = (
            pick([list, tuple, numpy.array])(values(rows, 2))
            for rows in (count, count + pick([0, 2]))
        )
        options = pick([2, [1, 0, 2, 9], [2.0, 9.0]]), pick([False, True])
        return pick(
            [
                (batches, "minibatch", *options, first),
                (batches, "multibatch", *options, first, second),
            ]
        )

    agree(draw)


def test_conversions():
    def draw():
        data, dtype = operand(any_shape()), pick([None, "float32", "int64"])
        return pick(
            [
                (op("asarray", dtype=dtype), data),
                (op("as_contig", dtype=dtype), numpy.asarray(data).T),
                (op("to_numpy", byte_order=pick([None, ">"])), data),
                (op("alloc", dtype=dtype), pick([3, (3,), [2, 3], ()])),
                (op("get_dropout_mask"), pick([3, (2, 3), ()]), pick([None, 0, -1, 1, 20])),
                (lambda library, data: library.to_numpy(data), data),
                (lambda library, data: library.get_width(data), pick([data, [data], (), []])),
                (lambda library, *pair: library.copy_array(*pair), values(3, 4), operand((3, 4))),
                (lambda library, data: library.torch2xp(library.xp2torch(data)), data),
            ]
        )

    agree(draw, 400)


def test_to_categorical():
    def draw():
        labels = numpy.random.randint(pick([0, 0, -2]), 3, any_shape()).astype(pick(ANY_TYPE[3:6]))
        classes, smoothing = pick([None, 3, numpy.int64(5)]), pick([0.0, 0.1])
        return lambda lib, Y: lib.to_categorical(Y, classes, label_smoothing=smoothing), labels

    agree(draw)


def fields(batch):
    if hasattr(batch, "dataXd"):
        # thinc's `data` loses its width when it has no rows, which breaks its own indexing.
        return batch.data if batch.data.size else None, batch.dataXd, batch.lengths, len(batch)
    return batch.data, batch.lengths, batch.indices, len(batch)


def test_ragged():
    def indexed(library, data, lengths, index):
        ragged = library.Ragged(data, lengths)
        return fields(ragged), ragged.data_shape, fields(ragged[index]), [*map(fields, ragged)]

    def draw():
        lengths = ints(*(random.randint(0, 3) for _ in range(3)), 1, dtype=pick(LENGTH_TYPES))
        data = values(int(lengths.sum()), *pick([(), (2,), (2, 3)]))
        index = pick([0, 2, -2, slice(0, 2), slice(1, None), slice(2, 2), [2, 0], ints(1, 1)])
        return indexed, data, lengths, index

    agree(draw)


def test_padded_and_pairs():
    def indexed(library, seqs, index):
        padded, pairs = library.NumpyOps().list2padded(seqs), library.Pairs(seqs, seqs[::-1])
        part = padded[index]
        shared = numpy.shares_memory(part.data, padded.data)
        return fields(part), shared, fields(padded.copy()), pairs[index].two, len(pairs)

    def draw():
        seqs = [rand(random.randint(0, 3), 2) for _ in range(4)]
        return indexed, seqs, pick([0, 2, -2, slice(2), slice(1, None), slice(None, None, -1)])

    agree(draw)


def loss(name, *methods, **options):
    def call(library, *arguments):
        made = getattr(library, name)(**options)
        return [
            getattr(made, m)(*arguments) for m in ("__call__", "get_grad", "get_loss", *methods)
        ]

    return call


def test_crossentropy():
    def guesses_and_truths(options):
        rows, kind = pick([0, 1, 3, 3]), pick(["array", "list", "names", "one-hot", "binary"])
        guesses = numpy.random.uniform(size=(rows, 3)).astype(pick(FLOATS))
        labels = numpy.random.randint(pick([0, -1]), 3, rows).astype(pick(ANY_TYPE[3:6]))
        if kind == "binary":
            options["missing_value"] = None
            return guesses[:, 0], pick([labels % 2, (labels % 2).tolist()])
        if kind == "one-hot":
            return guesses, numpy.eye(3, dtype=pick(ANY_TYPE))[labels % 3]
        if kind == "names":
            return guesses, [pick(["a", "b", "c", "!a", ""]) for _ in labels]
        return guesses, labels if kind == "array" else labels.tolist()

    def converted(library, options, guesses, truths):
        return library.CategoricalCrossentropy(**options).convert_truths(truths, guesses)

    def draw():
        options = {
            "normalize": pick([False, True]),
            "names": pick([None, ["a", "b", "c"]]),
            "missing_value": pick([None, 0, 2, -1, ""]),
            "neg_prefix": pick([None, "!"]),
            "label_smoothing": pick([0.0, 0.0, 0.1]),
        }
        first, second = guesses_and_truths(options), guesses_and_truths(options)
        return pick(
            [
                (loss("CategoricalCrossentropy", **options), *first),
                (converted, options | {"neg_prefix": None}, *first),
                (loss("SequenceCategoricalCrossentropy", **options), *zip(first, second)),
                (loss("SequenceCategoricalCrossentropy", **options), [], []),
            ]
        )

    agree(draw, 1000)


def test_distances():
    def draw():
        shape, options = any_shape(), {"normalize": pick([False, True])}
        guesses, truths = (values(*shape) for _ in range(2))
        cosine = loss(
            "CosineDistance", "get_similarity", ignore_zeros=pick([False, True]), **options
        )
        return pick([loss("L2Distance", **options), cosine]), guesses, truths

    agree(draw, 300)


def odd_batch(name):
    """A function that makes, for either library, a batch of any form, rank and dtype."""
    tail, dtypes = pick([(4,), (4,), (4,), (), (1,), (2, 4)]), [pick(NUMBERS)]
    lengths = ints(2, 1, 3, dtype=pick(LENGTH_TYPES))
    rows, seqs = values(6, *tail, dtypes=dtypes), [values(n, *tail, dtypes=dtypes) for n in lengths]
    forms = [
        lambda library: rows.copy(),
        lambda library: copy.deepcopy(seqs),
        lambda library: copy.deepcopy(tuple(seqs)),
        lambda library: (rows.copy(), rows[:1].copy()),
        lambda library: library.Ragged(rows.copy(), lengths),
        lambda library: library.NumpyOps().list2padded(seqs),
    ]
    # Where thinc hands one of the last two to numpy, that unpacks it without end.
    return pick(forms if CASES[name][1] in (ragged, padded) else forms[:-2])


def odd_words():
    """For the one layer that takes no arrays."""
    words = [
        pick([list, tuple])(random.choices(["a", "", "héllo"], k=random.randint(0, 3)))
        for _ in range(random.randint(0, 3))
    ]
    batch = pick([words, tuple(words), list(map("".join, words))])
    return lambda library: copy.deepcopy(batch)


# On such input, thinc's versions of these read raw memory or broadcast it into nonsense.
@pytest.mark.parametrize(
    "name", [n for n in CASES if not n.startswith(("Sparse", "LSTM", "Cauchy"))]
)
def test_layer_on_any_batch(name):
    models = {id(library): build(library, name)[0] for library in LIBRARIES}

    def predict(library, make):
        return models[id(library)].predict(make(library))

    make = odd_words if name == "strings2arrays" else partial(odd_batch, name)
    agree(lambda: (predict, make()), 200, at_least=3)


@pytest.mark.parametrize("name", CASES)
def test_samples_that_pass_validation(name):
    def validate(library, make, as_input):
        model, sample = CASES[name][0](library), make(library)
        X, Y = (sample, None) if as_input else (None, sample)
        library.validate_fwd_input_output(name, model._func, X, Y)

    agree(lambda: (validate, pick([odd_batch(name), CASES[name][1]]), pick([True, False])), 25, 5)


def unset_parameter(api):
    model = api.Linear(2, 3).initialize()
    model.set_param("W", None)
    return model.predict(rand(4, 3)), model.has_param("W"), model.to_dict()["params"][0]["W"]


def gradient_by(api, name, *shapes):
    model = api.Linear(2, 3).initialize()
    for shape in shapes:
        model.inc_grad(name, rand(*shape))
    model.finish_update(api.Adam(0.1))
    return model.get_param("W"), model.get_grad(name).reshape(-1)


def short_gradient(api):
    _, backprop = api.map_list(api.noop()).begin_update([rand(2, 3), rand(1, 3)])
    return backprop([rand(2, 3)])


def validated_wrapper(api):
    with api.data_validation(True):
        return api.with_debug(api.Linear(2, 3)).initialize(X=rand(2, 3, dtype="d")).get_param("W")


MISTAKES = {
    "different lengths": lambda api: list(api.NumpyOps().multibatch(2, [1, 2, 3], rand(5, 2))),
    "empty batches": lambda api: list(api.NumpyOps().minibatch(iter([0, 2]), [1, 2])),
    "counts from the end": lambda api: api.to_categorical(ints(0, -1), 3),
    "cut short": lambda api: api.NumpyOps().unpad(rand(2, 2, 3), [3, 1]),
    "rows of gradient": lambda api: api.NumpyOps().backprop_reduce_sum(rand(3, 2), ints(1, 2)),
    "drops everything": lambda api: api.Dropout(20).begin_update(rand(2, 3))[0],
    "drops nothing": lambda api: api.Dropout(-1).begin_update(rand(2, 3))[0],
    "gives width 2": lambda api: (
        api.with_padded(api.LSTM(3, 4, bi=True)).initialize().predict([rand(2, 4)])
    ),
    "second axis": lambda api: api.LayerNorm(3).initialize().predict(rand(2, 4, 3)),
    "is unset": unset_parameter,
    "no parameter 'V'": lambda api: gradient_by(api, "V", (2, 3)),
    r"got \(6,\)": lambda api: gradient_by(api, "W", (6,)),
    r"got \(3,\)": lambda api: gradient_by(api, "W", (2, 3), (3,)),
    "extra items": short_gradient,
    "validation error": validated_wrapper,
}


@pytest.mark.parametrize("warning", MISTAKES)
def test_a_mistake_that_thinc_lets_pass_warns_at_the_callers_line(warning):
    numpy.random.seed(0)
    expected = MISTAKES[warning](thinc.api)
    numpy.random.seed(0)
    with pytest.warns(UserWarning, match=warning) as caught:
        assert_same(MISTAKES[warning](torchinc.api), expected)
    assert {each.filename for each in caught} == {__file__}


@pytest.mark.filterwarnings("ignore:LayerNorm's input")
@pytest.mark.parametrize("shape", [(2, 4, 3), (2, 4, 1)])
def test_layer_norm_of_another_shape_has_a_true_gradient(shape):
    layer = torchinc.api.LayerNorm(3).initialize()
    layer.set_param("G", rand(3))
    check_gradients(layer, rand(*shape))


@pytest.mark.parametrize("name", ["softmax", "backprop_hard_sigmoid", "backprop_hard_tanh"])
def test_an_inplace_that_thinc_ignores_takes_read_only_arrays(name):
    def call(library, *arrays):
        arrays[0].flags.writeable = False
        return op(name, inplace=True)(library, *arrays)

    agree(lambda: (call, *(rand(2, 3) for _ in range(1 if name == "softmax" else 2))), 12)
