"""Runs an op's shipped kernels over many points, and finds their worst errors."""

import contextlib
import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nuvecgen.codegen import load
from nuvecgen.codegen.run import emulator, triton_cpu

TARGETS = ("triton", "metal")

_LARGEST = float(np.finfo(np.float32).max)
_APPROXIMATE = {"triton": triton_cpu.approximate, "metal": emulator.approximate}


class Worst(NamedTuple):
    ulps: float
    description: str


@functools.cache
def op_of(name, target):
    op = load(name, target)
    if target == "triton" and triton_cpu.device().type == "cpu":
        # Equal texts are one module, and other tests must keep the shipped tiles.
        text = Path(op.module.__file__).read_text() + "# With wider tiles.\n"
        op.module = triton_cpu.import_text(text, name)
        _widen_tiles(op.module)
    return op


def _widen_tiles(module):
    """The interpreter's time goes by programs, and an element's result does not depend on them."""
    usual, width = module._pointwise_tiling, 2**15

    def tiling(rows, cols, programs=None, **options):
        if rows > 1 or cols < width // 8:
            return usual(rows, cols, programs, **options)
        return module._tiling(rows, cols, 1, width, -(-cols // width), programs)

    module._pointwise_tiling = tiling


def run(op, inputs):
    """Yields each result as its mode, its row among the oracle's results, and its values."""
    ones = np.ones_like(inputs[0])
    floats = [at for at, x in enumerate(inputs) if x.dtype == ones.dtype]
    rows = np.arange(len(op.outputs) * (1 + len(floats))).reshape(len(op.outputs), -1)

    def only(position, count):
        return [ones if at == position else None for at in range(count)]

    def dense(array):
        return np.zeros(ones.shape) if array is None else array.astype(np.float64)

    values = op(*inputs)
    for output, value in enumerate(values if isinstance(values, tuple) else (values,)):
        yield "value", rows[output, 0], dense(value)
        gradients = op.vjp(inputs, only(output, len(op.outputs)))
        for at in floats:
            yield "VJP", rows[output, 1 + at], dense(gradients[at])
    for at in floats:
        for output, tangent in enumerate(op.jvp(inputs, only(at, len(inputs)))):
            yield "JVP", rows[output, 1 + at], dense(tangent)


def sweep(truth, target, error_seeds=(None,)):
    """The worst error of the value, and that of the derivatives.

    Each seed is one run with the GPU's documented errors injected, and None is one without.
    """
    worst = {True: [], False: []}
    for seed in error_seeds:
        with contextlib.nullcontext() if seed is None else _APPROXIMATE[target](seed):
            results = list(run(op_of(truth.name, target), truth.inputs))
        for mode, row, found in results:
            errors = truth.errors(found, row, target, is_value=mode == "value")
            if seed is not None:
                errors[np.isinf(found) & _is_at_the_top(truth, row)] = 0
            worst[mode == "value"].append(_worst(truth, mode, row, found, errors))
    return max(worst[True]), max(worst[False])


def _is_at_the_top(truth, row):
    """Where an input or the result is so near the largest float32 that an error can overflow it."""
    sizes = np.abs([truth.exact[row], *(x.astype(np.float64) for x in truth.inputs)])
    return (np.abs(sizes / _LARGEST - 1) < 2**-20).any(0)


def _worst(truth, mode, row, found, errors):
    at = errors.argmax()
    point = ", ".join(repr(float(x[at])) for x in truth.inputs)
    description = (
        f"the {mode} of {truth.name}({point}) in {truth.dtype} is {found[at]}, "
        f"not {truth.exact[row, at]}: an error of {errors[at]:.3g} ULP"
    )
    return Worst(float(errors[at]), description)
