// Math, integer and relational functions. Each is a plain overload, as in Metal, so that a call
// with mixed argument types is ambiguous here too. bfloat arguments widen to float.

#define IF_BFLOAT(B) template <typename B, enable_if_t<__is_same(B, bfloat), int> = 0>
#define EACH_COMPONENT(T, value)                 \
  vec<T, N> result;                              \
  for (int i = 0; i < N; i++) result[i] = value; \
  return result;

#define VECTOR_1(name) \
  template <typename T, int N> vec<T, N> name(vec<T, N> x) { EACH_COMPONENT(T, name(x[i])) }
#define VECTOR_2(name)                                                                     \
  template <typename T, int N> vec<T, N> name(vec<T, N> x, __emulator::given<vec<T, N>> y) { \
    EACH_COMPONENT(T, name(x[i], y[i]))                                                    \
  }
#define VECTOR_3(name)                                                                          \
  template <typename T, int N>                                                                  \
  vec<T, N> name(vec<T, N> x, __emulator::given<vec<T, N>> y, __emulator::given<vec<T, N>> z) { \
    EACH_COMPONENT(T, name(x[i], y[i], z[i]))                                                   \
  }

#define FLOAT_1(name, value)                                \
  inline float name(float x) { return value; }              \
  inline half name(half x) { return half(name(float(x))); } \
  IF_BFLOAT(B) float name(B x) { return name(float(x)); }   \
  VECTOR_1(name)
#define FLOAT_2(name, value)                                                  \
  inline float name(float x, float y) { return value; }                       \
  inline half name(half x, half y) { return half(name(float(x), float(y))); } \
  IF_BFLOAT(B) float name(B x, B y) { return name(float(x), float(y)); }      \
  VECTOR_2(name)
#define FLOAT_3(name, value)                                                                    \
  inline float name(float x, float y, float z) { return value; }                                \
  inline half name(half x, half y, half z) { return half(name(float(x), float(y), float(z))); } \
  IF_BFLOAT(B) float name(B x, B y, B z) { return name(float(x), float(y), float(z)); }         \
  VECTOR_3(name)
#define PREDICATE(name, value)                                \
  inline bool name(float x) { return value; }                 \
  inline bool name(half x) { return name(float(x)); }         \
  IF_BFLOAT(B) bool name(B x) { return name(float(x)); }      \
  template <typename T, int N> vec<bool, N> name(vec<T, N> x) { EACH_COMPONENT(bool, name(x[i])) }

// These come from native/math.c.
#define HOST_UNARY(F)                                                                       \
  F(acos) F(acosh) F(asin) F(asinh) F(atan) F(atanh) F(ceil) F(cos) F(cosh) F(cospi) F(exp) \
  F(exp2) F(exp10) F(floor) F(log) F(log2) F(log10) F(rint) F(round) F(rsqrt) F(sin)        \
  F(sinh) F(sinpi) F(sqrt) F(tan) F(tanpi) F(trunc)
#define HOST_BINARY(F) F(atan2) F(copysign) F(fdim) F(fmax) F(fmin) F(fmod) F(powr)
#define DECLARE_UNARY(name) float emu_##name(float);
#define DECLARE_BINARY(name) float emu_##name(float, float);
#define DEFINE_UNARY(name) FLOAT_1(name, VARIANT(__emulator::emu_##name(x)))
#define DEFINE_BINARY(name) FLOAT_2(name, VARIANT(__emulator::emu_##name(x, y)))

namespace __emulator {
extern "C" {
HOST_UNARY(DECLARE_UNARY) DECLARE_UNARY(tanh) DECLARE_UNARY(fast_tanh)
HOST_BINARY(DECLARE_BINARY) DECLARE_BINARY(pow) DECLARE_BINARY(nextafter)
float emu_fma(float, float, float);
float emu_ldexp(float, int);
float emu_frexp(float);
int emu_exponent(float);
}

// Marks the result of a precise:: function, which costs more.
UNIT inline float unit_precise(float result) { return result; }
} // namespace __emulator

#define FLOAT_FAMILY(tanh_variant, pow_variant)                                                 \
  HOST_UNARY(DEFINE_UNARY)                                                                      \
  HOST_BINARY(DEFINE_BINARY)                                                                    \
  FLOAT_1(tanh, VARIANT(__emulator::tanh_variant(x)))                                           \
  FLOAT_2(pow, VARIANT(__emulator::pow_variant(x, y)))                                          \
  FLOAT_1(fabs, __builtin_fabsf(x))                                                             \
  FLOAT_1(abs, __builtin_fabsf(x))                                                              \
  FLOAT_1(fract, x != x ? x : fmin(x - floor(x), 0x1.fffffep-1f))                               \
  FLOAT_1(saturate, fmin(fmax(x, 0.0f), 1.0f))                                                  \
  FLOAT_2(max, __emulator::emu_fmax(x, y))                                                      \
  FLOAT_2(min, __emulator::emu_fmin(x, y))                                                      \
  FLOAT_2(divide, x / y)                                                                        \
  FLOAT_3(fma, __emulator::emu_fma(x, y, z))                                                    \
  FLOAT_3(clamp, fmin(fmax(x, y), z))                                                           \
  inline float ldexp(float x, int k) { return __emulator::emu_ldexp(x, k); }                    \
  inline half ldexp(half x, int k) { return half(ldexp(float(x), k)); }                         \
  inline float frexp(float x, THREAD int& exponent) {                                           \
    exponent = __emulator::emu_exponent(x);                                                     \
    return __emulator::emu_frexp(x);                                                            \
  }                                                                                             \
  inline half frexp(half x, THREAD int& exponent) { return half(frexp(float(x), exponent)); }   \
  inline float sincos(float x, THREAD float& cosine) { return cosine = cos(x), sin(x); }

#define INTEGER_FAMILY(T)                                                            \
  inline T abs(T x) { return x < 0 ? -x : x; }                                       \
  inline T max(T x, T y) { return x < y ? y : x; }                                   \
  inline T min(T x, T y) { return y < x ? y : x; }                                   \
  inline T clamp(T x, T low, T high) { return min(max(x, low), high); }              \
  inline T mulhi(T x, T y) { return T((__int128(x) * y) >> (8 * sizeof(T))); }       \
  inline T popcount(T x) { return __builtin_popcountg(UNSIGNED(T, x)); }             \
  inline T clz(T x) { return __builtin_clzg(UNSIGNED(T, x), int(8 * sizeof(T))); }   \
  inline T ctz(T x) { return __builtin_ctzg(UNSIGNED(T, x), int(8 * sizeof(T))); }   \
  SELECT(T)
#define UNSIGNED(T, x) static_cast<__make_unsigned(T)>(x)
#define SELECT(T) \
  inline T select(T if_false, T if_true, bool test) { return test ? if_true : if_false; }

namespace metal {

#ifdef COUNTING
#define VARIANT __emulator::unit_precise
#else
#define VARIANT
#endif
namespace precise { FLOAT_FAMILY(emu_tanh, emu_pow) }
#undef VARIANT
#define VARIANT
namespace fast { FLOAT_FAMILY(emu_fast_tanh, emu_powr) }

// A call that names no variant gets the fast one, as it does under Metal's default options.
FLOAT_FAMILY(emu_fast_tanh, emu_powr)

FLOAT_1(sign, x != x ? 0.0f : x == 0.0f ? x : copysign(1.0f, x))
FLOAT_2(step, y < x ? 0.0f : 1.0f)
FLOAT_3(mix, x + (y - x) * z)
inline float nextafter(float x, float y) { return __emulator::emu_nextafter(x, y); }

PREDICATE(isnan, x != x)
PREDICATE(isinf, __builtin_fabsf(x) == __builtin_inff())
PREDICATE(isfinite, __builtin_fabsf(x) < __builtin_inff())
PREDICATE(signbit, __builtin_bit_cast(int, x) < 0)

INTEGER_FAMILY(char) INTEGER_FAMILY(int8_t) INTEGER_FAMILY(uchar)
INTEGER_FAMILY(short) INTEGER_FAMILY(ushort) INTEGER_FAMILY(int) INTEGER_FAMILY(uint)
INTEGER_FAMILY(long) INTEGER_FAMILY(ulong)
VECTOR_1(popcount) VECTOR_1(clz) VECTOR_1(ctz) VECTOR_2(mulhi)

SELECT(bool) SELECT(half) SELECT(bfloat) SELECT(float)
template <typename T, int N>
vec<T, N> select(vec<T, N> if_false, vec<T, N> if_true, __emulator::given<vec<bool, N>> test) {
  EACH_COMPONENT(T, test[i] ? if_true[i] : if_false[i])
}

template <int N> bool any(vec<bool, N> tests) {
  for (int i = 0; i < N; i++) if (tests[i]) return true;
  return false;
}
template <int N> bool all(vec<bool, N> tests) { return !any(!tests); }

template <typename T, int N>
enable_if_t<__emulator::one_of<T, half, float>, T> dot(vec<T, N> x, vec<T, N> y) {
  T total = x[0] * y[0];
  for (int i = 1; i < N; i++) total += x[i] * y[i];
  return total;
}

} // namespace metal
