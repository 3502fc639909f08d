"""Seeded arguments for any op of these tests, with its oracle in PyTorch."""

import math
import zlib
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from harness.case import Case
from harness.ops import spec_of
from harness.standards import BY_MEAN, effect_of_inputs, size_of_terms
from harness.torch_oracle import Torch
from registry_ops import is_pointwise, usual_dtype
from registry_oracles import ORACLES, softmax_storing, wide_log_softmax, wide_softmax

from nuvecgen.codegen.graph.dtypes import variable_in

_SIZES = {"C": 7, "E": 5, "G": 2, "H": 3, "K": 9, "P": 2, "Q": 3, "S": 5}
# Its scores are sums that cancel too, and the softmax magnifies their roundings.
_FOR_ATTENTION = replace(BY_MEAN, conditioning=(size_of_terms, effect_of_inputs))


def _dtype_of(tensor, types):
    """These cases are real, so `real(T)` is `T`."""
    return types.get(variable_in(tensor.dtype), tensor.dtype)


def sample(name, dtype=None, batch=(3,), width=37, *, types=None, shapes=None, **params):
    """Draws a case whose tensors have `batch` rows of `width`.

    `types` overrides the dtypes of type variables, and `shapes` the shapes of inputs and outputs.
    """
    spec = spec_of(name)
    random = np.random.default_rng(zlib.crc32(name.encode()))
    dtype = dtype or usual_dtype(name)
    types = {"T": dtype, "W": dtype, "I": "int64"} | (types or {})
    sizes = _SIZES | {"B": math.prod(batch), "D": width, "N": width, "V": width}
    leading = (*batch, width) if is_pointwise(name) else batch
    if spec.inputs[0].axes[0] == "B":
        leading = (width,)

    def shape_of(tensor):
        shape = []
        for axis in tensor.axes:
            shape += leading if axis == "..." else [math.prod(map(sizes.get, axis.split("*")))]
        return (shapes or {}).get(tensor.name, tuple(shape))

    def draw(tensor, domain=None, normal=(0, 1.5)):
        own, shape = np.dtype(_dtype_of(tensor, types)), shape_of(tensor)
        if tensor.dtype == "I" and not domain:
            return np.asarray(random.integers(0, max(width, 1), shape), own)
        if "float" not in own.name:
            return np.asarray(random.integers(*map(int, domain or (-100, 100)), shape), own)
        values = random.uniform(*domain, shape) if domain else random.normal(*normal, shape)
        return np.asarray(values).astype(own)

    def seed(tensor):
        # With a mean of zero, sums over a wide row would vanish, right or wrong.
        has_seed = "float" in _dtype_of(tensor, types)
        return draw(tensor, normal=(0.5, 1)) if has_seed else None

    inputs = tuple(draw(tensor, spec.domain.get(tensor.name)) for tensor in spec.inputs)
    cotangents, tangents = (tuple(map(seed, side)) for side in (spec.outputs, spec.inputs))
    rounding = {"stored_as": getattr(torch, types["T"])} if name == "add_rms_norm" else {}
    oracle = Torch(partial(ORACLES[name], **params, **rounding))
    standard = _FOR_ATTENTION if name == "capped_attention.yaml" else BY_MEAN
    return Case(name, inputs, oracle, params, standard, cotangents=cotangents, tangents=tangents)


def rows(name, target, dtype, batch, width):
    """A sample of a row op, with an oracle that stays exact at any width and in any dtype."""
    case = sample(name, dtype, batch, width)
    if name == "softmax" and np.dtype(dtype).itemsize == 2:
        stored = Torch.from_numpy(case.outputs(target)[0])
        return replace(case, oracle=Torch(partial(softmax_storing, stored)))
    wide = {"softmax": wide_softmax, "log_softmax": wide_log_softmax}
    is_long = name in wide and dtype == "float64" and width > 8192
    return replace(case, oracle=Torch(wide[name])) if is_long else case
