"""The ops beside their namesakes in PyTorch and MLX, whose conventions they claim to follow."""

import mlx.core as mx
import numpy as np
import pytest
import torch
from harness.arrays import draw, floats, integers
from harness.bounds import assert_close, by_largest
from harness.case import Case
from harness.checks import assert_right
from harness.mlx_oracle import Mlx
from harness.ops import TARGETS, op_of
from harness.parameters import matrix
from harness.torch_oracle import Torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

ATTENTION = "scaled_dot_product_attention"
QKV = (floats(2, 4, 19, 24), floats(2, 2, 37, 24), floats(2, 2, 37, 20))
MATRICES = (floats(19, 37), floats(37, 21), floats(19, 21))
FILTERED = (floats(2, 23, 19), floats(19, 3, 1))
WEIGHTS = tuple(map(Mlx.to_numpy, mx.quantize(mx.array(floats(64, 128)), 32, 4)))
# Row 0 is masked entirely.
MASK = np.tri(19, 37, -1, bool)
WINDOW = np.tri(19, 37, 18, bool) & ~np.tri(19, 37, 13, bool)


def torch_attention(q, k, v, mask):
    with sdpa_kernel(SDPBackend.MATH):
        return functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)


def torch_convolution(x, w):
    return functional.conv1d(x.mT, w.mT, None, 2, 3, 2, groups=19).mT


def mlx_attention(mask):
    def reference(q, k, v, _, sinks):
        return mx.fast.scaled_dot_product_attention(q, k, v, scale=0.3, mask=mask, sinks=sinks)

    return Mlx(reference)


def mlx_rope(traditional, base):
    def reference(x, offset, freqs):
        options = {"traditional": traditional, "base": base, "scale": 0.5}
        return mx.fast.rope(x, 14, offset=offset, freqs=freqs, **options)

    return Mlx(reference)


ROPE = {"dims": 14, "scale": 0.5}
CAUSAL = {"scale": 0.3, "causal": True}
CASES = [
    Case(
        "matmul", (draw((2, 9, 37), "complex64"), draw((37, 5), "complex64")), Torch(torch.matmul)
    ),
    Case("addmm", MATRICES, Torch(lambda a, b, c: c.addmm(a, b, alpha=3)), {"alpha": 3}),
    Case("dot", MATRICES, Torch(lambda a, b, c: c.addmm(a, b))),
    Case(ATTENTION, (*QKV, MASK), Torch(torch_attention)),
    Case(ATTENTION, (*QKV, floats(2, 1, 19, 37)), Torch(torch_attention)),
    Case(
        "depthwise_conv1d",
        FILTERED,
        Torch(torch_convolution),
        {"stride": 2, "padding": 3, "dilation": 2},
    ),
    # MLX's JVP leaves alpha and beta out, so they stay at 1.
    Case("addmm", MATRICES, Mlx(lambda a, b, c: mx.addmm(c, a, b))),
    Case(ATTENTION, (*QKV, None, floats(4)), mlx_attention("causal"), CAUSAL),
    Case(ATTENTION, (*QKV, None, None), mlx_attention(mx.array(WINDOW)), CAUSAL | {"window": 5}),
    Case(
        "rope",
        (floats(2, 3, 7, 20), integers(0, 9, 2), None),
        mlx_rope(False, 500),
        ROPE | {"base": 500},
    ),
    Case(
        "rope",
        (floats(2, 7, 20), 3, 1 + floats(7) ** 2),
        mlx_rope(True, None),
        ROPE | {"traditional": True},
        constant=(2,),
    ),
    *(
        Case(
            "quantized_matmul",
            (floats(5, 128 if transpose else 64), *WEIGHTS),
            Mlx(lambda *x, transpose=transpose: mx.quantized_matmul(*x, transpose, 32, 4)),
            {"group": 32, "transpose": transpose},
            # MLX has no tangent for scales and biases.
            constant=(2, 3),
        )
        for transpose in (True, False)
    ),
]
FRAMEWORKS = {Torch: "PyTorch", Mlx: "MLX"}


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", matrix(TARGETS))
@pytest.mark.parametrize(
    "case", CASES, ids=lambda case: f"{FRAMEWORKS[type(case.oracle)]}-{case.op}"
)
def test_value_and_derivatives(case, target):
    assert_right(case, target)


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", matrix(TARGETS))
def test_convolution_is_that_of_mlx(target):
    y = op_of("depthwise_conv1d", target)(*FILTERED, stride=2, padding=3, dilation=2)
    assert_close(y, mx.conv1d(*map(mx.array, FILTERED), 2, 3, 2, groups=19), by_largest)


@pytest.mark.parametrize("target", matrix(TARGETS))
@pytest.mark.parametrize("normalize", [True, pytest.param(False, marks=pytest.mark.exhaustive)])
def test_routing_takes_the_end_of_a_stable_sort(target, normalize):
    p = np.abs(floats(2, 5, 37)).round(1) + np.float32(0.5)
    order = torch.tensor(Mlx.to_numpy(mx.argsort(mx.array(p)))[..., -6:].astype("int64"))

    def route(p):
        chosen = p.gather(-1, order)
        return order, chosen / chosen.sum(-1, keepdim=True) if normalize else chosen

    seeds = {"cotangents": (None, floats(2, 5, 6)), "tangents": (floats(2, 5, 37, seed=1),)}
    case = Case("moe_route", (p,), Torch(route), {"k": 6, "normalize": normalize}, **seeds)
    assert case.outputs(target)[0].dtype == "int64"
    assert_right(case, target)
