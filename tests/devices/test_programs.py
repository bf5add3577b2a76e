"""Random programs of views, writes and calls. Every array is compared after each step, so a view
that should be a copy, or a copy that should be a view, shows at the next write."""

import os
import random

import numpy
import pytest
import torch
from beside_numpy import Twins, default_dtype, sample

PROGRAMS = int(os.environ.get("TEST_PROGRAMS", "40"))

# {a} and {b} are arrays made so far, and the other fields are drawn to suit {a}.
VIEWS = """
{a}[{basic}]
{a}[{basic}]
{a}[{basic}]
{a}[::-1]
{a}[..., ::-1]
{a}.T
{a}.mT
{a}.transpose({permutation})
{a}.swapaxes({axis}, 0)
{a}.reshape({shape})
{a}.reshape({shape}, order='{order}')
{a}.reshape({shape}, copy=False)
{a}.reshape(-1)
{a}.ravel('{order}')
{a}.squeeze()
{a}.view()
{a}.view('int32').view({a}.dtype)
{a}.real
{a}.conj()
{a}.diagonal({small})
{a}.astype({a}.dtype, order='{order}', copy=False)
xp.flip({a}, {axis})
xp.rot90({a}, {small})
xp.moveaxis({a}, {axis}, -1)
xp.expand_dims({a}, {axis})
xp.atleast_2d({a})
xp.broadcast_to({a}, (2, *{a}.shape))
xp.array_split({a}, 2, {axis})[-1]
xp.split({a}, [2, 1], {axis})[-1]
xp.diag({a})
xp.einsum('ij->ji', {a})
xp.asarray({a})
xp.ascontiguousarray({a})
xp.asfortranarray({a})
xp.array({a}, copy=None, ndmin=3)
xp.lib.stride_tricks.sliding_window_view({a}, 2, {axis})
xp.real_if_close({a})
xp.trim_zeros({a}.reshape(-1))
xp.diff({a}, 0)
""".strip().splitlines()
# numpy promises no layout for a computed result, so only those of `LAID_OUT` are used as they come.
LAID_OUT = """
{a}.copy('{order}')
{a}.flatten('{order}')
xp.copy({a})
xp.array({a})
xp.zeros_like({a})
{a}.astype({a}.dtype)
""".strip().splitlines()
COPIES = """
{a}[{advanced}]
{a}[{advanced}]
{a}[xp.asarray({position})]
{a}[{a} > 1]
{a}.take({position}, 0)
{a}.take({a} > 1)
{a}.repeat(1, {axis})
{a}.flat[1::2]
{a}.clip(None, 99)
{a}.sum(())
+{a}
{a} + {b}
xp.tile({a}, 1)
xp.roll({a}, 0)
xp.sort({a}, {axis})
xp.concatenate([{a}])
xp.delete({a}, [], {axis})
xp.pad({a}, 0)
xp.nan_to_num({a})
xp.where({a} > 0, {a}, {a})
xp.resize({a}, {shape})
xp.tril({a}, 9)
""".strip().splitlines()
WRITES = """
{a}[...] = {number}
{a}[{basic}] = {number}
{a}[{basic}] = {b}
{a}[{advanced}] = {number}
{a}[{advanced}] = xp.arange({a}[{advanced}].size).reshape({a}[{advanced}].shape) % 9
{a}[{advanced}] += 1
{a}[{a} > 1] = {number}
{a}[1:] = {a}[:-1]
{a}[...] = {a}[::-1]
{a}[0], {a}[-1] = {a}[-1], {a}[0]
{a} += {number}
{a} -= {a}[::-1]
{a} += {b}
{a}.fill({number})
{a}.sort({axis})
{a}.flat[::2] = [1, 2, 3]
{a}.put([0, -1], [{number}, 2])
xp.add({a}, 1, out={a}, where={a} > 1)
xp.negative({a}[::-1], {a})
xp.clip({a}, 1, 4, out={a})
xp.cumsum({a}, {axis}, {a}.dtype, out={a})
xp.copyto({a}, {b})
xp.copyto({a}, {number}, where={a} < 2)
xp.place({a}, {a} > 1, [{number}, 0])
xp.putmask({a}, {a} < 2, [1, {number}, 3])
xp.fill_diagonal({a}, {number})
xp.add.at({a}, [0, 0, -1], {a}[0].copy())
xp.negative.at({a}, [0])
xp.heaviside({a}, {a}, out={a}, casting='unsafe')
numpy.random.RandomState({number}).shuffle({a})
numpy.random.default_rng({number}).shuffle({a})
xp.random.default_rng({number}).shuffle({a})
numpy.random.RandomState({number}).permutation({a})
numpy.random.default_rng({number}).permutation({a})
""".strip().splitlines()


def basic_item(rng, size):
    def bound():
        return rng.choice(["", "", rng.randint(-size - 1, size + 1)])

    if size and rng.random() < 0.25:
        return str(rng.randrange(-size, size))
    return f"{bound()}:{bound()}:{rng.choice(['', '', 2, -1, -1, -2])}"


def advanced_item(rng, size):
    positions = [rng.randrange(size or 1) for _ in range(2)]
    dtype = rng.choice(["int32", "uint8", "uint64"])
    mask = [rng.random() < 0.6 for _ in range(size)]
    choices = [positions, f"xp.array({positions}, '{dtype}')[:, None]", f"xp.array({mask}, bool)"]
    return str(rng.choice(choices))


def index(rng, shape, advanced):
    items = [basic_item(rng, size) for size in shape]
    for axis in rng.sample(range(len(shape)), min(len(shape), advanced)):
        items[axis] = advanced_item(rng, shape[axis])
    for extra in ["None", "...", *["True"] * bool(advanced)]:
        if rng.random() < 0.2:
            items.insert(rng.randint(0, len(items)), extra)
    return ", ".join(items) or "..."


def fields(rng, arrays):
    names = list(arrays)
    a = rng.choice(names[-2:] if rng.random() < 0.6 else names)
    shape, size = arrays[a].shape, arrays[a].size
    divisor = rng.choice([n for n in range(1, size + 1) if size % n == 0] or [1])
    return {
        "a": a,
        "b": rng.choice(names),
        "basic": index(rng, shape, 0),
        "advanced": index(rng, shape, rng.randint(1, 2)),
        "axis": rng.randrange(-len(shape), len(shape)) if shape else 0,
        "permutation": rng.sample(range(len(shape)), len(shape)),
        "shape": rng.choice([(divisor, size // divisor), (size // divisor, 1, divisor)]),
        "order": rng.choice("CFAK"),
        "position": rng.choice([0, -1]),
        "small": rng.randint(-1, 2),
        "number": rng.randint(0, 99),
    }


def run_program(ops, seed):
    rng = random.Random(seed)
    shape = rng.choice([(6,), (3, 4), (4, 4), (2, 3, 4), (4, 1, 3)])
    dtype = rng.choice(["float32", "int32", "int64", "uint64"])
    twins = Twins(ops, v0=sample(numpy.random.default_rng(seed), shape, dtype))
    for step in range(1, 13):
        arrays = {k: v for k, v in twins.host.items() if isinstance(v, numpy.ndarray)}
        lines = rng.choices([VIEWS, LAID_OUT, COPIES, WRITES], [5, 1, 2, 4])[0]
        drawn, name = fields(rng, arrays), f"v{step}"
        line = rng.choice(lines).format(**drawn)
        if lines is WRITES and not arrays[drawn["a"]].flags.writeable:
            line = f"{drawn['a']}[...] = 1"  # numpy's other writes differ in whether they check.
        # Through numpy's own functions too, by `__array_function__`. `array` and `as...` aren't.
        is_dispatched = not any(
            word in line for word in ("xp.as", "xp.array(", "xp.lib", "xp.rand")
        )
        module = numpy if is_dispatched and "arange" not in line and rng.random() < 0.3 else None
        succeeded = twins.run(line if lines is WRITES else f"{name} = {line}", module)
        if succeeded and isinstance(made := twins.host.get(name), numpy.ndarray):
            if made.flags.writeable and rng.random() < 0.7:
                twins.run(f"{name} += 1")
            if lines is COPIES:
                twins.run(f"{name} = {name}.copy()")
            elif made.size:
                twins.run(f"facts = {name}.flags.writeable, {name}.flags.c_contiguous")
                twins.run(f"facts = xp.shares_memory({name}, {drawn['a']})")
    return twins


def test_random_programs(ops):
    for seed in range(PROGRAMS * (3 if ops.device.type == "cpu" else 1)):
        run_program(ops, seed)


def test_torchs_defaults_do_not_reach_them(ops):
    with torch.device("meta"), default_dtype(torch.float16):
        for seed in range(1000, 1000 + PROGRAMS // 3):
            run_program(ops, seed)


def test_what_they_make_under_inference_mode_stays_editable(ops):
    for seed in range(2000, 2000 + PROGRAMS // 3):
        with torch.inference_mode():
            twins = run_program(ops, seed)
        for name, array in list(twins.host.items()):
            if isinstance(array, numpy.ndarray) and array.flags.writeable:
                assert twins.run(f"{name}[...] = {name} > 1")
                assert not twins.device[name].tensor.is_inference()


@pytest.mark.parametrize(
    "edit",
    [
        "ids[0] = 3",
        "ids[::-1][0] = 3",
        "ids[[0]] = 3",
        "ids.view(ids.dtype.str.replace('i', 'u'))[0] = 3",
        "ids.tensor[0] = 3",
        "ids[0].tensor.add_(3)",
    ],
)
@pytest.mark.parametrize("made_in_mode", [False, True])
def test_ids_edited_under_inference_mode_are_checked_again(ops, edit, made_in_mode):
    with torch.inference_mode(made_in_mode):
        best, ids = ops.maxout(numpy.ones((2, 2, 3), "f"))
    assert ids._known_range == (0, 2)
    with torch.inference_mode():
        exec(edit, {"ids": ids})
    with pytest.raises(IndexError):
        ops.backprop_maxout(best, ids, 3)
