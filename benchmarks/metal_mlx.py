"""MLX's own kernels, read from its wheel and launched in the emulator as its host code would.

Tiles and grids follow mlx/backend/metal/{quantized,matmul,scaled_dot_product_attention}.cpp in
MLX 0.32, on a base M3 or M4. Arrays are contiguous, and sizes are whole numbers of tiles.
"""

import importlib.util
import math
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from nuvecgen.codegen.run.emulator import Library

KERNELS = "mlx/backend/metal/kernels"
TYPES = {"float32": "float", "float16": "half", "bfloat16": "bfloat"}

# Stands in for MLX's utils.h, which calls built-ins private to Apple's compiler.
UTILITIES = f"""
#include "{KERNELS}/defines.h"
#include "{KERNELS}/bf16.h"
#define MLX_MTL_PRAGMA_UNROLL _Pragma("clang loop unroll(full)")
typedef half float16_t;
template <typename T> struct Limits {{
  static constexpr constant T max = metal::numeric_limits<T>::infinity();
  static constexpr constant T min = -max;
  static constexpr constant T finite_min = metal::numeric_limits<T>::lowest();
}};
template <typename T, typename U> T ceildiv(T a, U b) {{ return (a + b - 1) / b; }}

// Only code that these launches never reach uses the rest.
template <bool B, typename T, typename F> using ConditionalType = metal::conditional<B, T, F>;
struct complex64_t {{ float real, imag; complex64_t(float, float); }};
template <typename T> T quad_sum(T);
template <typename T, typename Step, int = Step::value>
void operator+=(const device T* thread& pointer, Step);
template <typename... T> long elem_to_loc(T...);
template <typename... T> ulong2 elem_to_loc_broadcast(T...);
"""

UNUSED = np.empty(0, np.uint8)


def include_folder() -> Path:
    return Path(importlib.util.find_spec("mlx.core").origin).parent / "include"


def library(
    headers: Sequence[str], instance: Sequence[object], constants: Mapping[int, int] | None = None
) -> Library:
    """A library whose entry point is the template `instance[0]`, under that name."""
    includes = "".join(f'#include "{KERNELS}/{header}"\n' for header in headers[:-1])
    last = (include_folder() / KERNELS / headers[-1]).read_text()
    # The emulator cannot bind a `thread` reference to a converted value.
    includes += last.replace("const int leftover_bk = 0", "const short leftover_bk = 0")
    arguments = ", ".join(map(str, instance))
    text = f'{UTILITIES}{includes}\ninstantiate_kernel("{instance[0]}", {arguments})'
    return Library(text, constants, [include_folder()])


def quantized_matmul(x, q, scales, biases, group=64, bits=4):
    """x times the transpose of the packed matrix, for up to 12 rows."""
    (rows, depth), columns = x.shape, len(q)
    y = np.empty((rows, columns), x.dtype)
    buffers = [q, scales, biases, x, y, np.int32([depth]), np.int32([columns])]
    common = (TYPES[x.dtype.name], group, bits)
    if rows == 1:
        _tiles(depth, 512)
        instance = ("affine_qmv_fast", *common, "false", "false")
    else:
        instance = ("affine_qmv_wide", *common, math.ceil(rows / math.ceil(rows / 5)), 8, "false")
        buffers.append(np.int32([rows]))
    headers = ("steel/gemm/gemm.h", "quantized_utils.h", "quantized.h")
    grid = (math.ceil(rows / 5), _tiles(columns, 8), 1)
    library(headers, instance).launch(instance[0], buffers + 8 * [UNUSED], grid, (32, 2, 1))
    return y


def matmul(a, b):
    """`b` is contiguous, or the transpose of a contiguous array."""
    (rows, depth), columns = a.shape, b.shape[1]
    is_transposed = not b.flags.c_contiguous
    if is_transposed:
        b, tile, simdgroups = b.T, (64, 32, 32), (2, 2)
    else:
        tile, simdgroups = (64, 64, 16), (2, 2) if a.dtype == np.float32 else (1, 2)
    down, across, steps = map(_tiles, (rows, columns, depth), tile)
    y = np.empty((rows, columns), a.dtype)
    sizes = (rows, columns, depth, depth, b.shape[1], columns, across, down)
    params = _packed("8i3q3i0q", *sizes, 0, 0, 0, 0, steps, 1)
    instance = ("gemm", TYPES[a.dtype.name], *tile, *simdgroups, "false", int(is_transposed))
    headers = ("steel/gemm/gemm.h", "steel/gemm/kernels/steel_gemm_fused.h")
    aligned = {200: True, 201: True, 202: True}
    # The source reads the params of addmm even where it has no use for them.
    buffers = [a, b, UNUSED, y, params, np.zeros_like(params), UNUSED, UNUSED]
    threads = (32, *simdgroups[::-1])
    library(headers, instance, aligned).launch("gemm", buffers, (across, down, 1), threads)
    return y


def attention(q, k, v, causal=False):
    """Arrays are [batch, heads, tokens, width]."""
    out = np.empty_like(q)
    if q.shape[2] > 1:
        _prefill(q, k, v, out, causal)
    elif k.shape[1] < q.shape[1] and k.shape[2] >= 4096:
        _decode_in_two_passes(q, k, v, out)
    else:
        _decode(q, k, v, out)
    return out


def _prefill(q, k, v, out, causal):
    (batch, heads, queries, width), keys = q.shape, k.shape[2]
    tile = (32, 32 if width < 128 else 16)
    tiles = tuple(map(_tiles, (queries, keys), tile))
    sizes = (batch, heads, width, queries, keys, heads // k.shape[1])
    strides = [step // x.itemsize for x in (q, k, v, out) for step in x.strides[:3]]
    params = _packed("6if7i12q", *sizes, width**-0.5, *2 * tiles, 0, 0, keys - queries, *strides)
    name = TYPES[q.dtype.name]
    instance = ("attention", name, *tile, width, width, 4, 1, name)
    constants = {200: True, 201: True, 301: causal}
    library(["steel/attn/kernels/steel_attention.h"], instance, constants).launch(
        "attention", [q, k, v, out, params, *4 * [UNUSED]], (tiles[0], heads, batch), (32, 4, 1)
    )


def _decode(q, k, v, out):
    batch, heads, _, width = q.shape
    buffers = [q, k, v, out, np.int32([heads // k.shape[1]]), *_cache_scalars(k), *7 * [UNUSED]]
    instance = ("sdpa_vector", TYPES[q.dtype.name], width)
    library(["sdpa_vector.h"], instance).launch(instance[0], buffers, batch * heads, 1024)


def _decode_in_two_passes(q, k, v, out):
    batch, heads, _, width = q.shape
    group = heads // k.shape[1]
    blocks = 64 if group >= 4 else 32
    partials = np.empty((batch, heads, blocks, width), q.dtype)
    sums, peaks = np.empty((2, batch, heads, blocks), np.float32)

    instance = ("sdpa_vector_2pass_1", TYPES[q.dtype.name], width)
    buffers = [q, k, v, partials, sums, peaks, UNUSED, *_cache_scalars(k), *6 * [UNUSED]]
    library(["sdpa_vector.h"], instance, {26: blocks}).launch(
        instance[0], buffers, (k.shape[1], batch, blocks), (32, group, 1)
    )
    instance = ("sdpa_vector_2pass_2", *instance[1:])
    buffers = [partials, sums, peaks, out, np.int32([blocks])]
    library(["sdpa_vector.h"], instance).launch(instance[0], buffers, batch * heads, 1024)


def _cache_scalars(k):
    keys, width = k.shape[2:]
    strides = [np.uint64([keys * width]), np.uint64([width])]
    return [np.int32([keys]), *strides, *strides, np.float32([width**-0.5])]


def _packed(layout: str, *fields: float):
    return np.frombuffer(struct.pack(layout, *fields), np.uint64)


def _tiles(size: int, tile: int) -> int:
    if size % tile:
        raise ValueError(f"{size} is not a multiple of MLX's tile, {tile}")
    return size // tile
