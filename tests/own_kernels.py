"""Specs with hand-written kernels, and the same mathematics in PyTorch."""

from pathlib import Path

import torch

SCATTER_PROD = (
    Path(__file__).resolve().parents[1] / "examples/specs/scatter_prod.yaml"
).read_text()


def scatter_prod(x, ids, bins):
    return torch.where(ids == torch.arange(bins)[:, None], x, 1).prod(1)


# Its VJP reads a statistic, which neither kernel stores.
NORMED = """
op: normed
dtypes: {T: [bfloat16, float32]}
inputs:
  x: T[..., N]
  weight: T[..., N] = 1
params:
  eps: float = 1e-3
outputs:
  y: T[..., N]
forward: y = x * rsqrt(mean(x**2, N) + eps) * weight
native:
  triton:
    grid: size(...)
    num_warps: 2
    constants:
      BLOCK: triton.next_power_of_2(N)
    source: |
      import triton
      import triton.language as tl

      @triton.jit
      def square(x):
          return x * x  # The author's comment stays.

      @triton.jit
      def kernel(y_ptr, x, weight, has_weight: tl.constexpr, eps, N, BLOCK: tl.constexpr, POWER=2):
          at = tl.program_id(0) * N + tl.arange(0, BLOCK)
          inside = tl.arange(0, BLOCK) < N
          row = tl.load(x + at, inside, other=0.0).to(tl.float32)
          row *= _inverse_root(tl.sum(square(row)) / N + eps)
          if has_weight:
              row *= tl.load(weight + at, inside)
          tl.store(y_ptr + at, row, inside)
  metal:
    grid: (THREADS, size(...))
    threadgroup: [THREADS, 1]
    constants: {THREADS: 64}
    source: |
      constexpr int GROUPS = THREADS / 32;
      threadgroup float sums[GROUPS];
      const int N = x_shape[1], first = thread_position_in_threadgroup.x;
      device const T* row = x + threadgroup_position_in_grid.y * N;
      float total = 0.0f;
      for (int i = first; i < N; i += THREADS) total += squared(row[i]);
      total = simd_sum(total);
      if (thread_index_in_simdgroup == 0) sums[simdgroup_index_in_threadgroup] = total;
      threadgroup_barrier(mem_flags::mem_threadgroup);
      const float scale = precise::rsqrt((sums[0] + sums[1]) / N + eps);
      for (int i = first; i < N; i += THREADS) {
        const long at = threadgroup_position_in_grid.y * N + i;
        y[at] = T(float(x[at]) * scale * (has_weight ? float(weight[at]) : 1.0f));
      }
helpers:
  triton: |
    @triton.jit
    def _inverse_root(x):
        return 1 / tl.sqrt(x)
  metal: |
    inline float squared(float x) { return x * x; }
"""


def normed(x, weight=1):
    return x * (x.square().mean(-1, keepdim=True) + 1e-3).rsqrt() * weight


# No generated kernel can do this in place. It has scratch, two outputs, and strides.
FLIPPED = """
op: flipped
dtypes: {T: [float32]}
inputs:
  state: T[M, N]
  step: T[M, N]
outputs:
  moved: T[M, N]
  count: int32[]
overwrites: {moved: state}
forward: |
  moved = take(state, N=N - 1 - index(N)) + step
  count = sum(sum(where(step > 0, 1, 0), N), M)
native:
  triton:
    grid: [M]
    scratch:
      old: T[M, N]
    init_value: {old: state, count: 0}
    source: |
      @triton.jit
      def flipped(moved, count, old, step, step_strides, N):
          row, col = tl.program_id(0), 0
          while col < N:
              own = tl.load(step + row * step_strides[0] + col * step_strides[1])
              tl.store(moved + row * N + col, tl.load(old + row * N + N - 1 - col) + own)
              tl.atomic_add(count, (own > 0).to(tl.int32))
              col += 1
  metal:
    grid: (N, M, 1)
    threadgroup: (8, 4)
    scratch:
      old: T[M, N]
    init_value: {old: state, count: 0}
    atomic_outputs: [count]
    source: |
      const uint col = thread_position_in_grid.x, row = thread_position_in_grid.y;
      const T own = step[row * step_strides[0] + col * step_strides[1]];
      moved[row * N + col] = old[row * N + N - 1 - col] + own;
      if (own > 0) atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
"""

# The VJP finds its place in the kernel's own output.
PEAK = """
op: peak
dtypes: {T: [float32]}
inputs:
  x: T[M, N]
outputs:
  at: int64[M]
  y: T[M]
forward: |
  at = argmax(x, N)
  y = take(x, N=at) ** 2
native:
  metal:
    grid: M
    source: |
      #define rows 0
      const uint row = thread_position_in_grid.x;
      long best = rows;
      for (long i = 1; i < N; ++i) best = x[row * N + i] > x[row * N + best] ? i : best;
      at[row] = best;
      y[row] = x[row * N + best] * x[row * N + best];
"""
