"""The runner on hand-written PTX: what it refuses, and the corners of the instruction set."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from ptx_kernel import DivergenceError, Kernel
from ptx_memory import MisalignedError, OutOfBoundsError

# %x and %y are the two arrays, and %i is the thread's place in the grid.
FRAME = """
.extern .shared .align 16 .b8 global_smem[];
.visible .entry test(.param .u64 .ptr .global .align 1 x, .param .u64 .ptr .global .align 1 y)
{{
    .reg .pred %p; .reg .b16 %h<4>; .reg .b32 %r<5>, %i; .reg .b64 %rd<4>, %x, %y;
    ld.param.b64 %x, [x]; ld.param.b64 %y, [y];
    mad.lo.u32 %i, %ctaid.x, %ntid.x, %tid.x;
    mad.wide.u32 %x, %i, {0}, %x; mad.wide.u32 %y, %i, {1}, %y;
    {2}
    ret;
}}
"""


def run(body, x, y, blocks=1, threads=None):
    """Each thread has a row of `x` and an element of `y`."""
    kernel = Kernel(FRAME.format(x[0].nbytes, y.itemsize, body))
    arguments = [array.ctypes.data.to_bytes(8, "little") for array in (x, y)]
    extents = [("x", x.nbytes), ("y", y.nbytes)]
    kernel.launch((blocks, 1, 1), threads or len(y) // blocks, 128, arguments, extents)
    return y


def apply(opcode, result, *operands):
    registers = {1: "%h", 2: "%h", 4: "%r", 8: "%rd"}
    x, y = np.stack(operands, axis=1), np.zeros(len(operands[0]), result)
    names = [f"{registers[x.itemsize]}{at + 1}" for at in range(len(operands))]
    body = "".join(
        f"ld.global.b{8 * x.itemsize} {name}, [%x+{at * x.itemsize}];"
        for at, name in enumerate(names)
    )
    target = f"{registers[y.itemsize]}0"
    body += f"{opcode} {target}, {', '.join(names)}; st.global.b{8 * y.itemsize} [%y], {target};"
    return run(body, x, y)


def words(count=32):
    return np.arange(count, dtype=np.int32)


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("ld.global.b32 %r0, [%x+4];", OutOfBoundsError, "offset 128 are outside x"),
        ("st.global.b32 [%y+-4], 1;", OutOfBoundsError, "offset -4 are outside y"),
        ("mov.b64 %x, 0; ld.global.b32 %r0, [%x];", OutOfBoundsError, "every argument"),
        ("st.shared.b32 [global_smem+128], 1;", OutOfBoundsError, "shared memory"),
        ("atom.global.add.s32 %r0, [%y+4], 1;", OutOfBoundsError, "outside y"),
        ("cp.async.ca.shared.global [global_smem], [%x+4], 4;", OutOfBoundsError, "outside x"),
        ("ld.global.b16 %h0, [%x+1];", MisalignedError, "2-byte access to x"),
        ("ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [global_smem+8];", MisalignedError, "shared"),
        ("ret; dp4a.u32.u32 %r0, %r1, %r2, %r3;", NotImplementedError, "dp4a.u32.u32"),
        ("add.sat.s32 %r0, %r1, %r2;", NotImplementedError, "add.sat.s32"),
        (".shared .b8 other[4];", NotImplementedError, "other"),
        ("mov.u32 %r0, %clock;", NotImplementedError, "%clock"),
        ("setp.eq.u32 %p, %i, 3; @%p bra end; bar.sync 0; end:", DivergenceError, "never come"),
    ],
)
def test_faults_are_refused(body, error, message):
    with pytest.raises(error, match=message):
        run(body, words(), words())


def test_an_access_cannot_stray_into_a_neighbouring_argument():
    x, y = words(64).reshape(2, 32)
    with pytest.raises(OutOfBoundsError, match="outside x"):
        run("st.global.b32 [%x+128], 0;", x, y)
    assert y.tolist() == [*range(32, 64)]


def test_a_masked_access_may_point_anywhere():
    body = "mov.b32 %r0, 7; setp.lt.u32 %p, %i, 3; @%p ld.global.b32 %r0, [%x];"
    y = run(body + "st.global.b32 [%y], %r0;", words(3), words())
    assert y.tolist() == [0, 1, 2] + [7] * 29


@pytest.mark.parametrize("load", ["", "ld.shared.b32 %r0, [global_smem];"])
def test_what_was_never_written_is_nan(load):
    assert np.isnan(run(load + "st.global.b32 [%y], %r0;", words(), np.zeros(32, "f4"))).all()


def test_threads_that_loop_apart_meet_again_across_many_blocks():
    body = """
        ld.global.b32 %r1, [%x]; mov.b32 %r0, 0; setp.ne.s32 %p, %r1, 0; @%p bra loop;
        meet: shfl.sync.bfly.b32 %r2, %r0, 1, 31, -1; st.global.b32 [%y], %r2; ret;
        loop: add.s32 %r0, %r0, %r1; sub.s32 %r1, %r1, 1; setp.gt.s32 %p, %r1, 0; @%p bra loop;
        bra meet;
    """
    x = np.random.default_rng(0).integers(0, 9, 64 * 300, np.int32)
    y = run(body, x, np.zeros_like(x), blocks=300)
    assert (y == (x * (x + 1) // 2).reshape(-1, 2)[:, ::-1].ravel()).all()


def test_colliding_atomics_take_turns():
    body = "mul.wide.u32 %rd0, %i, 4; sub.s64 %x, %x, %rd0; atom.global.add.s32 %r0, [%x], 1;"
    counter = words(1)
    tickets = run(body + "st.global.b32 [%y], %r0;", counter, words(96), blocks=3)
    assert sorted(tickets) == [*range(96)] and counter[0] == 96


@pytest.mark.parametrize(("kind", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_a_multiply_add_rounds_once(kind, dtype):
    a, b = np.random.default_rng(0).normal(size=(2, 32)).astype(dtype)
    found = apply(f"fma.rn.{kind}", dtype, a, b, -a * b)
    for x, y, product, rest in zip(*(v.tolist() for v in (a, b, a * b, found)), strict=True):
        assert Fraction(x) * Fraction(y) - Fraction(product) == rest != 0


def test_bfloat16_is_rounded_as_pytorch_does():
    x = np.random.default_rng(0).integers(0, 0x7F80, 1024, np.uint32) << 16
    x = (x + np.resize(np.uint32([0, 0x7FFF, 0x8000, 0x8001, 0x80008000]), 1024)).view("f4")
    expected = torch.from_numpy(x).bfloat16().view(torch.int16).numpy()
    assert (apply("cvt.rn.bf16.f32", np.int16, x) == expected).all()
    assert (apply("cvt.rz.bf16.f32", np.uint16, x) == x.view("u4") >> 16).all()


NAN, INF = math.nan, math.inf


@pytest.mark.parametrize(
    ("opcode", "dtypes", "operands", "expected"),
    [
        ("add.rm.f32", "f4 f4", (1, -1e-30), 1 - 2**-24),
        ("add.rp.f64", "f8 f8", (1, 1e-30), 1 + 2**-52),
        ("mul.f32", "f4 f4", (2**-126, 0.5), 2**-127),
        ("mul.ftz.f32", "f4 f4", (-(2**-126), 0.5), -0.0),
        ("sub.f32", "u4 f4", (INF, INF), 0x7FFFFFFF),
        ("max.f32", "f4 f4", (NAN, 2), 2),
        ("max.NaN.f32", "u4 f4", (NAN, 2), 0x7FFFFFFF),
        ("min.f32", "f4 f4", (0.0, -0.0), -0.0),
        ("cvt.rn.f16.f64", "f2 f8", (1 + 2**-11 + 2**-40,), 1 + 2**-10),
        ("cvt.rz.f16.f32", "f2 f4", (1e6,), 65504),
        ("cvt.rn.satfinite.e4m3x2.f32", "u2 f4", (1e6, -1), 0x7EB8),
        ("cvt.rzi.s32.f32", "i4 f4", (3e9,), 2**31 - 1),
        ("cvt.rzi.u32.f32", "u4 f4", (-5,), 0),
        ("cvt.rzi.s32.f32", "i4 f4", (NAN,), 0),
        ("cvt.s8.s32", "i2 i4", (0x180,), -128),
        ("div.s32", "i4 i4", (-7, 2), -3),
        ("rem.s32", "i4 i4", (-7, 2), -1),
        ("mul.hi.u64", "u8 u8", (2**64 - 1, 2**64 - 1), 2**64 - 2),
        ("shr.s32", "i4 i4", (-8, 40), -1),
        ("shl.b32", "i4 i4", (1, 32), 0),
        ("bfe.s32", "i4 i4", (0xF00, 8, 4), -1),
        ("bfe.u32", "u4 u4", (0xF0000000, 28, 8), 15),
        ("bfi.b32", "u4 u4", (0, 0xFFFF, 4, 8), 0xF00F),
        ("prmt.b32", "u4 u4", (0x33221180, 0x77665544, 0x8741), 0xFF774411),
        ("clz.b64", "u4 u8", (2**40,), 23),
        ("brev.b32", "u4 u4", (0x103,), 0xC0800000),
    ],
)
def test_corners_of_the_instruction_set(opcode, dtypes, operands, expected):
    result, source = dtypes.split()
    found = apply(opcode, result, *(np.array([operand], source) for operand in operands))
    assert found.tobytes() == np.array(expected, result).tobytes()
