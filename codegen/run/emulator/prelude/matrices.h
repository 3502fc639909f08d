// SIMD-group matrices. A lane holds two neighbours in a row, placed as native/protocol.h says.
namespace __emulator {

extern "C" {
void emu_matrix_multiply(float a0, float a1, float b0, float b1, float total0, float total1);
float emu_matrix_result(uint element);
}

// Not a vec<T, 2>: Metal's type is a longer vector, of which a lane may use two elements.
template <typename T> struct alignas(2 * sizeof(T)) LaneElements {
  T __each[2];
  THREAD T& operator[](long i) THREAD { return __each[CHECKED(i, 2)]; }
  const THREAD T& operator[](long i) const THREAD { return __each[CHECKED(i, 2)]; }
};

inline ulong matrix_offset(ulong stride, bool transpose, uint element) {
  const uint row = MATRIX_ROW(emu_lane()), column = MATRIX_COLUMN(emu_lane()) + element;
  return transpose ? column * stride + row : row * stride + column;
}

// All lanes must make each call, which the barrier checks. It orders no memory.
inline void expect_all_lanes() {
#ifndef COUNTING
  metal::simdgroup_barrier(metal::mem_flags::mem_none);
#endif
}

template <typename T, typename Pointer>
UNIT T unit_matrix_load(Pointer source, ulong stride, bool transpose, uint element) {
  return source[matrix_offset(stride, transpose, element)];
}
template <typename T, typename Pointer>
UNIT void unit_matrix_store(Pointer target, ulong stride, bool transpose, T first, T second) {
  target[matrix_offset(stride, transpose, 0)] = first;
  target[matrix_offset(stride, transpose, 1)] = second;
}
template <typename A, typename B, typename C>
UNIT void unit_matrix_multiply(A a0, A a1, B b0, B b1, C total0, C total1) {
  emu_matrix_multiply(float(a0), float(a1), float(b0), float(b1), float(total0), float(total1));
}
template <typename T> UNIT T unit_matrix_result(uint element) {
  return T(emu_matrix_result(element));
}

} // namespace __emulator

namespace metal {

template <typename T, int COLUMNS, int ROWS = COLUMNS> struct simdgroup_matrix {
  static_assert(COLUMNS == 8 && ROWS == 8 && __emulator::one_of<T, half, bfloat, float>,
                "a matrix is 8 by 8, of half, bfloat or float");
  simdgroup_matrix() = default;
  explicit simdgroup_matrix(T diagonal) {
    const uint lane = __emulator::emu_lane();
    for (uint i = 0; i < 2; i++)
      __elements.__each[i] = MATRIX_ROW(lane) == MATRIX_COLUMN(lane) + i ? diagonal : T(0);
  }
  THREAD __emulator::LaneElements<T>& thread_elements() THREAD { return __elements; }
  const THREAD __emulator::LaneElements<T>& thread_elements() const THREAD { return __elements; }

  __emulator::LaneElements<T> __elements;
};
typedef simdgroup_matrix<half, 8, 8> simdgroup_half8x8;
typedef simdgroup_matrix<bfloat, 8, 8> simdgroup_bfloat8x8;
typedef simdgroup_matrix<float, 8, 8> simdgroup_float8x8;

template <typename T, int COLUMNS, int ROWS = COLUMNS>
simdgroup_matrix<T, COLUMNS, ROWS> make_filled_simdgroup_matrix(T value) {
  simdgroup_matrix<T, COLUMNS, ROWS> matrix;
  matrix.__elements[0] = matrix.__elements[1] = value;
  return matrix;
}

#define MATRIX_ACCESS(SPACE)                                                                    \
  template <typename T>                                                                         \
  void simdgroup_load(THREAD simdgroup_matrix<T, 8, 8>& matrix, const SPACE T* source,          \
                      ulong stride = 8, ulong2 origin = ulong2(0), bool transpose = false) {    \
    __emulator::expect_all_lanes();                                                             \
    source += origin.y * stride + origin.x;                                                     \
    matrix.__elements[0] = __emulator::unit_matrix_load<T>(source, stride, transpose, 0);       \
    matrix.__elements[1] = __emulator::unit_matrix_load<T>(source, stride, transpose, 1);       \
  }                                                                                             \
  template <typename T>                                                                         \
  void simdgroup_store(simdgroup_matrix<T, 8, 8> matrix, SPACE T* target, ulong stride = 8,     \
                       ulong2 origin = ulong2(0), bool transpose = false) {                     \
    __emulator::expect_all_lanes();                                                             \
    __emulator::unit_matrix_store<T>(target + origin.y * stride + origin.x, stride, transpose,  \
                                     matrix.__elements[0], matrix.__elements[1]);               \
  }
MATRIX_ACCESS(DEVICE)
MATRIX_ACCESS(THREADGROUP)

template <typename R, typename A, typename B, typename C>
void simdgroup_multiply_accumulate(THREAD simdgroup_matrix<R, 8, 8>& result,
                                   simdgroup_matrix<A, 8, 8> a, simdgroup_matrix<B, 8, 8> b,
                                   simdgroup_matrix<C, 8, 8> total) {
  __emulator::unit_matrix_multiply<A, B, C>(a.__elements[0], a.__elements[1], b.__elements[0],
                                            b.__elements[1], total.__elements[0],
                                            total.__elements[1]);
  result.__elements[0] = __emulator::unit_matrix_result<R>(0);
  result.__elements[1] = __emulator::unit_matrix_result<R>(1);
}

template <typename R, typename A, typename B>
void simdgroup_multiply(THREAD simdgroup_matrix<R, 8, 8>& result, simdgroup_matrix<A, 8, 8> a,
                        simdgroup_matrix<B, 8, 8> b) {
  simdgroup_multiply_accumulate(result, a, b, make_filled_simdgroup_matrix<R, 8, 8>(R(0)));
}

} // namespace metal
