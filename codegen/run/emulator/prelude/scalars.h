// Scalar types, type traits and limits.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable

// The same mapping as translate.py. Only __global data can be a static in a template, which is
// what a threadgroup variable has to be, so device memory takes __local.
#define DEVICE __local
#define THREADGROUP __global
#define CONSTANT __constant
#define THREAD __private

// A function that stays a call when a kernel is optimised for counting. costs.py prices it.
#define UNIT __attribute__((noinline))

typedef __bf16 bfloat;
typedef unsigned char uchar, uint8_t;
typedef unsigned short ushort, uint16_t;
typedef unsigned int uint, uint32_t;
typedef unsigned long ulong, uint64_t, size_t, uintptr_t;
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t, ptrdiff_t, intptr_t;

template <typename To, typename From> constexpr To as_type(From value) {
  static_assert(sizeof(To) == sizeof(From), "as_type needs two types of one size");
  return __builtin_bit_cast(To, value);
}

namespace metal {

template <typename T, T V> struct integral_constant {
  static constexpr CONSTANT T value = V;
};
template <bool V> using bool_constant = integral_constant<bool, V>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

template <bool, typename T = void> struct enable_if {};
template <typename T> struct enable_if<true, T> { using type = T; };
template <bool B, typename T = void> using enable_if_t = typename enable_if<B, T>::type;

template <bool, typename T, typename F> struct conditional { using type = F; };
template <typename T, typename F> struct conditional<true, T, F> { using type = T; };
template <bool B, typename T, typename F> using conditional_t = typename conditional<B, T, F>::type;

} // namespace metal

namespace __emulator {

// clang gives the type of a local variable an address space, which Metal's traits do not see.
template <typename T> struct Plain { using type = T; };
template <typename T> struct Plain<THREAD T> { using type = T; };
template <typename T> using plain = typename Plain<T>::type;

template <typename T, typename... Choices>
constexpr CONSTANT bool one_of = (__is_same(plain<T>, Choices) || ...);

// Keeps a parameter out of template deduction.
template <typename T> using given = metal::enable_if_t<sizeof(T) != 0, T>;

} // namespace __emulator

namespace metal {

template <typename A, typename B>
struct is_same : bool_constant<__emulator::one_of<A, __emulator::plain<B>>> {};
template <typename A, typename B> constexpr CONSTANT bool is_same_v = is_same<A, B>::value;

#define TRAIT(name, test)                                     \
  template <typename T> struct name : bool_constant<test> {}; \
  template <typename T> constexpr CONSTANT bool name##_v = test;
TRAIT(is_integral, __is_integral(T))
TRAIT(is_floating_point, __is_floating_point(T))
TRAIT(is_arithmetic, __is_arithmetic(T))
TRAIT(is_signed, __is_signed(T))
TRAIT(is_unsigned, __is_unsigned(T))
#undef TRAIT

template <typename T> struct remove_cv { using type = __remove_cv(T); };
template <typename T> using remove_cv_t = typename remove_cv<T>::type;

template <typename T> struct numeric_limits;
template <typename T> struct numeric_limits<THREAD T> : numeric_limits<T> {};

#define INTEGER_LIMITS(T, low, high)                     \
  template <> struct numeric_limits<T> {                 \
    static constexpr CONSTANT bool is_integer = true;    \
    static constexpr CONSTANT bool is_signed = low < 0;  \
    static constexpr CONSTANT bool has_infinity = false; \
    static constexpr T min() { return low; }             \
    static constexpr T lowest() { return low; }          \
    static constexpr T max() { return high; }            \
  };
INTEGER_LIMITS(bool, 0, 1)
INTEGER_LIMITS(char, -128, 127)
INTEGER_LIMITS(int8_t, -128, 127)
INTEGER_LIMITS(uchar, 0, 255)
INTEGER_LIMITS(short, -32768, 32767)
INTEGER_LIMITS(ushort, 0, 65535)
INTEGER_LIMITS(int, -0x7fffffff - 1, 0x7fffffff)
INTEGER_LIMITS(uint, 0, ~0u)
INTEGER_LIMITS(long, -0x7fffffffffffffff - 1, 0x7fffffffffffffff)
INTEGER_LIMITS(ulong, 0, ~0ul)
#undef INTEGER_LIMITS

#define FLOAT_LIMITS(T, precision, smallest, largest)                \
  template <> struct numeric_limits<T> {                             \
    static constexpr CONSTANT bool is_integer = false;               \
    static constexpr CONSTANT bool is_signed = true;                 \
    static constexpr CONSTANT bool has_infinity = true;              \
    static constexpr CONSTANT bool has_quiet_NaN = true;             \
    static constexpr CONSTANT int digits = precision;                \
    static constexpr T min() { return T(smallest); }                 \
    static constexpr T lowest() { return T(-largest); }              \
    static constexpr T max() { return T(largest); }                  \
    static constexpr T epsilon() { return T(2.0f / (1 << digits)); } \
    static constexpr T denorm_min() {                                \
      constexpr float value = smallest / (1 << (digits - 1));        \
      return T(value);                                               \
    }                                                                \
    static constexpr T infinity() { return T(__builtin_inff()); }    \
    static constexpr T quiet_NaN() { return T(__builtin_nanf("")); } \
  };
FLOAT_LIMITS(half, 11, 0x1p-14f, 65504.0f)
FLOAT_LIMITS(bfloat, 8, 0x1p-126f, 0x1.fep127f)
FLOAT_LIMITS(float, 24, 0x1p-126f, 0x1.fffffep127f)
#undef FLOAT_LIMITS

// Unusable here. They are declared so that a clash with one of these names shows.
struct access;
struct address;
struct bias;
struct component;
struct coord;
struct filter;
struct level;
struct sampler;

} // namespace metal
