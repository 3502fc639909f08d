"""Instructions on integers, bits and predicates."""

import numpy as np
from ptx_threads import (
    PRED,
    TYPES,
    U32,
    U64,
    UNSIGNED,
    bits_of,
    instruction,
    packed,
    stacked,
    unpacked,
)

INT = r"([su](?:16|32|64))"
BITS = r"(b(?:16|32|64))"
CARRY = "carry flag"


def elementwise(function, *dtypes):
    """An instruction that sets its first operand to a function of the others."""

    def execute(threads, instruction):
        result, *sources = instruction.operands
        value = function(*map(threads.read, sources, dtypes))
        if isinstance(result, list):
            for position, name in enumerate(result):
                threads.write(name, value[..., position])
        else:
            threads.write(result, value, instruction.bits)

    return execute


def on_pairs(function, dtype):
    """As `elementwise`, where each register holds two 16-bit values."""
    return elementwise(lambda *xs: packed(function(*(unpacked(x, dtype) for x in xs))), *[U32] * 3)


def _wide(dtype):
    return np.dtype(f"{dtype.kind}{2 * dtype.itemsize}")


def _high(a, b):
    wide = object if a.itemsize == 8 else _wide(a.dtype)
    return (a.astype(wide) * b.astype(wide) >> 8 * a.itemsize).astype(a.dtype)


OPERATORS = {
    "add": np.add,
    "sub": np.subtract,
    "mul.lo": np.multiply,
    "mul.hi": _high,
    "mad.lo": lambda a, b, c: a * b + c,
    "mad.hi": lambda a, b, c: _high(a, b) + c,
    # Division by zero has no defined result, so it gives one that will be noticed.
    "div": lambda a, b: np.where(b == 0, ~b, (a - np.fmod(a, b)) // b),
    "rem": lambda a, b: np.where(b == 0, ~b, np.fmod(a, b)),
    "neg": np.negative,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
}


@instruction(rf"({'|'.join(OPERATORS)})\.(pred|[bsu](?:16|32|64))(x2)?")
def _operator(name, kind, pairs):
    if pairs:
        return on_pairs(OPERATORS[name], TYPES[kind])
    return elementwise(OPERATORS[name], *[TYPES[kind]] * 3)


@instruction(r"(min|max)\.relu\.s32")
def _at_least_zero(name):
    return elementwise(lambda a, b: np.maximum(OPERATORS[name](a, b), 0), *[TYPES["s32"]] * 3)


@instruction(rf"(?:mul|mad)\.wide\.{INT}")
def _widening_product(kind):
    dtype, wide = TYPES[kind], _wide(TYPES[kind])
    return elementwise(lambda a, b, c=0: a.astype(wide) * b + c, dtype, dtype, wide)


@instruction(r"(add|sub|mad)(c)?(\.lo|\.hi)?(\.cc)?\.u32")
def _with_carry(name, carries_in, half, carries_out):
    def execute(threads, instruction):
        result, *sources = instruction.operands
        *factors, last = (threads.read(source, U32) for source in sources)
        first = (OPERATORS["mul" + half](*factors) if half else factors[0]).astype(np.int64)
        last = last.astype(np.int64) + (threads.read(CARRY, PRED) if carries_in else 0)
        total = first - last if name == "sub" else first + last
        threads.write(result, total.astype(U32))
        if carries_out:
            threads.write(CARRY, total >> 32 != 0)

    return execute


@instruction(r"sh([lr])\.([bsu](?:16|32|64))")
def _shift(direction, kind):
    # NumPy, like PTX, shifts everything out when the count is the width or more.
    shift = np.left_shift if direction == "l" else np.right_shift
    return elementwise(lambda x, n: shift(x, np.minimum(n, 64).astype(x.dtype)), TYPES[kind], U32)


@instruction(r"shf\.([lr])\.(wrap|clamp)\.b32")
def _funnel_shift(direction, mode):
    def shift(low, high, count):
        count = count & 31 if mode == "wrap" else np.minimum(count, 32)
        whole = high.astype(U64) << 32 | low
        return (whole << count >> 32 if direction == "l" else whole >> count).astype(U32)

    return elementwise(shift, U32, U32, U32)


@instruction(rf"bfe\.{INT}")
def _extract_field(kind):
    def extract(x, start, length):
        width = 8 * x.itemsize
        spare = (width - np.minimum(length & 255, width)).astype(x.dtype)
        return x >> np.minimum(start & 255, width).astype(x.dtype) << spare >> spare

    return elementwise(extract, TYPES[kind], U32, U32)


@instruction(rf"bfi\.{BITS}")
def _insert_field(kind):
    def insert(field, x, start, length):
        start, length = (start & 255).astype(x.dtype), (length & 255).astype(x.dtype)
        place = (1 << length) - 1 << start
        return x & ~place | field << start & place

    return elementwise(insert, TYPES[kind], TYPES[kind], U32, U32)


@instruction(rf"(popc|clz|brev)\.{BITS}")
def _count_or_reverse(name, kind):
    def compute(x):
        bits = np.unpackbits(unpacked(x, np.uint8), axis=-1, bitorder="little")[..., ::-1]
        if name == "brev":
            return packed(np.packbits(bits, axis=-1, bitorder="little"))
        return (bits if name == "popc" else bits.cumsum(axis=-1) == 0).sum(axis=-1, dtype=U32)

    return elementwise(compute, TYPES[kind])


@instruction(r"prmt\.b32")
def _permute_bytes():
    def permute(a, b, selectors):
        result = 0
        for position in range(4):
            selector = selectors >> 4 * position
            byte = np.where(selector & 4, b, a) >> 8 * (selector & 3) & 255
            if (selector & 8).any():
                byte = np.where(selector & 8, (byte >> 7) * 255, byte)
            result = result | byte << 8 * position
        return result

    return elementwise(permute, U32, U32, U32)


@instruction(r"selp\.([bsuf](?:16|32|64))")
def _select(kind):
    def select(a, b, condition):
        return np.where(condition, bits_of(a), bits_of(b))

    return elementwise(select, TYPES[kind], TYPES[kind], PRED)


@instruction(r"(?:mov|cvta(?:\.to)?\.(?:global|local))\.(pred|[bsuf](?:16|32|64))")
def _move(kind):
    dtype = TYPES[kind]

    def execute(threads, instruction):
        result, source = instruction.operands
        if isinstance(source, list):
            part = UNSIGNED[dtype.itemsize // len(source)]
            value = packed(stacked([threads.read(name, part) for name in source]))
        else:
            value = threads.read(source, dtype)
        if isinstance(result, list):
            parts = unpacked(value, UNSIGNED[dtype.itemsize // len(result)])
            for position, name in enumerate(result):
                threads.write(name, parts[..., position])
        else:
            threads.write(result, value)

    return execute
