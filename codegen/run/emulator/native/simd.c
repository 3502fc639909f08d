// The results of a SIMD-group function, once every lane has made the call.
#include "runtime.h"

static u32 combine_floats(u32 operation, float a, float b) {
  switch (operation) {
  case SIMD_SUM: return BITS_AS(u32, a + b);
  case SIMD_PRODUCT: return BITS_AS(u32, a * b);
  case SIMD_MIN: return BITS_AS(u32, emu_fmin(a, b));
  default: return BITS_AS(u32, emu_fmax(a, b));
  }
}

static u32 combine(u32 operation, u32 kind, u32 a, u32 b) {
  if (kind == KIND_FLOAT) return combine_floats(operation, BITS_AS(float, a), BITS_AS(float, b));
  int a_is_less = kind == KIND_INT ? (int)a < (int)b : a < b;
  switch (operation) {
  case SIMD_SUM: return a + b;
  case SIMD_PRODUCT: return a * b;
  case SIMD_MIN: return a_is_less ? a : b;
  case SIMD_MAX: return a_is_less ? b : a;
  case SIMD_AND: return a & b;
  case SIMD_OR: return a | b;
  default: return a ^ b;
  }
}

static void scan(SimdCall *calls, u32 lanes, u32 operation, int is_inclusive) {
  u32 kind = calls->kind, one = kind == KIND_FLOAT ? BITS_AS(u32, 1.0f) : 1;
  u32 before = operation == SIMD_SUM ? 0 : one;
  for (u32 lane = 0; lane < lanes; lane++) {
    u32 after = lane ? combine(operation, kind, before, calls[lane].bits) : calls[lane].bits;
    calls[lane].bits = is_inclusive ? after : before;
    before = after;
  }
}

// Sums are in float, whatever the matrices hold.
static void multiply_matrices(SimdCall *calls, u32 lanes) {
  if (lanes < SIMD_WIDTH) fault("matrix product in a SIMD group of only %u threads", lanes);
  float a[8][8], b[8][8];
  for (u32 lane = 0; lane < SIMD_WIDTH; lane++)
    for (u32 i = 0; i < 2; i++) {
      a[MATRIX_ROW(lane)][MATRIX_COLUMN(lane) + i] = calls[lane].a[i];
      b[MATRIX_ROW(lane)][MATRIX_COLUMN(lane) + i] = calls[lane].b[i];
    }
  for (u32 lane = 0; lane < SIMD_WIDTH; lane++)
    for (u32 k = 0; k < 8; k++)
      for (u32 i = 0; i < 2; i++)
        calls[lane].total[i] += a[MATRIX_ROW(lane)][k] * b[k][MATRIX_COLUMN(lane) + i];
}

void resolve_simd(SimdCall *calls, u32 lanes) {
  u32 values[SIMD_WIDTH];
  for (u32 lane = 0; lane < lanes; lane++) values[lane] = calls[lane].bits;

  switch (calls->operation) {
  case SIMD_BARRIER: break;
  case SIMD_MATRIX_MULTIPLY: multiply_matrices(calls, lanes); break;
  case SIMD_INCLUSIVE_SUM: scan(calls, lanes, SIMD_SUM, 1); break;
  case SIMD_EXCLUSIVE_SUM: scan(calls, lanes, SIMD_SUM, 0); break;
  case SIMD_INCLUSIVE_PRODUCT: scan(calls, lanes, SIMD_PRODUCT, 1); break;
  case SIMD_EXCLUSIVE_PRODUCT: scan(calls, lanes, SIMD_PRODUCT, 0); break;
  case SIMD_SHUFFLE:
    // A lane that does not exist gives an undefined value. All ones is a NaN, which shows.
    for (u32 lane = 0; lane < lanes; lane++)
      calls[lane].bits = calls[lane].source_lane < lanes ? values[calls[lane].source_lane] : ~0u;
    break;
  default:
    for (u32 step = SIMD_WIDTH / 2; step; step /= 2)
      for (u32 lane = 0; lane < step && lane + step < lanes; lane++)
        values[lane] = combine(calls->operation, calls->kind, values[lane], values[lane + step]);
    for (u32 lane = 0; lane < lanes; lane++) calls[lane].bits = values[0];
  }
}
