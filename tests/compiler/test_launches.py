"""A user's spec gets the launch counts that a built-in gets."""

import pytest
import torch.nn.functional as F
from against_torch import as_tuple, assert_matches, floats

from nuvecgen.codegen.run.triton_cpu import record_launches

SLOW = pytest.mark.exhaustive


def spec(inputs, forward, output="T[..., N]"):
    declared = "".join(f"  {name}: T[{shape}]\n" for name, shape in inputs.items())
    return f"op: counted\ninputs:\n{declared}outputs:\n  y: {output}\nforward: {forward}\n"


def unit(x):
    return x * x.square().mean(-1, keepdim=True).rsqrt()


# The spec, its reference, and the launches of a narrow backward pass.
CASES = {
    "pointwise_with_row_scale": (
        spec({"x": "..., N", "s": "..."}, "y = sin(x) * s"),
        lambda x, s: x.sin() * s[..., None],
        1,
    ),
    "three_phases": (
        spec({"x": "..., N"}, "y = softmax(layer_norm(x), N) * max(x, N)"),
        lambda x: F.layer_norm(x, x.shape[-1:]).softmax(-1) * x.amax(-1, keepdim=True),
        1,
    ),
    "cosine": (
        spec({"a": "..., N", "b": "..., N"}, "y = mean(rms_norm(a, eps=0) * b, N)", "T[...]"),
        lambda a, b: (unit(a) * b).mean(-1),
        1,
    ),
    "scalar_and_vector_parameters": (
        spec({"x": "..., N", "alpha": "", "w": "N", "b": "N"}, "y = tanh(alpha * x) * w + b"),
        lambda x, alpha, w, b: (alpha * x).tanh() * w + b,
        2,
    ),
    "norm_with_a_gain": (
        spec({"x": "..., N", "w": "N", "gain": ""}, "y = rms_norm(x, w, 0) * exp(gain)"),
        lambda x, w, gain: unit(x) * w * gain.exp(),
        2,
    ),
    "weights_per_head": (
        spec(
            {"x": "B, H, N", "w": "H, N", "s": "H"}, "y = rms_norm(x, eps=0) * w * s", "T[B, H, N]"
        ),
        lambda x, w, s: unit(x) * w * s[:, None],
        2,
    ),
    "shared_and_per_head_weights": (
        spec({"x": "B, H, N", "w": "N", "s": "H"}, "y = rms_norm(x, w, 0) * s", "T[B, H, N]"),
        lambda x, w, s: unit(x) * w * s[:, None],
        2,
    ),
    "scalar_inside_the_statistic": (
        spec({"x": "..., N", "w": "N", "e": ""}, "y = x * rsqrt(mean(x**2, N) + e**2) * w"),
        lambda x, w, e: x * (x.square().mean(-1, keepdim=True) + e**2).rsqrt() * w,
        2,
    ),
}


def launches(op, target, call):
    if target == "metal":
        call()
        return len(op.launches)
    with record_launches() as record:
        call()
    return len(record)


@pytest.mark.parametrize("target", [pytest.param("triton", marks=pytest.mark.triton), "metal"])
@pytest.mark.parametrize(
    ("case", "width"),
    [
        *((case, 37) for case in CASES),
        *(pytest.param(case, 8200, marks=[] if "gain" in case else SLOW) for case in CASES),
    ],
)
def test_launch_counts(make, target, case, width):
    text, reference, backward = CASES[case]
    op = make(text)
    sizes = {"...": (2, 3), "B": (2,), "H": (3,), "N": (width,)}
    inputs = [
        floats(*(size for axis in tensor["shape"] for size in sizes[axis]), seed=at)
        for at, tensor in enumerate(op.interface["inputs"])
    ]
    assert_matches(op, reference, inputs)

    cotangents = as_tuple(op(*inputs))
    assert launches(op, target, lambda: op(*inputs)) == 1
    # `vjp` may first run the forward kernel again, for the statistics that autograd would keep.
    has_statistics = any(word in text for word in ("norm", "mean"))
    extra = has_statistics and backward > 1 and width > 8192
    assert (
        launches(op, target, lambda: op.vjp(inputs, cotangents))
        <= backward + has_statistics + extra
    )
    assert launches(op, target, lambda: op.jvp(inputs, inputs)) == 1


@SLOW
@pytest.mark.parametrize("width", [37, 8200])
def test_many_reductions_and_uses_of_a_weight_fit_metals_buffers(make, width):
    steps = [f"v{n + 1} = rms_norm(sin(v{n}), w, 0) + v{n}" for n in range(32)]
    op = make(spec({"v0": "..., N", "w": "N"}, "; ".join([*steps, "y = v32"])))

    def reference(x, w):
        for _ in steps:
            x = unit(x.sin()) * w + x
        return x

    assert_matches(op, reference, (floats(2, width), floats(width) / 100))
