// Numbers that the prelude (C++) and the runtime (C) share.

enum Fence { FENCE_DEVICE = 1, FENCE_THREADGROUP = 2 };

enum SimdKind { KIND_FLOAT, KIND_INT, KIND_UINT };

enum SimdOperation {
  SIMD_SUM,
  SIMD_PRODUCT,
  SIMD_MIN,
  SIMD_MAX,
  SIMD_AND,
  SIMD_OR,
  SIMD_XOR,
  SIMD_INCLUSIVE_SUM,
  SIMD_EXCLUSIVE_SUM,
  SIMD_INCLUSIVE_PRODUCT,
  SIMD_EXCLUSIVE_PRODUCT,
  SIMD_SHUFFLE,
  SIMD_BARRIER,
  SIMD_MATRIX_MULTIPLY,
};

// Where the first of a lane's two elements lies in a matrix. Metal leaves this unspecified; it is
// the layout of Apple's GPUs, on which MLX's kernels rely.
#define MATRIX_ROW(lane) ((lane) / 16 * 4 + (lane) / 2 % 4)
#define MATRIX_COLUMN(lane) ((lane) / 8 % 2 * 4 + (lane) % 2 * 2)

// Spelled as Metal's attributes are.
enum PositionAttribute {
  thread_position_in_grid,
  thread_position_in_threadgroup,
  threadgroup_position_in_grid,
  threadgroups_per_grid,
  threads_per_grid,
  threads_per_threadgroup,
  dispatch_threads_per_threadgroup,
  FIRST_SCALAR_POSITION,
  thread_index_in_threadgroup = FIRST_SCALAR_POSITION,
  thread_index_in_simdgroup,
  simdgroup_index_in_threadgroup,
  simdgroups_per_threadgroup,
  dispatch_simdgroups_per_threadgroup,
  thread_index_in_quadgroup,
  quadgroup_index_in_threadgroup,
  threads_per_simdgroup,
  thread_execution_width,
};
