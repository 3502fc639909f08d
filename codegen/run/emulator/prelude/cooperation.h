// Barriers, SIMD-group functions and atomics.
namespace __emulator {

extern "C" {
void emu_threadgroup_barrier(uint fences);
void emu_simdgroup_barrier(uint fences);
uint emu_simd(uint operation, uint kind, uint bits, uint source_lane);
uint emu_lane();
uint emu_atomic_load(ulong address);
void emu_atomic_store(ulong address, uint bits);
}

template <typename T> struct SimdValue {};

// Every type that Metal allows fits in 32 bits, so the runtime knows only three kinds.
template <typename T, typename Wide, SimdKind KIND>
UNIT T unit_simd(uint operation, T value, uint source_lane) {
  const uint bits = emu_simd(operation, KIND, __builtin_bit_cast(uint, Wide(value)), source_lane);
  return T(__builtin_bit_cast(Wide, bits));
}

template <typename T, typename Wide, SimdKind KIND> struct SimdScalar {
  using type = T;
  static T apply(SimdOperation operation, T value, uint source_lane = 0) {
    return unit_simd<T, Wide, KIND>(operation, value, source_lane);
  }
};
#define SIMD_SCALAR(T, Wide, KIND) template <> struct SimdValue<T> : SimdScalar<T, Wide, KIND> {};
SIMD_SCALAR(half, float, KIND_FLOAT) SIMD_SCALAR(float, float, KIND_FLOAT)
SIMD_SCALAR(char, int, KIND_INT) SIMD_SCALAR(int8_t, int, KIND_INT)
SIMD_SCALAR(short, int, KIND_INT) SIMD_SCALAR(int, int, KIND_INT)
SIMD_SCALAR(uchar, uint, KIND_UINT) SIMD_SCALAR(ushort, uint, KIND_UINT)
SIMD_SCALAR(uint, uint, KIND_UINT)

template <typename T, int N> struct SimdValue<metal::vec<T, N>> {
  using type = metal::vec<typename SimdValue<T>::type, N>;
  static type apply(SimdOperation operation, type value, uint source_lane = 0) {
    for (int i = 0; i < N; i++) value[i] = SimdValue<T>::apply(operation, value[i], source_lane);
    return value;
  }
};

template <typename T> using simd_type = typename SimdValue<T>::type;

} // namespace __emulator

namespace metal {

enum class mem_flags : uint {
  mem_none = 0,
  mem_device = __emulator::FENCE_DEVICE,
  mem_threadgroup = __emulator::FENCE_THREADGROUP,
};
constexpr mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(uint(a) | uint(b)); }

inline void threadgroup_barrier(mem_flags flags) {
  __emulator::emu_threadgroup_barrier(uint(flags));
}
inline void simdgroup_barrier(mem_flags flags) { __emulator::emu_simdgroup_barrier(uint(flags)); }

#define SIMD_COMBINE(name, OPERATION)                                     \
  template <typename T> __emulator::simd_type<T> name(T value) {          \
    return __emulator::SimdValue<T>::apply(__emulator::OPERATION, value); \
  }
#define SIMD_BITWISE(name, OPERATION)                                                         \
  template <typename T> enable_if_t<__is_integral(T), __emulator::simd_type<T>> name(T value) { \
    return __emulator::SimdValue<T>::apply(__emulator::OPERATION, value);                     \
  }
#define SIMD_PERMUTE(name, source)                                                   \
  struct __##name {                                                                  \
    UNIT static uint unit_source_lane(uint lane, ushort operand) { return source; }  \
  };                                                                                 \
  template <typename T> __emulator::simd_type<T> name(T value, ushort operand) {     \
    const uint from = __##name::unit_source_lane(__emulator::emu_lane(), operand);   \
    return __emulator::SimdValue<T>::apply(__emulator::SIMD_SHUFFLE, value, from);   \
  }
SIMD_COMBINE(simd_sum, SIMD_SUM)
SIMD_COMBINE(simd_product, SIMD_PRODUCT)
SIMD_COMBINE(simd_min, SIMD_MIN)
SIMD_COMBINE(simd_max, SIMD_MAX)
SIMD_COMBINE(simd_prefix_inclusive_sum, SIMD_INCLUSIVE_SUM)
SIMD_COMBINE(simd_prefix_exclusive_sum, SIMD_EXCLUSIVE_SUM)
SIMD_COMBINE(simd_prefix_inclusive_product, SIMD_INCLUSIVE_PRODUCT)
SIMD_COMBINE(simd_prefix_exclusive_product, SIMD_EXCLUSIVE_PRODUCT)
SIMD_BITWISE(simd_and, SIMD_AND)
SIMD_BITWISE(simd_or, SIMD_OR)
SIMD_BITWISE(simd_xor, SIMD_XOR)
SIMD_PERMUTE(simd_shuffle, operand)
SIMD_PERMUTE(simd_broadcast, operand)
SIMD_PERMUTE(simd_shuffle_xor, lane ^ operand)
SIMD_PERMUTE(simd_shuffle_up, lane >= operand ? lane - operand : lane)
SIMD_PERMUTE(simd_shuffle_down, lane + operand < 32 ? lane + operand : lane)
SIMD_PERMUTE(simd_shuffle_rotate_up, (lane - operand) % 32)
SIMD_PERMUTE(simd_shuffle_rotate_down, (lane + operand) % 32)

template <typename T> __emulator::simd_type<T> simd_broadcast_first(T value) {
  return simd_broadcast(value, 0);
}
template <typename T>
__emulator::simd_type<T> simd_shuffle_and_fill_up(T value, T filling, ushort delta) {
  return simd_shuffle_rotate_up(__emulator::emu_lane() + delta < 32 ? value : filling, delta);
}
template <typename T>
__emulator::simd_type<T> simd_shuffle_and_fill_down(T value, T filling, ushort delta) {
  return simd_shuffle_rotate_down(__emulator::emu_lane() >= delta ? value : filling, delta);
}
inline bool simd_all(bool test) { return simd_and(uint(test)); }
inline bool simd_any(bool test) { return simd_or(uint(test)); }
inline bool simd_is_first() { return simd_prefix_exclusive_sum(1) == 0; }

enum memory_order { memory_order_relaxed };

template <typename T> class atomic {
  static_assert(__emulator::one_of<T, int, uint, float>, "atomics hold int, uint or float");
  T value;
};
// OpenCL has taken the plain names, so translate.py adds this suffix.
typedef atomic<int> atomic_int_in_metal;
typedef atomic<uint> atomic_uint_in_metal;
typedef atomic<float> atomic_float_in_metal;

// Threads switch only at barriers and SIMD calls, so a load and then a store is atomic.
#define ATOMIC_UPDATE(SPACE, name, allowed, updated)                                   \
  template <typename T> enable_if_t<allowed, T> name(                                  \
      volatile SPACE atomic<T>* object, __emulator::given<T> operand, memory_order) {  \
    const T old = as_type<T>(__emulator::emu_atomic_load(ulong(object)));              \
    __emulator::emu_atomic_store(ulong(object), as_type<uint>(T(updated)));            \
    return old;                                                                        \
  }
#define ATOMICS(SPACE, allowed)                                                                \
  template <typename T> enable_if_t<allowed, T> atomic_load_explicit(                          \
      const volatile SPACE atomic<T>* object, memory_order) {                                  \
    return as_type<T>(__emulator::emu_atomic_load(ulong(object)));                             \
  }                                                                                            \
  template <typename T> enable_if_t<allowed> atomic_store_explicit(                            \
      volatile SPACE atomic<T>* object, __emulator::given<T> value, memory_order) {            \
    __emulator::emu_atomic_store(ulong(object), as_type<uint>(value));                         \
  }                                                                                            \
  template <typename T> enable_if_t<allowed, bool> atomic_compare_exchange_weak_explicit(      \
      volatile SPACE atomic<T>* object, THREAD __emulator::given<T>* expected,                 \
      __emulator::given<T> desired, memory_order, memory_order) {                              \
    const uint old = __emulator::emu_atomic_load(ulong(object));                               \
    const bool same = old == as_type<uint>(*expected);                                         \
    if (same) __emulator::emu_atomic_store(ulong(object), as_type<uint>(desired));             \
    *expected = as_type<T>(old);                                                               \
    return same;                                                                               \
  }                                                                                            \
  ATOMIC_UPDATE(SPACE, atomic_exchange_explicit, allowed, operand)                             \
  ATOMIC_UPDATE(SPACE, atomic_fetch_add_explicit, allowed, old + operand)                      \
  ATOMIC_UPDATE(SPACE, atomic_fetch_sub_explicit, allowed, old - operand)                      \
  ATOMIC_UPDATE(SPACE, atomic_fetch_min_explicit, __is_integral(T), min(old, operand))         \
  ATOMIC_UPDATE(SPACE, atomic_fetch_max_explicit, __is_integral(T), max(old, operand))         \
  ATOMIC_UPDATE(SPACE, atomic_fetch_and_explicit, __is_integral(T), old & operand)             \
  ATOMIC_UPDATE(SPACE, atomic_fetch_or_explicit, __is_integral(T), old | operand)              \
  ATOMIC_UPDATE(SPACE, atomic_fetch_xor_explicit, __is_integral(T), old ^ operand)
ATOMICS(DEVICE, __is_arithmetic(T))
ATOMICS(THREADGROUP, __is_integral(T))

} // namespace metal
