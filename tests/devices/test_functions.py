"""The functions that run in torch, beside numpy's: values, dtypes, effects and errors."""

import inspect
import os
import zlib

import numpy
import pytest
import torch
from backends import has_float64
from beside_numpy import Twins, default_dtype, sample

from torchinc._arrays.functions import IMPLEMENTATIONS

ROUNDS = int(os.environ.get("TEST_ROUNDS", "4"))
SHAPES = [(), (0,), (1,), (5,), (3, 3), (2, 4), (4, 2), (3, 1), (0, 3), (2, 3, 2), (2, 2, 2)]
DTYPES = ["bool", "uint8", "int32", "int64", "uint64", "float32", "float32", "complex64"]

# `a` and `b` have one shape, `m` is a mask of it, `v` is a vector, `i` has positions below 2, `n`
# has NaNs, and `S` is symmetric and positive definite. On float32 matrices each must run in torch.
CALLS = """
xp.array(a, ndmin=3), xp.array([a, b]), xp.asarray(a, order='F'), xp.copy(a=a, order='F')
xp.asarray(a, 'complex64', copy=False)
xp.zeros(shape=i, dtype=a.dtype), xp.ones(2, 'i', 'F'), xp.full(shape=(2, 1), fill_value=v[0])
xp.zeros(-1)
xp.ones_like(a, shape=(2, 1)), xp.full_like(a.T, 2, dtype='i'), xp.empty_like(a).shape
xp.transpose(a, axes=(1, 0)), xp.permute_dims(a, (1, 0)), xp.reshape(a, shape=(1, -1))
xp.swapaxes(a, axis1=0, axis2=-1), xp.moveaxis(a=a, source=0, destination=1), xp.squeeze(a)
xp.flip(a), xp.atleast_3d(a, b), xp.real(a), xp.imag(a), xp.broadcast_arrays(a, a[None])
xp.unstack(a), xp.split(a, i), xp.array_split(ary=a, indices_or_sections=2, axis=-1)
xp.shape(a), xp.ndim(a), xp.size(a), xp.result_type(a, 1.0).name, xp.iscomplexobj(a)
xp.concatenate([a, b], axis=-1), xp.concatenate(a), xp.concat((a, v), None)
xp.concatenate([a, b], dtype='float32'), xp.concatenate([a[:1], a[1:]], out=a) is a
xp.concatenate([a, v])
xp.concatenate((a, 1), None), xp.append(a, 1), xp.var([a, b]), xp.real(1.5)
xp.stack([a, b], axis=-1), xp.vstack([a, b]), xp.hstack([a, b]), xp.dstack([a, b])
xp.column_stack([a, b]), xp.append(arr=a, values=b, axis=0)
xp.tile(a, (2, 1, 2)), xp.repeat(a, 2), xp.roll(a, 1), a.repeat(repeats=2, axis=-1)
xp.roll(a, (1, -2), axis=(0, 1)), xp.roll(a, i, 0), xp.repeat(v, xp.arange(len(v)))
xp.meshgrid(v, i), xp.meshgrid(v, i, a, indexing='ij', sparse=True)
xp.take(a, i), xp.take(a, m, axis=0), a.take(indices=[[0]], axis=-1), a.take(1), a.take([])
xp.take(a, [-9, 9], mode='wrap'), xp.take(a, [-9, 9], mode='clip')
xp.take(a, [99])
xp.take(a, n)
xp.take_along_axis(a, m.astype('i'), axis=0), xp.take_along_axis(a, i, None)
xp.take_along_axis(a, i, 1)
xp.take_along_axis(a, m, 0)
xp.delete(a, 0, axis=0), xp.delete(a, i), xp.compress([0, 1], a, axis=0), xp.extract(m, a)
xp.pad(a, (1, 2), constant_values=1), xp.pad(a, 2, 'edge'), xp.pad(a, 1, mode='reflect')
xp.where(m, a, b), xp.where(a, 1, 2.5), xp.where(m), xp.nonzero(a)
xp.diag(a), xp.diag(v, -1), xp.diagflat(a, k=1), xp.diagonal(a, offset=1), xp.trace(a)
xp.tril(a), xp.triu(a, k=-1)
xp.place(a, m, [1, 0, 1]), xp.putmask(b, m, [0, 1, 1])
xp.place(a, m, v)
xp.place(a, m, [])
xp.put(a, i * (a.size > 1), [1, 0]), b.put([9, -9], 1, mode='wrap')
xp.put_along_axis(a, m.astype('i'), 1, axis=0)
xp.fill_diagonal(a, [1, 0]), xp.fill_diagonal(b, 1, wrap=True)
xp.copyto(a, b, where=m, casting='same_kind'), xp.copyto(b, 1.5)
xp.argwhere(a), xp.flatnonzero(a), xp.count_nonzero(a), xp.count_nonzero(a, 0, keepdims=True)
xp.isin(a, v), xp.isin(a, [1, 2], invert=True), xp.isin(n, n), xp.isin(i, a)
xp.isclose(a, b, atol=1), xp.allclose(n, n, equal_nan=True), xp.array_equal(n, n, equal_nan=True)
xp.isposinf(n), xp.isneginf(a), xp.nan_to_num(n, nan=1, posinf=2), xp.nan_to_num(n, copy=False)
xp.nan_to_num(a), xp.round(a), xp.around(n / 3, decimals=1), xp.round(n, 0, n)
xp.clip(a, 1, b), xp.clip(a, min=1), a.clip(max=1.5), xp.clip(a, a_min=-1, a_max=999)
xp.diff(a, 2), xp.diff(a, axis=0, prepend=0, append=b)
xp.sort(a, axis=0), xp.argsort(a, axis=None, kind='stable'), xp.sort(n), n.argsort(stable=True)
xp.partition(a, 0)[..., 0], xp.take_along_axis(a, a.argpartition(-1), -1)[..., -1]
xp.partition(a, 9)
xp.lexsort((a.ravel(), m.ravel()))
xp.searchsorted(xp.sort(v), a), xp.sort(v).searchsorted(1, side='right')
xp.searchsorted(xp.sort(n, None), n), xp.searchsorted(n.ravel(), n, 'right', n.ravel().argsort())
xp.unique(a, True, True, True), xp.unique(n, return_counts=True), xp.unique(n, equal_nan=False)
xp.unique(m, True, True, True, axis=0), xp.unique(a, return_inverse=True, axis=-1)
xp.union1d(a, v), xp.intersect1d(a, v), xp.setdiff1d(a, v)
xp.bincount(i, minlength=4), xp.bincount(m.ravel()), xp.bincount(i, weights=i / 2)
xp.bincount(v)
xp.sum(a, axis=(0, -1), keepdims=True), xp.prod(a, 0, 'float32'), a.cumprod(), xp.cumsum(a, 0)
a.sum(0, a.dtype, a[0]), xp.max(b, 0, b[0]), xp.mean(n, 0, out=n[0])
a.sum(axis=5)
a.argmax((0,))
xp.nansum(n), xp.nanprod(n, 0), xp.nancumsum(n), xp.nanmean(n, axis=-1), xp.nanmean(a)
xp.ptp(a), xp.amin(a, 0), a.argmin(keepdims=True), xp.max(n), xp.argmax(n), xp.any(n, 0)
xp.std(a, 0, None, None, 1), xp.var(a, ddof=1, keepdims=True), xp.median(a), xp.median(n, axis=0)
xp.average(a), xp.average(a, 0, xp.arange(len(a)) + 1), xp.average(a, weights=m)
xp.dot(a, b.T), xp.dot(a, 2), xp.vdot(a, b), xp.inner(a, b), xp.outer(a, v), xp.kron(a, b)
xp.dot(a, xp.stack([b.T, b.T])), a @ b.mT
xp.dot(a, v)
a @ v
xp.tensordot(a, b), xp.tensordot(a, b, 0), xp.tensordot(a, b, axes=([0], [0]))
xp.tensordot(a, b, (0, 1))
xp.einsum('ij,kj->ik', a, b, optimize=True), xp.einsum('...i->...', a), xp.einsum('ij->ji', a)
xp.einsum('ii', a)
xp.add.reduce(a), xp.maximum.reduce(a, axis=None), xp.logical_or.reduce(a, keepdims=True)
xp.add.accumulate(a), xp.minimum.accumulate(a, axis=-1), xp.maximum.accumulate(n)
xp.subtract.outer(a, v), xp.multiply.outer(a, 2), xp.subtract.outer(0.5, a)
xp.add.at(a, i, 1), xp.subtract.at(b, (i,), b[i]), xp.maximum.at(n, i, 1), xp.multiply.at(v, i, 2)
xp.add(a, b, dtype='float32'), xp.add(a, b, out=a, where=m), xp.multiply(b, 2, b)
xp.add(a, 0.5, out=b, casting='unsafe')
xp.add(a, 1, where=i)
a + 1j, a * b, abs(a), a == b, a.conj(), a.real, a.imag, xp.exp(a * 1j)
a[True], a[False], a[..., numpy.True_], a[xp.asarray(True)]
a[None, [0], ..., [0]], a[0, ..., i], a[()], a[xp.asarray(0), ...]
a[1.0]
a['x']
a[n]
list(a.flat), a.flat[-1], a.flat[i], a.tobytes('F'), a.T.tobytes('A'), bytes(a.data), a.item(0)
a.shape = -1; a.resize(2, 3, refcheck=False)
a.T.flags.f_contiguous, a.flags['OWNDATA'], a[::-1].base is a
a.flags.writeable = False; a[0] += 1
a[::-1].view('uint8'), a.T.view(f'i{min(a.itemsize, 8)}')
xp.linalg.norm(a, 1), xp.linalg.norm(a, 'fro'), xp.linalg.norm(a, -xp.inf, axis=(1, 0))
xp.linalg.norm(a, 0, 0), xp.linalg.norm(x=a, ord=3, axis=-1, keepdims=True)
xp.linalg.vector_norm(a, ord=1), xp.linalg.matrix_norm(a, ord=1)
xp.linalg.inv(S), xp.linalg.det(S), xp.linalg.slogdet(S), xp.linalg.cholesky(S), xp.linalg.pinv(S)
xp.linalg.solve(S, S[0]), xp.linalg.solve(xp.stack([S] * 3), S), xp.linalg.matrix_power(S, -2)
xp.linalg.eigvalsh(S), xp.linalg.eigh(S).eigenvalues, xp.linalg.svd(S).S, abs(xp.linalg.qr(S).R)
xp.linalg.multi_dot([S, S, S]), xp.linalg.svd(S, compute_uv=False), xp.linalg.matmul(S, S)
xp.linalg.inv(S * 0)
xp.linalg.cholesky(-S)
xp.linalg.det(S[0])
xp.fft.fft(S), xp.fft.ifft(xp.fft.fft(S, 4, axis=0)), xp.fft.irfft(xp.fft.rfft(S, norm='ortho'))
xp.fft.fft2(S), xp.fft.rfftn(S, axes=[0]), xp.fft.fftshift(a), xp.fft.ifftshift(a, axes=0)
""".strip().splitlines()


def operands(generator, shape, dtypes):
    def drawn(shape):
        return sample(generator, shape, generator.choice(dtypes))

    a, root = drawn(shape), sample(generator, (3, 3), "float32") / 4
    specials = numpy.array([numpy.nan, numpy.inf, -1, 0, 1, 1], "float32")
    return {
        "a": a,
        "b": sample(generator, shape, a.dtype) if generator.random() < 0.6 else drawn(shape),
        "m": sample(generator, shape, bool),
        "v": drawn(4),
        "i": generator.integers(0, 2, 3),
        "n": numpy.asarray(generator.choice(specials, shape)),
        "S": root @ root.T + numpy.eye(3, dtype="float32"),
    }


def as_statement(line):
    return line if " = " in line else f"result = {line}"


@pytest.mark.parametrize("line", CALLS)
def test_call(ops, device, line):
    generator = numpy.random.default_rng(zlib.crc32(line.encode()))
    twins = Twins(ops, **operands(generator, (3, 3), ["float32"]))
    with torch.device("meta"), default_dtype(torch.float16):
        twins.run(as_statement(line))
    assert not (twins.took_host_route and has_float64(device))
    dtypes = DTYPES + ["float64"] * has_float64(device)
    for _ in range(ROUNDS if device == "cpu" else ROUNDS // 4):
        shape = SHAPES[generator.integers(len(SHAPES))]
        Twins(ops, **operands(generator, shape, dtypes)).run(as_statement(line))


def test_parameters_have_numpys_names_order_and_defaults():
    compared = 0
    for func, (implementation, _) in IMPLEMENTATIONS.items():
        try:
            theirs = inspect.signature(func).parameters
        except ValueError:  # Older numpy doesn't say for compiled functions.
            continue
        ours = list(inspect.signature(implementation).parameters.values())[1:]
        positional = [each for each in theirs.values() if each.kind <= each.POSITIONAL_OR_KEYWORD]
        for place, parameter in enumerate(ours):
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                known = theirs.get(parameter.name)
                if known is None or known.kind is not known.KEYWORD_ONLY:
                    known = positional[place]
                    assert known.name == parameter.name or known.kind is known.POSITIONAL_ONLY, func
                if type(known.default) in (int, float, str) and parameter.default is not None:
                    assert parameter.default == known.default, (func, known)
                compared += 1
    assert compared > 250
