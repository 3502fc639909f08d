"""Where each elementwise op finds its reference: an entry of PyTorch's op database, or JAX."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import torch
from catalogue_opinfo import positional
from harness.jax_oracle import Jax
from harness.ops import in_families
from harness.torch_oracle import Torch
from jax import lax
from registry_oracles import ORACLES

from nuvecgen.codegen.graph.dtypes import kind_of
from nuvecgen.codegen.spec.library import builtin

NAMES = in_families("elementwise", "comparison", "conversion")

_SAME_NAME = """
    abs add atan2 bitwise_and bitwise_or bitwise_xor ceil clamp copysign cos erf erfc erfinv exp
    exp2 expm1 floor floor_divide fmax fmin isinf isnan log log1p log2 logaddexp maximum minimum
    pow rsqrt sigmoid sin sqrt tan tanh trunc where xlogy
"""
ENTRIES = {
    **{name: name for name in _SAME_NAME.split()},
    "conjugate": "conj_physical",
    "divide": "div:no_rounding_mode",
    "equal": "eq",
    "greater": "gt",
    "greater_equal": "ge",
    "less": "lt",
    "less_equal": "le",
    "multiply": "mul",
    "negative": "neg",
    "not_equal": "ne",
    "rem": "fmod",
    "round_even": "round",
    "shift_left": "bitwise_left_shift",
    "shift_right_arithmetic": "bitwise_right_shift",
    "sign": "sgn",
    "subtract": "sub",
    "trunc_divide": "div:trunc_rounding",
}


def _with_slope(function, slope):
    wrapped = jax.custom_jvp(function)
    wrapped.defjvps(lambda tangent, y, x: tangent * slope(x))
    return Jax(wrapped)


# The derivatives of these entries are missing, give a tie to one side, or cancel even in float64.
DERIVATIVES = {
    **{name: Torch(ORACLES[name]) for name in ("floor_divide", "fmax", "fmin")},
    "sigmoid": _with_slope(lax.logistic, lambda x: 0.25 / jnp.cosh(x / 2) ** 2),
    "tanh": _with_slope(jnp.tanh, lambda x: 1 / jnp.cosh(x) ** 2),
}


def adapter(name):
    """Keeps the samples whose tensors share a dtype, since our ops do not promote."""

    def adapt(*inputs, **options):
        options.pop("rounding_mode", None)
        if name == "where":
            return (inputs[1], inputs[0], inputs[2]), {}
        is_whole = len(inputs) == len(builtin(name).inputs) and all(map(torch.is_tensor, inputs))
        is_alike = is_whole and len({tensor.dtype for tensor in inputs}) == 1
        return positional(*inputs, **options) if is_alike else None

    return adapt


def _steps(divide):
    """At a zero divisor and at MIN / -1, all three integer divisions give what lax.div does."""

    def function(a, b):
        is_edge = (b == 0) | ((b < 0) & (b + 1 == 0))
        return jnp.where(is_edge, lax.div(a, b), divide(a, b))

    return function


def _ceil_divide(a, b):
    return jnp.floor_divide(a, b) + (jnp.remainder(a, b) != 0).astype(a.dtype)


def _power(a, b):
    """lax.pow has no integers, and jnp.power looks at six bits of the exponent."""
    pairs = zip(np.asarray(a).tolist(), np.asarray(b).tolist(), strict=True)
    powers = [0 if n < 0 and abs(x) != 1 else pow(x, abs(n), 2**64) for x, n in pairs]
    return np.array(powers, np.uint64).astype(a.dtype)


_SAME_IN_JAX = """
    abs add bitwise_and bitwise_or bitwise_xor conjugate equal greater greater_equal less
    less_equal maximum minimum multiply negative not_equal sign where
"""
# For bools and integers, of which PyTorch lacks some dtypes and refuses some edges.
EXACT = {
    **{name: getattr(jnp, name) for name in _SAME_IN_JAX.split()},
    "ceil_divide": _steps(_ceil_divide),
    "clamp": lambda x, lo, hi: lax.clamp(lo, x, hi),
    "floor_divide": _steps(jnp.floor_divide),
    "pow": _power,
    "rem": lax.rem,
    "shift_left": lax.shift_left,
    "shift_right_arithmetic": lax.shift_right_arithmetic,
    "shift_right_logical": lax.shift_right_logical,
    "stop_gradient": lax.stop_gradient,
    "subtract": lambda a, b: a ^ b if a.dtype == bool else a - b,
    "trunc_divide": lax.div,
    "umulhi": lax.mulhi,
}

# For the floats of the ops that have no entry.
INEXACT = {
    "fma": lambda a, b, c: a * b + c,
    "powi": lambda a, n: jnp.where(n % 2 == 1, jnp.sign(a), 1) * jnp.abs(a) ** n.astype(a.dtype),
    "round_away": lax.round,
    "sincos": lambda x: (jnp.sin(x), jnp.cos(x)),
    "stop_gradient": lax.stop_gradient,
}


def notable(dtype):
    """Small values, extremes, values around the counts that a shift takes, and a few others."""
    if dtype == "bool":
        return np.array([False, True])
    if kind_of(dtype) == "int":
        info = np.iinfo(dtype)
        small = [-7, -4, -2, -1, 0, 1, 2, 3, 7, info.bits - 1, info.bits, info.bits + 1]
        ends = [info.min, info.min + 1, info.max // 2, info.max // 2 + 1, info.max - 1, info.max]
        others = np.random.default_rng(0).integers(info.min, info.max, 4, dtype)
        return np.concatenate([np.array([v for v in small if v >= info.min] + ends, dtype), others])
    largest = float(ml_dtypes.finfo(dtype).max)
    values = [0.0, -0.0, 0.5, 1, -1, 1.5, -2.5, 3, largest, -largest, np.inf, -np.inf, np.nan]
    return np.array(values).astype(dtype)


def combinations(*dtypes):
    return [grid.ravel() for grid in np.meshgrid(*map(notable, dtypes))]
