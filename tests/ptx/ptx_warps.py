"""Instructions that the threads of a warp, or of a group of four warps, carry out together."""

import numpy as np
from ptx_integers import OPERATORS
from ptx_memory import addresses_of
from ptx_parser import names_in
from ptx_threads import (
    F32,
    F64,
    PRED,
    S32,
    S64,
    TYPES,
    U32,
    bits_of,
    instruction,
    packed,
    stacked,
    unpacked,
)

WARP, WARPGROUP = 32, 128


def _warps(value):
    """(blocks, threads, ...) as (blocks, warps, lanes, ...)."""
    return value.reshape(len(value), -1, WARP, *value.shape[2:])


def _need_whole_warps(threads, members):
    if (threads.read(members, S32) != -1).any():
        raise NotImplementedError("the PTX runner exchanges values within whole warps only")


@instruction(
    r"bar(?:rier)?(?:\.cta|\.warp)?\.sync(?:\.aligned)?|membar\.\w+|fence\.[\w.:]+"
    r"|cp\.async\.(?:commit_group|wait_group|wait_all)"
    r"|wgmma\.(?:fence|commit_group|wait_group)\.sync\.aligned"
)
def _wait():
    """Threads keep in step, and asynchronous instructions finish at once."""
    return lambda threads, instruction: None


@instruction(r"shfl\.sync\.(up|down|bfly|idx)\.b32")
def _shuffle(mode):
    def execute(threads, instruction):
        results, source, step, limits, members = instruction.operands
        _need_whole_warps(threads, members)
        thread = np.arange(threads.shape[1])[None]
        lane, step, limits = thread % WARP, threads.read(step, S32) & 31, threads.read(limits, S32)
        segment = limits >> 8 & 31
        first = lane & segment
        bound = first | limits & 31 & ~segment
        choices = {"up": lane - step, "down": lane + step, "bfly": lane ^ step}
        other = choices.get(mode, first | step & ~segment)
        is_valid = other >= bound if mode == "up" else other <= bound
        other = np.where(is_valid, thread - lane + other, thread)
        value = np.take_along_axis(threads.read_all(source, U32), other, axis=1)
        for name, result in zip(names_in(results), (value, is_valid), strict=False):
            threads.write(name, result)

    return execute


def _across_warp(reduce, dtype):
    def execute(threads, instruction):
        result, source, members = instruction.operands
        _need_whole_warps(threads, members)
        threads.write(result, reduce(_warps(threads.read_all(source, dtype))).repeat(WARP, axis=1))

    return execute


@instruction(r"redux\.sync\.(add|min|max|and|or|xor)\.([bsu]32)")
def _reduce(name, kind):
    return _across_warp(lambda x: OPERATORS[name].reduce(x, axis=2, dtype=x.dtype), TYPES[kind])


@instruction(r"vote\.sync\.ballot\.b32")
def _ballot():
    return _across_warp(lambda x: packed(np.packbits(x, axis=2, bitorder="little")), PRED)


@instruction(r"(ld|st)matrix\.sync\.aligned\.m8n8\.x([124])(\.trans)?\.shared(?:::cta)?\.b16")
def _move_matrices(direction, count, transposes):
    """Eight lanes give the addresses of a matrix's rows, and each lane holds two of its entries."""
    count = int(count)

    def rows_of(value, threads):
        value = np.broadcast_to(value, (len(value), threads.shape[1]))
        return _warps(value)[:, :, : 8 * count].reshape(len(value), -1)

    def turned(entries):
        matrices = entries.reshape(len(entries), -1, count, 8, 8)
        return np.ascontiguousarray(matrices.swapaxes(3, 4)) if transposes else matrices

    def execute(threads, instruction):
        names, address = instruction.operands[:: 1 if direction == "ld" else -1]
        addresses = rows_of(addresses_of(threads, "shared", address), threads)
        mask = None if threads.mask is None else rows_of(threads.mask, threads)
        if direction == "ld":
            rows = threads.memory.load("shared", addresses, 16, mask)
            words = turned(unpacked(rows, np.uint16)).view(U32)
            for position, name in enumerate(names_in(names)):
                threads.write(name, words[:, :, position].reshape(len(words), -1))
        else:
            words = _warps(stacked([threads.read_all(name, U32) for name in names_in(names)]))
            rows = turned(np.ascontiguousarray(words.swapaxes(2, 3)).view(np.uint16))
            threads.memory.store("shared", addresses, rows.reshape(len(rows), -1, 8), mask)

    return execute


def _factor(entries, kind):
    """In a type that holds their products, and that BLAS multiplies."""
    if kind == "tf32":
        return (bits_of(entries) >> 13 << 13).view(F32)
    # On a GPU a sum does not depend on its place in the tile. In float32, BLAS's would.
    return entries.astype(F64)


def _from_registers(threads, names, kind, rows):
    """Each warp's (rows, K) matrix. Four lanes share a row; registers go down by 8, then along."""
    word = F64 if kind == "f64" else U32
    words = stacked([threads.read_all(name, word) for name in names])
    shape = (len(words), threads.shape[1] // WARP)
    words = words.reshape(*shape, 8, 4, -1, rows // 8).transpose(0, 1, 5, 2, 4, 3)
    return _factor(np.ascontiguousarray(words).view(TYPES[kind]).reshape(*shape, rows, -1), kind)


def _from_shared(threads, name, kind, rows, is_transposed):
    """Each warpgroup's (rows, K) matrix, from its descriptor. It is read 16 bytes at a time."""
    descriptor = threads.read(name, S64)[:, ::WARPGROUP, None, None]
    mask = None if threads.mask is None else threads.mask[:, ::WARPGROUP, None, None]
    start, leading, stride = ((descriptor >> shift & 0x3FFF) << 4 for shift in (0, 16, 32))
    # A line runs along the contiguous axis. Chunks are swizzled among `span` of them in a line.
    span = np.array([1, 8, 4, 2])[descriptor >> 62 & 3]
    line, chunk = np.ogrid[:16, : rows // 8] if is_transposed else np.ogrid[:rows, :2]
    if is_transposed:
        leading, stride = np.where(span == 1, [stride, leading], [leading, stride])
    place = start + line // 8 * stride + chunk // span * leading
    place += (line % 8 * span + chunk % span) * 16
    place ^= (place >> 7 & span - 1) << 4
    if mask is not None:
        place, mask = np.broadcast_arrays(place, mask)
        mask = mask.reshape(len(mask), -1)
    chunks = threads.memory.load("shared", place.reshape(len(place), -1), 16, mask)
    entries = _factor(chunks.reshape(len(chunks), *place.shape[1:]).view(TYPES[kind]), kind)
    return entries.swapaxes(2, 3) if is_transposed else entries


def _accumulate(threads, results, addends, product, dtype, keeps=None):
    """Adds each warp's (8 or 16, N) product. A lane holds two neighbours of each 8 by 8 tile."""
    blocks, warps, rows, columns = product.shape
    tiles = product.reshape(blocks, warps, rows // 8, 8, columns // 8, 4, 2)
    terms = tiles.transpose(4, 2, 6, 0, 1, 3, 5).astype(dtype, order="C")
    sums = []
    for addend, term in zip(addends, terms.reshape(len(results), blocks, -1), strict=True):
        before = threads.read(addend, dtype)
        sums.append(term + (before if keeps is None else np.where(keeps, before, 0)))
    for result, total in zip(results, sums, strict=True):
        threads.write(result, total)


_FACTOR = r"(f16|bf16|tf32|f64|e4m3|e5m2|s8|u8)"


@instruction(
    rf"mma\.sync\.aligned\.m(8|16)n8k\d+\.row\.col\.(f32|f64|s32)\.{_FACTOR}\.{_FACTOR}\.\2"
)
def _multiply_in_warps(rows, kind, left_kind, right_kind):
    def execute(threads, instruction):
        results, left, right, addends = instruction.operands
        a = _from_registers(threads, left, left_kind, int(rows))
        b = _from_registers(threads, right, right_kind, 8)
        _accumulate(threads, results, addends, a @ b.swapaxes(2, 3), TYPES[kind])

    return execute


@instruction(rf"wgmma\.mma_async\.sync\.aligned\.m64n(\d+)k\d+\.(f32|s32)\.{_FACTOR}\.{_FACTOR}")
def _multiply_in_warpgroups(columns, kind, left_kind, right_kind):
    def execute(threads, instruction):
        results, left, right, keeps, *options = instruction.operands
        sign, transposes = np.prod([*map(int, options[:2])]), [0, 0, *map(int, options[2:])]
        if isinstance(left, list):
            a = _from_registers(threads, left, left_kind, 16)
            a = a.reshape(len(a), -1, 64, a.shape[3])
        else:
            a = _from_shared(threads, left, left_kind, 64, transposes[-2])
        b = _from_shared(threads, right, right_kind, int(columns), transposes[-1])
        product = (a if sign == 1 else -a) @ b.swapaxes(2, 3)
        shape = (len(product), threads.shape[1] // WARPGROUP, *product.shape[2:])
        product = np.broadcast_to(product, shape).reshape(len(product), -1, 16, int(columns))
        keeps = threads.read(keeps, PRED)
        _accumulate(threads, results, results, product, TYPES[kind], None if keeps.all() else keeps)

    return execute
