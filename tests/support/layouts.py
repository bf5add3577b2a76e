"""The same values, laid out in memory in awkward ways."""

import numpy


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    shifted = numpy.zeros(X.nbytes + 1, "uint8")[1:].view(X.dtype).reshape(X.shape)
    shifted[...] = X
    return shifted


def field_of_records(X):
    records = numpy.zeros(X.shape, [("value", X.dtype), ("flag", "uint8")])
    records["value"] = X
    return records["value"]


LAYOUTS = {
    "fortran": lambda X: X.copy("F"),
    "strided": lambda X: numpy.repeat(X, 2, axis=-1)[..., ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "record field": field_of_records,
    "read-only": read_only,
}
