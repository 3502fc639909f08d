// Supplies a kernel's arguments. translate.py writes one call of `invoke` for the entry point.
namespace __emulator {

extern "C" ulong emu_buffer(uint slot, uint may_store);
extern "C" uint emu_position(uint attribute, uint axis);

template <typename Pointer> UNIT Pointer unit_buffer(uint slot, bool may_store) {
  return (Pointer)emu_buffer(slot, may_store);
}
// Tells the optimiser that other threads can see what is stored here.
template <typename Pointer> UNIT void unit_publish(Pointer) {}

template <typename Pointer> Pointer bound(uint slot, bool may_store) {
  Pointer start = unit_buffer<Pointer>(slot, may_store);
  if (may_store) unit_publish<Pointer>(start);
  return start;
}

template <int SLOT> struct Buffer {};
template <PositionAttribute ATTRIBUTE> struct Position {};

// Left undefined for a type that does not suit its attribute.
template <typename Parameter, typename Attribute> struct Argument;

#define BUFFER_ARGUMENTS(SPACE, may_store)                                        \
  template <typename T, int SLOT> struct Argument<SPACE T*, Buffer<SLOT>> {       \
    static constexpr CONSTANT int width = 0;                                      \
    static SPACE T* get() { return bound<SPACE T*>(SLOT, may_store); }            \
  };                                                                              \
  template <typename T, int SLOT> struct Argument<SPACE T&, Buffer<SLOT>> {       \
    static constexpr CONSTANT int width = 0;                                      \
    static SPACE T& get() { return *bound<SPACE T*>(SLOT, may_store); }           \
  };
BUFFER_ARGUMENTS(DEVICE, !__is_const(T))
BUFFER_ARGUMENTS(CONSTANT, false)

template <typename T, PositionAttribute ATTRIBUTE> struct Argument<T, Position<ATTRIBUTE>> {
  static_assert(one_of<T, uint, ushort>, "a position is a uint, a ushort or a vector of them");
  static constexpr CONSTANT int width = ATTRIBUTE < FIRST_SCALAR_POSITION ? 1 : 0;
  static T get() { return emu_position(ATTRIBUTE, 0); }
};

template <typename T, int N, PositionAttribute ATTRIBUTE>
struct Argument<metal::vec<T, N>, Position<ATTRIBUTE>> {
  static_assert(one_of<T, uint, ushort> && N <= 3, "a position has up to three uint or ushort");
  static_assert(ATTRIBUTE < FIRST_SCALAR_POSITION, "this attribute is a scalar");
  static constexpr CONSTANT int width = N;
  static metal::vec<T, N> get() {
    metal::vec<T, N> position;
    for (int axis = 0; axis < N; axis++) position[axis] = emu_position(ATTRIBUTE, axis);
    return position;
  }
};

template <typename... Attributes, typename... Parameters>
void invoke(void (*entry)(Parameters...)) {
  constexpr int widths = (0 | ... | (1 << Argument<plain<Parameters>, Attributes>::width)) >> 1;
  static_assert((widths & (widths - 1)) == 0,
                "position attributes are all scalars or all vectors of one width");
  entry(Argument<plain<Parameters>, Attributes>::get()...);
}

} // namespace __emulator
