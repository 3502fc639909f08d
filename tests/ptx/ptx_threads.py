"""The registers of a batch of thread blocks, and the table of instructions that act on them.

A register is an array of shape (blocks, threads). An axis along which it cannot vary has length 1,
so what threads or blocks have in common is computed once. A mask is such an array of bools, or
None for every thread.
"""

import functools
import re

import ml_dtypes
import numpy as np

TYPES = {
    name: np.dtype(kind)
    for name, kind in {
        **{f"{c}{bits}": f"uint{bits}" for c in "bu" for bits in (8, 16, 32, 64)},
        **{f"s{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
        **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
        "pred": np.bool_,
        "tf32": np.float32,
        "bf16": ml_dtypes.bfloat16,
        "e4m3": ml_dtypes.float8_e4m3fn,
        "e5m2": ml_dtypes.float8_e5m2,
    }.items()
}
UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
PRED, F32, F64 = TYPES["pred"], TYPES["f32"], TYPES["f64"]
U32, S32, U64, S64 = TYPES["u32"], TYPES["s32"], TYPES["u64"], TYPES["s64"]


class Threads:
    def __init__(self, shape, constants, memory):
        self.shape, self.constants, self.memory = shape, constants, memory
        self.registers = dict(constants)
        self.mask = None

    def read(self, name, dtype):
        value = self.registers.get(name)
        if value is None:
            return ~self.read(name[1:], dtype) if name[0] == "!" else _literal(name, dtype)
        if value.itemsize != dtype.itemsize:
            value = value.astype(UNSIGNED[dtype.itemsize])
        return value.view(dtype)

    def read_all(self, name, dtype):
        """With a value for each thread of a block, as an exchange between threads needs."""
        value = self.read(name, dtype)
        return value if value.shape[1] > 1 else value.repeat(self.shape[1], axis=1)

    def write(self, name, value, bits=None):
        """`bits` is the register's width, where the value may have to be extended to it."""
        if bits and bits > 8 * value.itemsize:
            value = (value if value.dtype.kind == "i" else bits_of(value)).astype(f"u{bits // 8}")
        value = bits_of(value)
        if self.mask is not None and name in self.registers:
            value = np.where(self.mask, value, self.read(name, value.dtype))
        self.registers[name] = value


def bits_of(value):
    return value if value.dtype == PRED else value.view(UNSIGNED[value.itemsize])


def unpacked(value, dtype):
    """The narrower values in each of `value`, along a new last axis."""
    return value[..., None].view(dtype)


def packed(parts):
    return np.ascontiguousarray(parts).view(UNSIGNED[parts.shape[-1] * parts.itemsize])[..., 0]


def stacked(values):
    return np.stack(np.broadcast_arrays(*values), axis=-1)


def both(mask, other):
    return other if mask is None else mask & other


@functools.cache
def _literal(text, dtype):
    if text[:2].lower() in ("0f", "0d"):
        bits = int(text[2:], 16)
    elif re.fullmatch(r"-?\d+\.\d*", text):
        return np.full((1, 1), float(text), dtype)
    elif text[0] in "-0123456789":
        bits = int(text.rstrip("U"), 0)
    else:
        bits = -1  # A register that was never set. As a float, this is NaN.
    if dtype == PRED:
        return np.full((1, 1), bits != 0)
    return np.full((1, 1), bits % 256**dtype.itemsize, UNSIGNED[dtype.itemsize]).view(dtype)


_INSTRUCTIONS = []


def instruction(pattern):
    """Registers `define(*groups)`, which returns `execute(threads, instruction)`.

    The pattern has to match the whole opcode, so that no modifier is ever silently ignored.
    """

    def register(define):
        _INSTRUCTIONS.append((re.compile(pattern), define))
        return define

    return register


@functools.cache
def semantics(opcode):
    for pattern, define in _INSTRUCTIONS:
        if match := pattern.fullmatch(opcode):
            return define(*match.groups())
    raise NotImplementedError(f"the PTX runner does not know the instruction `{opcode}`")
