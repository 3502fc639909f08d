"""Small kernels whose costs are known by arithmetic, to hold the counter to."""

import torch
import triton
import triton.language as tl

from nuvecgen.codegen.bench.counts import counting
from nuvecgen.codegen.bench.prediction import predict

BLOCK = 1024


@triton.jit
def _copy(source, target, count, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * BLOCK
    index = start + tl.arange(0, BLOCK)
    if start + BLOCK <= count:
        tl.store(target + index, tl.load(source + index))
    else:
        tl.store(target + index, tl.load(source + index, index < count), index < count)


@triton.jit
def _triangle(source, target, divisor, BLOCK: tl.constexpr):
    """A program reads as many blocks as its place in the grid, divided."""
    lanes, total = tl.arange(0, BLOCK), tl.zeros([BLOCK], tl.float32)
    place = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    for block in range((place + 1) * (divisor // 7) // divisor):
        total += tl.exp2(tl.load(source + block * BLOCK + lanes))
    tl.store(target + place * BLOCK + lanes, total)


@triton.jit
def _scores(keys, target, rows, IS_CAUSAL: tl.constexpr):
    """A tile of 128 rows against each tile of keys, or against those up to its own."""
    tile = tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)
    place, total = tl.program_id(0), tl.zeros([128, 128], tl.float32)
    own = tl.load(keys + place * 128 * 128 + tile)
    for first in range(0, (place + 1) * 128 if IS_CAUSAL else rows, 128):
        total = tl.dot(own, tl.load(keys + first * 128 + tile).T, total)
    tl.store(target + place * 128 * 128 + tile, total)


@triton.jit
def _sum(source, target, blocks, BLOCK: tl.constexpr):
    lanes, total = tl.arange(0, BLOCK), tl.zeros([BLOCK], tl.float32)
    for block in range(blocks):
        total += tl.load(source + block * BLOCK + lanes)
    tl.store(target + lanes, total)


def _counted_copy(count):
    source, target = torch.empty(2, count + -count % 16, dtype=torch.bfloat16)
    with counting() as counts:
        _copy[(-(-count // BLOCK),)](source, target, count, BLOCK)
    return counts


def copy(count):
    return _counted_copy(count).profiles[0]


def copy_time(count):
    return predict(_counted_copy(count))


def scores(tiles, dtype="bfloat16", is_causal=False):
    keys = torch.empty(tiles * 128, 128, dtype=getattr(torch, dtype), device="meta")
    target = torch.empty_like(keys, dtype=torch.float32)
    with counting() as counts:
        _scores[(tiles,)](keys, target, tiles * 128, is_causal, num_warps=8, num_stages=2)
    return counts.profiles[0], predict(counts)


def lone_sum(blocks):
    source, target = torch.empty(blocks * BLOCK, device="meta"), torch.empty(BLOCK, device="meta")
    with counting() as counts:
        _sum[(1,)](source, target, blocks, BLOCK)
    return counts.profiles[0], predict(counts)


def triangle(grid, divisor):
    source, target = torch.empty(2, grid[0] * grid[1] * BLOCK)
    with counting() as counts:
        _triangle[grid](source, target, divisor, BLOCK)
    return counts.profiles[0]


def host_work():
    x = torch.ones(100)
    with counting() as counts:
        torch.empty_like(x).view(10, 10)
        (x + x).sum().item()
    return counts.torch_ops, counts.torch_bytes, counts.host_syncs


def host_copy():
    x = torch.ones(100)
    with counting() as counts:
        torch.zeros_like(x).copy_(x)
    return counts.torch_bytes


def host_scratch():
    with counting() as counts:
        result = torch.empty(1000)
        for _ in range(3):
            view = torch.empty(100)[:1]
            torch.empty(10)
            del view
    return counts.scratch_bytes([result[1:]])


def host_product(rows):
    x, weight = (torch.empty(n, 4096, dtype=torch.bfloat16, device="meta") for n in (rows, 8192))
    with counting() as counts:
        torch.nn.functional.linear(x, weight)
    return counts.matrix_flops, predict(counts)
