"""Seeded arrays, and helpers for an op's arguments: arrays, lists of them, numbers and None."""

import ml_dtypes
import numpy as np

FLOATS = ("float16", "bfloat16", "float32", "float64")
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def draw(shape, dtype="float32", seed=0):
    generator, dtype = np.random.default_rng([seed, *shape]), np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    real, imag = generator.standard_normal((2, *shape))
    return np.asarray({"b": real > 0, "c": real + 1j * imag}.get(dtype.kind, real), dtype)


def floats(*shape, seed=0):
    return draw(shape, seed=seed)


def integers(low, high, *shape, dtype="int32"):
    return np.asarray(np.random.default_rng([1, *shape]).integers(low, high, shape), dtype)


def is_inexact(value):
    return isinstance(value, np.ndarray) and value.dtype.kind not in "biu"


def widened(array):
    """A copy, with floats in 64 bits."""
    wide = np.complex128 if np.iscomplexobj(array) else np.float64
    with np.errstate(invalid="ignore"):
        return np.array(array, wide if is_inexact(array) else None, order="C")


def as_tuple(values):
    return tuple(values) if isinstance(values, tuple | list) else (values,)


def substituted(values, position, value):
    return (*values[:position], value, *values[position + 1 :])


def map_arrays(function, value):
    if isinstance(value, tuple | list):
        return type(value)(map_arrays(function, part) for part in value)
    return function(value) if hasattr(value, "shape") else value


def flattened(values):
    return [item for value in values for item in as_tuple(value)]


def nested(items, like):
    """The inverse of `flattened(like)`."""
    items = iter(items)
    return tuple(
        [next(items) for _ in x] if isinstance(x, tuple | list) else next(items) for x in like
    )
