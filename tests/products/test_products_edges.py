"""Special values, and calls that must be refused."""

import ml_dtypes
import numpy as np
import pytest
from harness.arrays import draw, floats
from harness.bounds import assert_close, by_largest
from harness.ops import TARGETS, op_of
from harness.parameters import matrix

ATTENTION = "scaled_dot_product_attention"
QKV = (floats(1, 4, 3, 8), floats(1, 2, 5, 8), floats(1, 2, 5, 8))
PACKED = (draw((3, 8), "uint32"), floats(3, 1), floats(3, 1))
BYTES = {"a": draw((2, 32), "uint8"), "b": draw((32, 3), "uint8"), "acc": floats(2, 3)}


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", matrix(TARGETS))
@pytest.mark.parametrize("hidden", [False, -np.inf])
def test_a_query_that_sees_nothing_gives_zeros_and_passes_no_gradient(target, hidden):
    mask = np.ones((3, 5), "float32" if hidden else "bool")
    mask[1] = hidden
    op = op_of(ATTENTION, target)
    out = op(*QKV, mask)
    gradients = op.vjp((*QKV, mask), (np.ones_like(out),))[:3]
    (tangent,) = op.jvp((*QKV, mask), QKV)
    for x in (out, gradients[0], tangent):
        assert not x[:, :, 1].any() and x[:, :, 0].all()
    assert all(np.isfinite(x).all() for x in gradients)


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", matrix(TARGETS))
def test_huge_scores_and_sinks_do_not_overflow(target):
    q, k, v = QKV
    sinks = np.array([-1e30, -np.inf, 1e30, 1e30], "float32")
    out = op_of(ATTENTION, target)(q, k, v, None, sinks, scale=1e6)
    best = (q[0, :2] @ k[0, 0].T).argmax(-1)
    assert_close(out[0, :2], v[0, 0, best], by_largest)
    assert not out[0, 2:].any()


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", matrix(TARGETS))
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_every_scale_byte(target, dtype):
    scales = np.arange(256, dtype="uint8")[:, None]
    a, b = np.ones((256, 1), dtype), np.ones((1, 1), dtype)
    format = {"float16": "fp16", "bfloat16": "bf16"}.get(dtype, dtype[7:11])
    acc = np.zeros((256, 1), "float32")
    y = op_of("dot_scaled", target)(a, scales, b=b, acc=acc, a_format=format, b_format=format)
    # Byte 0 is subnormal, which a GPU may flush.
    np.testing.assert_array_equal(y[1:], scales[1:].view(ml_dtypes.float8_e8m0fnu).astype(float))
    assert y[0, 0] in (0, 2.0**-127)


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", matrix(TARGETS))
@pytest.mark.parametrize("dtype", ["float16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_operands_add_up_in_a_wide_accumulator(target, dtype):
    a, b, acc = draw((19, 70), dtype), draw((70, 21), dtype), floats(19, 21)
    y = op_of("dot", target)(a, b, acc)
    assert y.dtype == "float32"
    assert_close(y, a.astype(float) @ b.astype(float) + acc, by_largest)


@pytest.mark.parametrize(
    ("name", "inputs", "params", "message"),
    [
        ("matmul", (floats(2, 3), floats(4, 5)), {}, "disagree on K"),
        ("dot", (floats(2, 2), floats(2, 2), draw((2, 2), "int32")), {}, "is_float"),
        ("dot_scaled", (), {**BYTES, "a_format": "bf16", "b_format": "e4m3"}, "a_format"),
        ("dot_scaled", (), {**BYTES, "a_format": "e2m1", "b_format": "e4m3"}, "K == "),
        ("quantize", (floats(2, 96),), {}, "does not split"),
        ("quantize", (floats(2, 64),), {"bits": 7}, "bits in"),
        ("quantize", (floats(2, 64),), {"bits": 0}, "bits in"),
        ("quantize", (floats(2, 64),), {"group": 16}, "group in"),
        ("dequantize", PACKED, {"bits": 8}, "32 . W == G . group . bits"),
        ("quantized_matmul", (floats(2, 64), *PACKED), {"bits": 8}, "32 . W =="),
        ("quantized_matmul", (floats(2, 64), *PACKED), {"transpose": False}, "K == "),
        (ATTENTION, QKV, {"window": 2}, "causal or window == 0"),
        (ATTENTION, (floats(1, 3, 3, 8), *QKV[1:]), {}, "does not split"),
        (ATTENTION, (*QKV, floats(5, 3)), {}, r"`mask` has shape \[5, 3\]"),
        (ATTENTION, (*QKV, floats(2, 3, 5)), {}, r"`mask` has shape \[2, 3, 5\]"),
        (ATTENTION, (*QKV, floats(1, 1, 1, 3, 5)), {}, r"`mask` must have shape \[B, H\*G, Q, K\]"),
        ("rope", (floats(1, 2, 8),), {"dims": 10}, "dims <= D"),
        ("causal_softmax", (floats(6, 5),), {"rows": 4}, "R % rows == 0"),
        ("depthwise_conv1d", (floats(1, 2, 3), floats(3, 4, 1)), {}, "dilation"),
        ("moe_route", (floats(2, 3),), {"k": 4}, "k <= N"),
    ],
)
def test_a_bad_call_says_what_is_wrong(name, inputs, params, message):
    with pytest.raises(ValueError, match=message):
        op_of(name, "numpy")(*inputs, **params)
