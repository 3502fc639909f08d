// Vectors are classes, because clang's own vector types lack Metal's constructors.
namespace __emulator {

template <typename T, int N> struct Components;
template <typename T> struct Components<T, 2> { T x, y; };
template <typename T> struct Components<T, 3> { T x, y, z; };
template <typename T> struct Components<T, 4> { T x, y, z, w; };

extern "C" int emu_component(long index, int count);

template <typename T, int N, bool PACKED>
struct alignas(sizeof(T) * (PACKED ? 1 : N == 3 ? 4 : N)) Vector : Components<T, N> {
  using Base = Components<T, N>;
  using Mask = Vector<bool, N, false>;
  template <typename... U>
  using if_scalars = metal::enable_if_t<(__is_arithmetic(U) && ...), int>;

  Vector() = default;

#define CONSTRUCTORS(SPACE)                                                              \
  template <typename U, if_scalars<U> = 0>                                               \
  constexpr Vector(U all) SPACE : Vector(T(all), __make_integer_seq<Each, int, N>()) {}  \
  template <typename... U, if_scalars<U...> = 0,                                         \
            metal::enable_if_t<sizeof...(U) == N, int> = 0>                              \
  constexpr Vector(U... each) SPACE : Base{T(each)...} {}                                \
  template <int... I>                                                                    \
  constexpr Vector(T all, Each<int, I...>) SPACE : Base{((void)I, all)...} {}
  template <typename, int...> struct Each {};
  CONSTRUCTORS()
  CONSTRUCTORS(CONSTANT)
#undef CONSTRUCTORS

  // A source is copied first, so that memory sees one access of the full width. The implicit
  // copy constructor cannot bind to constant memory, so that space has a conversion of its own.
#define CONVERSION(SPACE, EXPLICIT, condition)                          \
  template <typename U, bool P, metal::enable_if_t<condition, int> = 0> \
  EXPLICIT Vector(const SPACE Vector<U, N, P>& source) {                \
    Vector<U, N, P> copy;                                               \
    __builtin_memcpy(&copy, &source, sizeof(copy));                     \
    for (int i = 0; i < N; i++) (&this->x)[i] = T((&copy.x)[i]);        \
  }
  CONVERSION(, , __is_same(T, U) && P != PACKED)
  CONVERSION(, explicit, !__is_same(T, U))
  CONVERSION(CONSTANT, , __is_same(T, U))
  CONVERSION(CONSTANT, explicit, !__is_same(T, U))
#undef CONVERSION

#ifdef COUNTING
#define CHECKED(i, N) i
#else
#define CHECKED(i, N) ulong(i) < N ? i : emu_component(i, N)
#endif
#define SUBSCRIPT(QUALIFIERS) \
  QUALIFIERS T& operator[](long i) QUALIFIERS { return (&this->x)[CHECKED(i, N)]; }
  SUBSCRIPT(__generic)
  SUBSCRIPT(const __generic)
  SUBSCRIPT(THREAD)
  SUBSCRIPT(const THREAD)
  SUBSCRIPT(const CONSTANT)
#undef SUBSCRIPT

#define BINARY(Result, op)                                  \
  friend Result operator op(Vector a, Vector b) {           \
    Result result;                                          \
    for (int i = 0; i < N; i++) result[i] = a[i] op b[i];   \
    return result;                                          \
  }
#define ARITHMETIC(op) \
  BINARY(Vector, op)   \
  void operator op##=(Vector other) { *this = *this op other; }
#define UNARY(Result, op)                             \
  friend Result operator op(Vector a) {               \
    Result result;                                    \
    for (int i = 0; i < N; i++) result[i] = op a[i];  \
    return result;                                    \
  }
  ARITHMETIC(+) ARITHMETIC(-) ARITHMETIC(*) ARITHMETIC(/) ARITHMETIC(%)
  ARITHMETIC(&) ARITHMETIC(|) ARITHMETIC(^) ARITHMETIC(<<) ARITHMETIC(>>)
  BINARY(Mask, ==) BINARY(Mask, !=) BINARY(Mask, <) BINARY(Mask, <=)
  BINARY(Mask, >) BINARY(Mask, >=) BINARY(Mask, &&) BINARY(Mask, ||)
  UNARY(Vector, -) UNARY(Vector, ~) UNARY(Mask, !)
#undef BINARY
#undef ARITHMETIC
#undef UNARY
};

} // namespace __emulator

namespace metal {
template <typename T, int N> using vec = __emulator::Vector<T, N, false>;
template <typename T, int N> using packed_vec = __emulator::Vector<T, N, true>;
} // namespace metal

#define VECTOR(T, N)             \
  typedef metal::vec<T, N> T##N; \
  typedef metal::packed_vec<T, N> packed_##T##N;
#define VECTORS(T) VECTOR(T, 2) VECTOR(T, 3) VECTOR(T, 4)
VECTORS(char) VECTORS(uchar) VECTORS(short) VECTORS(ushort) VECTORS(int) VECTORS(uint)
VECTORS(long) VECTORS(ulong) VECTORS(half) VECTORS(bfloat) VECTORS(float) VECTORS(bool)
#undef VECTOR
#undef VECTORS
