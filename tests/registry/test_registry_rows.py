"""Reductions along rows: any width, padding, infinite logits and sums of many 16-bit values."""

from dataclasses import replace

import numpy as np
import pytest
from harness.arrays import FLOATS
from harness.bounds import assert_close, by_element, rounded_once
from harness.checks import assert_identical, assert_matches, assert_right
from harness.ops import KERNEL_TARGETS, TARGETS, op_of
from harness.parameters import matrix
from registry_cases import rows, sample
from registry_ops import BUILTINS, LOSSES, NORMS, ROW_OPS

# One width for the kernel that holds a whole row, and one for the kernel that loops.
WIDTHS = (37, 8193)
LOGIT_OPS = tuple(name for name in ROW_OPS if name not in (*NORMS, "kl_div"))


def _is_narrow_or_builtin(name, target, width, *_):
    return width <= 8192 or name in BUILTINS


def _is_quick_width(name, target, width, dtype):
    widest = {"cross_entropy": 65_537}
    return dtype == "float32" and width in (8193, widest.get(name))


@pytest.mark.parametrize(
    ("name", "target", "width", "dtype"),
    matrix(ROW_OPS, KERNEL_TARGETS, [8193, 65_537, 262_144], FLOATS, quick=_is_quick_width),
)
def test_rows_wider_than_a_block(name, target, width, dtype):
    assert_right(rows(name, target, dtype, (2,), width), target)


@pytest.mark.parametrize(
    ("name", "target", "width", "dtype"),
    matrix(
        ROW_OPS,
        ["triton"],
        [8208, 16_384],
        FLOATS[:3],
        quick=lambda name, _, __, dtype: dtype == "bfloat16" and name in ("rms_norm", "softmax"),
    ),
)
def test_the_widest_rows_in_registers(name, target, width, dtype):
    assert_right(rows(name, target, dtype, (3,), width), target)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_layer_norm_of_three_numbers(target):
    y = op_of("layer_norm", target)(np.array([1, 2, 3], np.float32), eps=0)
    assert_close(y, [-(1.5**0.5), 0, 1.5**0.5], by_element)


@pytest.mark.parametrize(
    ("name", "target", "width"),
    matrix(ROW_OPS, KERNEL_TARGETS, [33, 8193], quick=_is_narrow_or_builtin),
)
def test_padding_lanes_are_not_counted(name, target, width):
    """A lane of zero would dominate a negative row's maximum, and skew its mean and variance."""
    case = sample(name, width=width)
    assert_right(case.with_input(0, case.inputs[0] - np.float32(4)), target)


@pytest.mark.parametrize(("name", "target"), matrix(NORMS, KERNEL_TARGETS))
def test_padding_rows_do_not_reach_a_weight_gradient(name, target):
    """With no eps, a padding row of zeros normalises to NaN."""
    assert_right(sample(name, batch=(5,), eps=0), target)


@pytest.mark.parametrize(("name", "target"), matrix(LOGIT_OPS, TARGETS))
def test_rows_of_one_logit(name, target):
    assert_right(sample(name, width=1), target)


@pytest.mark.parametrize(
    ("name", "target", "width"), matrix(LOGIT_OPS, TARGETS, WIDTHS, quick=_is_narrow_or_builtin)
)
def test_masked_classes_have_no_weight_and_no_gradient(name, target, width):
    case = sample(name, width=width)
    # A looping kernel meets whole blocks of -inf before the first finite logit.
    case.inputs[0][:, :-9] = -np.inf
    if name in LOSSES:
        case.inputs[1][:] = width - 2
    if name == "log_softmax":
        case.cotangents[0][:, :-9] = 0
    found = case.run(target)
    assert_matches(found, case)
    assert not found["grad_logits" if name in LOSSES else "grad_x"][:, :-9].any()


@pytest.mark.parametrize(
    ("name", "target", "width", "filler", "params"),
    matrix(
        LOSSES,
        TARGETS,
        WIDTHS,
        [-np.inf, np.nan],
        [{}, {"softcap": 2.0, "z_loss": 0.1}],
        quick=_is_narrow_or_builtin,
    ),
)
def test_an_ignored_row_gives_zeros_whatever_it_holds(name, target, width, filler, params):
    case = sample(name, width=width, **params)
    logits, ids = case.inputs
    ids[1] = -100
    spoiled = logits.copy()
    spoiled[1] = filler
    found = case.with_input(0, spoiled).run(target)
    assert_matches(found, case)
    assert not any(found[key][1].any() for key in ("loss", "grad_logits", "tangent_loss"))


@pytest.mark.parametrize(("name", "target", "width"), matrix(LOSSES, TARGETS, WIDTHS))
def test_a_class_id_out_of_range_gives_nan(name, target, width):
    logits = sample(name, batch=(5,), width=width).inputs[0]
    loss = op_of(name, target)(logits, np.array([-1, width, 2**32 + 1, -(2**40), width - 1]))
    assert np.isnan(loss).tolist() == [True, True, True, True, False]


@pytest.mark.parametrize(("target", "width"), matrix(TARGETS, WIDTHS))
def test_logsumexp_of_rows_that_are_not_finite(target, width):
    x = np.zeros((4, width), np.float32)
    x[0], x[1, 3], x[2, 3], x[3, -1] = -np.inf, np.inf, np.nan, np.nan
    np.testing.assert_array_equal(op_of("logsumexp", target)(x), [-np.inf, np.inf, np.nan, np.nan])


@pytest.mark.parametrize(
    ("name", "target", "width"),
    matrix(ROW_OPS, KERNEL_TARGETS, WIDTHS, quick=_is_narrow_or_builtin),
)
def test_nan_stays_in_its_own_row(name, target, width):
    op, case = op_of(name, target), sample(name, width=width)
    case.inputs[0][1, -1] = np.nan
    # kl_div is linear in this input, so only its value meets the NaN.
    found = op(*case.inputs) if name == "kl_div" else op.vjp(case.inputs, case.cotangents)[0]
    assert np.isnan(found[1]).all()
    assert np.isfinite(found[[0, 2]]).all()


@pytest.mark.parametrize(
    ("name", "target", "width"),
    matrix(["cross_entropy", "log_softmax", "softmax"], TARGETS, WIDTHS),
)
def test_large_logits_do_not_overflow(name, target, width):
    case = sample(name, width=width)
    assert_right(case.with_input(0, case.inputs[0] + np.float32(1000)), target)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_float16_logits_have_float32_statistics(target):
    loss = op_of("cross_entropy", target)(np.full((1, 2), 1000, np.float16), np.array([0]))
    assert_close(loss, [np.log(2)], by_element)


@pytest.mark.parametrize(("name", "target"), matrix(NORMS, TARGETS))
def test_float16_squares_do_not_overflow(name, target):
    case = sample(name, "float16")
    assert_right(case.with_input(0, case.inputs[0] * np.float16(300)), target)


@pytest.mark.parametrize(("target", "width"), matrix(TARGETS, WIDTHS))
def test_a_large_mean_does_not_cancel_the_variance(target, width):
    # Whole numbers about an exact mean, whose squares float32 cannot hold.
    x = np.float32(2**13) + np.resize(np.array([-1, 1], np.float32), width)
    x[-1] = 2**13
    y = op_of("layer_norm", target)(x, eps=0)
    # The mean may be off by a few roundings at 2**13, which shifts a row and does not scale it.
    np.testing.assert_allclose(y.std(dtype=np.float64), 1, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "target", "dtype"),
    matrix(
        NORMS,
        KERNEL_TARGETS,
        FLOATS[:2],
        quick=lambda name, _, dtype: name == "layer_norm" and dtype == "bfloat16",
    ),
)
def test_parameter_gradients_are_summed_in_float32_and_rounded_once(name, target, dtype):
    op, case = op_of(name, target), sample(name, dtype, batch=(32_768,), width=8)
    first, again = (
        dict(zip(op.inputs, op.vjp(case.inputs, case.cotangents), strict=True)) for _ in range(2)
    )
    assert_identical(first, again)
    wanted = replace(case, tangents=(None,) * len(op.inputs)).expected()
    for key in {"weight", "bias"} & first.keys():
        assert_close(first[key], wanted[f"grad_{key}"], rounded_once, key)


@pytest.mark.parametrize(("target", "dtype"), matrix(TARGETS, FLOATS[:2]))
def test_a_broadcast_gradient_is_summed_in_float32_and_rounded_once(target, dtype):
    case = sample("multiply", dtype, batch=(32_768,), width=3, shapes={"b": (3,)})
    _, found = op_of("multiply", target).vjp(case.inputs, case.cotangents, wrt=["b"])
    assert_close(found, case.expected()["grad_b"], rounded_once)
