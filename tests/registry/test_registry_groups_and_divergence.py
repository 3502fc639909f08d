"""What the shared cases do not reach in group_norm and kl_div."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness.bounds import assert_close, by_element
from harness.checks import assert_right
from harness.ops import KERNEL_TARGETS, TARGETS, op_of
from harness.parameters import matrix
from registry_cases import sample


@pytest.mark.parametrize(
    ("target", "groups", "positions"),
    matrix(
        TARGETS,
        [2, 7, 14],
        [(), (3, 5), (1201,)],
        quick=lambda _, groups, positions: groups == 2 or positions == (3, 5),
    ),
)
def test_group_norm_takes_any_groups_and_trailing_axes(target, groups, positions):
    shape = (3, 14, *positions)
    case = sample("group_norm", shapes={"x": shape, "y": shape}, groups=groups, eps=0.25)
    assert_right(case, target)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_group_norm_is_pytorchs(target):
    inputs = sample("group_norm").inputs
    x, weight, bias = (torch.from_numpy(array).double() for array in inputs)
    assert_close(op_of("group_norm", target)(*inputs, groups=2), F.group_norm(x, 2, weight, bias))


@pytest.mark.parametrize(("target", "groups"), matrix(TARGETS, [0, -2, 4]))
def test_groups_must_divide_the_channels(target, groups):
    with pytest.raises(ValueError, match=r"\bG\b"):
        op_of("group_norm", target)(*sample("group_norm").inputs, groups=groups)


@pytest.mark.parametrize(("target", "width"), matrix(KERNEL_TARGETS, [37, 8193]))
def test_kl_div_takes_a_target_of_logarithms(target, width):
    case = sample("kl_div", width=width, log_target=True)
    assert_right(case.with_input(1, np.log(case.inputs[1])), target)


@pytest.mark.parametrize("target", matrix(TARGETS))
def test_a_class_of_probability_zero_adds_nothing_to_kl_div(target):
    op = op_of("kl_div", target)
    inputs = np.log(np.float32([0.25, 0.5, 0.25])), np.float32([0, 1, 0])
    assert_close(op(*inputs), np.log(2), by_element)
    of_log_probs, of_target = op.vjp(inputs, (np.float32(1),))
    np.testing.assert_array_equal(of_log_probs, [0, -1, 0])
    assert np.isfinite(of_target).all()
