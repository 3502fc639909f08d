"""How a kernel changes part of an array under MLX, whose kernels can only make new ones."""

from __future__ import annotations

from typing import Any

# No name here starts as an op's namespace does, with `nuvecgen_`.
WRITE_LOG = """
// Stands for a pointer: what a thread would store goes to its own entries of three short arrays.
template <typename T, typename Bits>
struct write_log {
  device uint* places;
  device Bits* masks;
  device Bits* values;
  thread uint* next;
  long place;
};

template <typename T, typename Bits>
inline write_log<T, Bits> operator+(write_log<T, Bits> entry, long offset) {
  entry.place += offset;
  return entry;
}

template <typename T, typename Bits, typename V>
inline void scatter_set(write_log<T, Bits> entry, V value) {
  const uint at = (*entry.next)++;
  entry.places[at] = uint(entry.place);
  entry.masks[at] = Bits(0);
  *reinterpret_cast<device T*>(entry.values + at) = T(value);
}
"""
_LOGGED = """uint next = thread_position_in_grid.x * {count};
{body}
// The entries that are left change nothing. They are spread out, since atomics apply them.
for (; next < (thread_position_in_grid.x + 1) * {count}; ++next) {{
  places[next] = next % uint({size});
  masks[next] = {bits}(0xffffffffu);
  values[next] = {bits}(0);
}}"""
LOG_WORDS = {1: ("uint8", "uchar"), 2: ("uint16", "ushort"), 4: ("uint32", "uint")}
"""By width. MLX scatters nothing wider."""

COPY = """
const long at = thread_position_in_grid.x;
if (at < count[0]) target[at] = source[at];
"""


def logged_body(body: str, count: int, size: str, bits: str) -> str:
    return _LOGGED.format(body=body, count=count, size=size, bits=bits)


def with_logged_writes(array: Any, places: Any, masks: Any, values: Any) -> Any:
    """MLX's own scatter reuses an array that nothing else holds, and orders the write on the GPU.

    It cannot skip an entry, and a read of the old value would hold the array. So a minimum clears
    the bits, and a maximum sets them.
    """
    bits = array.reshape(-1).view(values.dtype)
    bits = bits.at[places].minimum(masks).at[places].maximum(values)
    return bits.view(array.dtype).reshape(array.shape)
