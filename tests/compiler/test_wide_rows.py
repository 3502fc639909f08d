"""Rows from 8192 to 16,384 columns, which Triton holds in registers where they fit."""

import pytest
import torch.nn.functional as F
from against_torch import assert_matches, floats

from nuvecgen.codegen import load
from nuvecgen.codegen.run.triton_cpu import record_launches

pytestmark = pytest.mark.triton

# The spec, its reference, and its shapes at a width.
CASES = {
    "spelled_norm": (
        """
        op: spelled_norm
        inputs: {g: "T[D]", v: "T[S, B, D]"}
        outputs: {y: "T[S, B, D]"}
        forward: y = g * (v * rsqrt(sum(v * v, D) / D + 1e-6))
        """,
        lambda g, v: F.rms_norm(v, g.shape, g, 1e-6),
        lambda width: [(width,), (3, 2, width)],
    ),
    "planes": (
        """
        op: planes
        inputs: {s: "T[B, H, W]"}
        outputs: {y: "T[B, H, W]"}
        forward: e = exp(s - max(s, H, W)); y = e / sum(e, H, W)
        """,
        lambda s: s.flatten(1).softmax(1).view_as(s),
        lambda width: [(3, 2, width // 2)],
    ),
    "centred": (
        """
        op: centred
        inputs: {a: "T[M, C]", b: "T[C]"}
        outputs: {y: "T[M, C]"}
        forward: y = a - mean(a * b, C)
        """,
        lambda a, b: a - (a * b).mean(-1, keepdim=True),
        lambda width: [(3, width), (width,)],
    ),
}


def _run(op, case, width):
    """Checks the values, and gives the kernels that computed them."""
    _, reference, shapes = CASES[case]
    with record_launches() as launches:
        assert_matches(op, reference, [floats(*shape) for shape in shapes(width)])
    return {launch.name.removeprefix(f"_{case}_") for launch in launches}


@pytest.mark.parametrize("width", [8208, 16_384])
@pytest.mark.parametrize("case", CASES)
def test_an_aligned_row_is_held(write, case, width):
    kernels = _run(load(write(CASES[case][0]), "triton"), case, width)
    assert kernels - {"vjp_finish"} == {"forward", "vjp", "jvp"}


@pytest.mark.parametrize("width", [8200, 16_400])
def test_a_ragged_row_or_a_wider_one_is_looped_over(write, width):
    kernels = _run(load(write(CASES["centred"][0]), "triton"), "centred", width)
    assert kernels.isdisjoint({"forward", "vjp", "jvp"})


def test_a_row_that_would_spill_is_looped_over_also_in_a_replay(write, monkeypatch):
    op = load(write(CASES["centred"][0]), "triton")

    def spills(*arguments, **given):
        raise op.module._DoesNotFit

    monkeypatch.setattr(op.module._Call, "launch_if_fits", spills)
    for _ in range(3):
        assert _run(op, "centred", 8208).isdisjoint({"forward", "vjp", "jvp"})
