op: scatter_prod
doc: |
  Multiplies each element into the bin that its id names. An id outside the bins is skipped.
  GPUs have no atomic multiplication, so the kernels retry a compare-and-swap until it holds.
dtypes:
  T: [float32]
  I: [int32, int64]
inputs:
  x: T[N]
  ids: I[N]
params:
  bins: int
sizes:
  B: bins
outputs:
  y: T[B]
domain:
  ids: [-1, 6]
forward: |
  y = prod(where(ids == index(B), x, 1), N)
native:
  triton:
    grid: cdiv(N, BLOCK)
    constants: {BLOCK: 128}
    init_value: 1
    source: |
      @triton.jit
      def scatter_prod(x_ptr, ids_ptr, y_ptr, N, B, BLOCK: tl.constexpr):
          at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
          ids = tl.load(ids_ptr + at, at < N, other=-1)
          x = tl.load(x_ptr + at, at < N, other=1.0)
          is_pending = (ids >= 0) & (ids < B)
          words = y_ptr.to(tl.pointer_type(tl.int32)) + tl.where(is_pending, ids, 0)
          seen = tl.zeros((BLOCK,), tl.int32)
          while tl.max(is_pending.to(tl.int32)) > 0:
              product = (seen.to(tl.float32, bitcast=True) * x).to(tl.int32, bitcast=True)
              # The swap takes no mask, so a lane that is done swaps a value for itself.
              found = tl.atomic_cas(words, seen, tl.where(is_pending, product, seen))
              is_pending &= found != seen
              seen = found
  metal:
    grid: N
    init_value: 1
    source: |
      const uint at = thread_position_in_grid.x;
      if (ids[at] < 0 || ids[at] >= B) return;
      device atomic_uint* word = reinterpret_cast<device atomic_uint*>(y + ids[at]);
      uint seen = atomic_load_explicit(word, memory_order_relaxed);
      // A swap that fails leaves the newer value in `seen`.
      while (!atomic_compare_exchange_weak_explicit(
          word, &seen, as_type<uint>(as_type<float>(seen) * x[at]), memory_order_relaxed,
          memory_order_relaxed)) {
      }
