"""The Python interface, on a file laid out as the generated ones are."""

import importlib.util
import mmap
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

from nuvecgen.codegen.run.emulator import CompileError, EmulatorUnavailable, Library, Traffic
from nuvecgen.codegen.run.emulator.toolchain import MACHINES, find_toolchain
from nuvecgen.codegen.run.emulator.translate import Translation

CENTRE = """
#include <metal_stdlib>
#if __METAL_VERSION__ >= 320
#pragma METAL fp math_mode(safe)
#endif

namespace example {
using namespace metal;

struct Group {
  threadgroup float* partials;
  uint index;

  float sum(float value) const {
    value = simd_sum(value);
    if (index % 32 == 0) partials[index / 32] = value;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return simd_sum(index % 32 < 8 ? partials[index % 32] : 0.0f);
  }
};

template <typename T> inline packed_vec<T, 4> load4(device const T* p) {
  return *reinterpret_cast<device const packed_vec<T, 4>*>(p);
}
template <typename T> inline packed_vec<T, 4> load4(constant T* p) {
  return *reinterpret_cast<constant packed_vec<T, 4>*>(p);
}

template <typename Pointer, int N> inline void load(Pointer p, thread float (&items)[N]) {
  const auto four = load4(p);
  #pragma unroll
  for (int i = 0; i < N; i++) items[i] = float(four[i]);
}

template <typename T, int ITEMS> [[kernel]] void centre(
    device const T* x [[buffer(0)]],
    constant float* shifts [[buffer(1)]],
    device T* y [[buffer(2)]],
    uint group [[threadgroup_position_in_grid]],
    uint thread_index [[thread_index_in_threadgroup]]) {
  threadgroup float shared[8];
  volatile long start = (long(group) * 256 + thread_index) * ITEMS;
  float v[ITEMS], shift[ITEMS];
  load(x + start, v);
  load(shifts, shift);
  const float sum = Group{shared, thread_index}.sum(v[0] + v[1] + v[2] + v[3]);
  #pragma clang loop unroll(full)
  for (int i = 0; i < ITEMS; i++) v[i] += shift[i] - sum;
  *reinterpret_cast<device packed_vec<T, 4>*>(y + start) =
      packed_vec<T, 4>(T(v[0]), T(v[1]), T(v[2]), T(v[3]));
}

#define INSTANTIATE(T) \\
  template [[host_name("centre_" #T)]] [[kernel]] decltype(centre<T, 4>) centre<T, 4>;
INSTANTIATE(float)
INSTANTIATE(half)
INSTANTIATE(bfloat)
INSTANTIATE(char)
INSTANTIATE(long)
}
"""
DTYPES = {"float": "f4", "half": "f2", "bfloat": ml_dtypes.bfloat16, "char": "i1", "long": "i8"}


@pytest.mark.parametrize("name", DTYPES)
def test_template_instances_on_element_aligned_buffers(name):
    x = np.random.default_rng(0).integers(-1, 2, 2049).astype(DTYPES[name])[1:]
    y = np.zeros(2049, x.dtype)[1:]
    shifts = np.arange(4, dtype=np.float32)
    traffic = Library(CENTRE).launch(f"centre_{name}", [x, shifts, y], 2, 256)

    rows = x.astype(np.float32).reshape(2, 256, 4)
    expected = rows + shifts - rows.sum((1, 2), keepdims=True)
    np.testing.assert_array_equal(y.astype(np.float32), expected.ravel())
    width = 4 * x.itemsize
    assert traffic == Traffic((x.nbytes, 512 * 16, 0), (0, 0, y.nbytes), (width, 16, width))


def test_positions_in_three_dimensions():
    library = Library("""
        kernel void where(device packed_uint4* y [[buffer(1)]],
                          uint3 p [[thread_position_in_grid]], uint3 size [[threads_per_grid]],
                          uint3 group [[threadgroup_position_in_grid]],
                          ushort3 inner [[thread_position_in_threadgroup]],
                          uint lane [[thread_index_in_simdgroup]],
                          uint simd [[simdgroup_index_in_threadgroup]]) {
          const uint flat = (p.z * size.y + p.y) * size.x + p.x;
          y[flat] = uint4(group.y, group.z, inner.y, simd * 32 + lane);
        }""")
    result = np.zeros((8, 9, 10, 4), np.uint32)
    library.launch("where", [np.zeros(0), result], (2, 3, 2), (5, 3, 4))
    z, y, x = np.indices((8, 9, 10))
    expected = np.stack([y // 3, z // 4, y % 3, (z % 4 * 3 + y % 3) * 5 + x % 5], -1)
    np.testing.assert_array_equal(result, expected)


def test_offsets_past_8_gib(kernel):
    no_reserve = 0x4000
    memory = mmap.mmap(-1, 9 << 30, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve)
    y = np.frombuffer(memory, np.float32)
    kernel("y[(long(i) << 31) + 1] = x[i];").launch("k", [np.float32([3, 4]), y], 1, 2)
    assert y[1 :: 1 << 31].tolist() == [3, 4]


def test_an_empty_grid_does_nothing(kernel):
    empty = np.zeros(0, np.float32)
    assert kernel("y[i] = x[i];").launch("k", [empty, empty], 0, 256).stored == (0, 0)


def test_launches_from_several_python_threads():
    library = Library(CENTRE)

    def total(value):
        x, y = np.full(1024, value, np.float32), np.zeros(1024, np.float32)
        library.launch("centre_float", [x, np.zeros(4, np.float32), y], 1, 256)
        return y[0]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(total, range(20))) == [-1023 * value for value in range(20)]


@pytest.mark.parametrize(
    ("buffers", "groups", "threads", "message"),
    [
        ([np.zeros(4)[::2]], 1, 1, "buffer 0 is not C-contiguous"),
        ([[1.0]], 1, 1, "buffer 0 is not a NumPy array"),
        ([np.zeros(1)] * 32, 1, 1, "31 buffer slots"),
        ([], -1, 1, "negative"),
        ([], (1, 1), 1, "one count or three"),
        ([], 1, 1025, "1 to 1024"),
        ([], 1 << 24, 256, "fewer than"),
    ],
)
def test_bad_launch(buffers, groups, threads, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Library(CENTRE).launch("centre_float", buffers, groups, threads)


def test_unknown_entry():
    library = Library(CENTRE)
    assert library.entries == tuple(f"centre_{name}" for name in DTYPES)
    with pytest.raises(CompileError, match="nearest: centre_half"):
        library.compile("center_half")


def test_missing_compiler_names_the_install_command(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(EmulatorUnavailable, match="pip install 'ziglang"):
        find_toolchain.__wrapped__()


def test_processes_share_a_cold_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUVECGEN_CACHE", str(tmp_path))
    text = "kernel void k() {}"
    script = f"from {Library.__module__} import Library; Library({text!r}).launch('k', [], 1, 1)"
    racers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    assert [racer.wait() for racer in racers] == [0, 0]

    def written():
        return {file: file.stat().st_mtime_ns for file in tmp_path.glob("emulator/*/*")}

    before = written()
    Library(text).compile("k")
    assert sorted(file.suffix for file in before) == [".pch", ".so", ".so"]
    assert written() == before


@pytest.mark.parametrize(("machine", "elf_machine"), list(zip(MACHINES, (62, 183), strict=True)))
def test_builds_for_each_machine(machine, elf_machine):
    toolchain = find_toolchain(machine)
    source = Translation(toolchain.preprocess(CENTRE)).source("centre_bfloat")
    for file in (toolchain.runtime(), toolchain.kernel(source), toolchain.counted_kernel(source)):
        assert int.from_bytes(file.read_bytes()[18:20], "little") == elf_machine
