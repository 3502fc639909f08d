"""The serving ops beside MLX, whose conventions and packed formats they claim to follow."""

import mlx.core as mx
import numpy as np
import pytest
from harness.arrays import floats
from harness.bounds import assert_close, by_largest
from harness.case import Case
from harness.checks import assert_right
from harness.mlx_oracle import Mlx
from harness.ops import TARGETS, op_of
from harness.parameters import matrix
from serving_cases import EXPERTS, ROWS, delta_inputs

each_target = pytest.mark.parametrize("target", matrix(TARGETS, quick="numpy".__eq__))
MODES = ("affine", "mxfp4", "mxfp8", "nvfp4")


def attention(q, kc, vc, tables, _lengths, sinks):
    k, v = (x[tables[0]].transpose(1, 0, 2, 3).flatten(1, 2)[None, :, :11] for x in (kc, vc))
    return mx.fast.scaled_dot_product_attention(q, k, v, scale=0.3, mask="causal", sinks=sinks)


def norm_rope(x, w, positions):
    normed = mx.fast.rms_norm(x, w, 1e-3)
    return mx.fast.rope(normed, 8, traditional=False, base=500, scale=1, offset=positions)


def convolution(x, w, pool, slots):
    whole = mx.concatenate([pool[slots], x], 1)
    return mx.conv1d(whole, w, groups=len(w)), mx.stack([whole[1, 5:], pool[1], whole[0, 5:]])


def delta_rule_in_slots(*inputs):
    pool, slots = inputs[5:]
    y, last = mx.fast.gated_delta_update(*inputs[:5], pool[slots])
    return y, mx.stack([last[1], pool[1], last[0]])


SLOTS, DELTA = np.int32([2, 0]), delta_inputs(2, 3, widths=(32, 8))
PAGES = floats(4, 2, 4, 8), floats(4, 2, 4, 8, seed=1), np.int32([[3, 0, 2]]), np.int32([11])
CALLS = {
    "paged_attention": ((floats(1, 4, 3, 8), *PAGES, floats(4)), attention, {"scale": 0.3}),
    "norm_rope": (
        (floats(2, 3, 4, 12), floats(12), SLOTS),
        norm_rope,
        {"eps": 1e-3, "dims": 8, "base": 500},
    ),
    "causal_conv1d_slots": (
        (floats(2, 5, 6), floats(6, 4, 1), floats(3, 3, 6), SLOTS),
        convolution,
        {},
    ),
    "gated_delta": ((*DELTA, floats(2, 4, 8, 32)), mx.fast.gated_delta_update, {}),
    "gated_delta_slots": ((*DELTA, floats(3, 4, 8, 32), SLOTS), delta_rule_in_slots, {}),
    "gather_mm": ((floats(2, 3, 5, 19), floats(3, 19, 21), ROWS, EXPERTS), mx.gather_mm, {}),
}


@each_target
@pytest.mark.parametrize("name", CALLS)
def test_values_are_mlxs(name, target):
    inputs, reference, params = CALLS[name]
    assert_right(Case(name, inputs, Mlx(reference), params), target, derivatives=False)


@each_target
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("rows", "transpose"), [(3, True), (1, True), (3, False)])
def test_every_mode_reads_what_mlx_packs(rows, transpose, mode, target):
    q, scales, *biases = mx.quantize(mx.array(floats(3, 20, 256)), mode=mode)
    x = floats(5, rows, 256 if transpose else 20)
    indices = {"lhs_indices": mx.array(ROWS), "rhs_indices": mx.array(EXPERTS)}

    def reference(x):
        return mx.gather_qmm(x, q, scales, *biases, **indices, transpose=transpose, mode=mode)

    op, options = op_of("gather_qmm", target), {"mode": mode, "transpose": transpose}
    packed = np.array(q), np.array(scales), np.array(biases[0]) if biases else None
    inputs = (x, *packed, None, ROWS, EXPERTS)
    y = op(*inputs, **options)
    (expected,), (grad_x,) = mx.vjp(reference, [mx.array(x)], [mx.array(y)])
    assert_close(y, np.array(expected), by_largest)
    assert_close(op.vjp(inputs, [y], wrt=["x"], **options)[0], np.array(grad_x), by_largest)


@each_target
def test_a_global_scale_is_the_largest_magnitude_of_its_matrix(target):
    """MLX applies it only on a GPU. The largest code is 6, and the largest scale 448."""
    q, scales = np.full((2, 3, 2), 0x77777777, "uint32"), np.full((2, 3, 1), 0x7E, "uint8")
    x, largest = np.eye(1, 16, dtype="float32"), np.float32([0.25, 3])
    y = op_of("gather_qmm", target)(x, q, scales, None, largest, None, np.int32([1, 0]), "nvfp4")
    assert_close(y, np.broadcast_to(largest[::-1, None, None], (2, 1, 3)), by_largest)
