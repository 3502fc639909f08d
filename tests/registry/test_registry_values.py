"""Every op against float64 PyTorch, in value, VJP and JVP."""

import numpy as np
import pytest
from harness.arrays import FLOATS
from harness.checks import assert_identical, assert_matches, assert_right
from harness.ops import KERNEL_TARGETS, SPECS
from harness.parameters import matrix
from harness.torch_oracle import assert_errs_as_pytorch
from registry_cases import rows, sample
from registry_ops import (
    BUILTINS,
    COMPOSITES,
    DIFFERENTIABLE,
    FLOAT_OPS,
    POINTWISE,
    ROW_OPS,
    is_representative,
)
from registry_oracles import ORACLES


def test_every_op_has_an_oracle():
    assert sorted(ORACLES) == sorted((*BUILTINS, *SPECS))


@pytest.mark.parametrize(
    "name",
    matrix(
        (*DIFFERENTIABLE, *COMPOSITES),
        quick=lambda name: name in ("softmax", "layer_norm", "swiglu"),
    ),
)
def test_the_tolerance_rejects_float32_results_that_are_slightly_off(name):
    case = sample(name)
    for key, exact in case.expected().items():
        if exact is not None:
            assert_matches({key: exact.astype("float32")}, case)
            with pytest.raises(AssertionError, match="times the tolerance"):
                assert_matches({key: (1.001 * exact).astype("float32")}, case)


def _is_quick(name, target, dtype):
    """The emulator compiles each entry point apart, and these are most of them."""
    return (
        target != "metal" or dtype == "float32" or (is_representative(name) and dtype == "bfloat16")
    )


@pytest.mark.parametrize(
    ("name", "target", "dtype"), matrix(FLOAT_OPS, KERNEL_TARGETS, FLOATS, quick=_is_quick)
)
def test_kernels_match_pytorch(name, target, dtype):
    assert_right(sample(name, dtype, batch=(3, 5)), target)


@pytest.mark.parametrize(("name", "dtype"), matrix(FLOAT_OPS, FLOATS[:2]))
def test_16_bit_metal_values_match_pytorch(name, dtype):
    case = sample(name, dtype)
    assert_matches(case.named(case.outputs("metal")), case)


@pytest.mark.parametrize(
    ("name", "dtype"),
    matrix(
        (*FLOAT_OPS, *COMPOSITES),
        FLOATS,
        quick=lambda name, dtype: name in SPECS or dtype in FLOATS[2:],
    ),
)
def test_the_reference_evaluator_matches_pytorch(name, dtype):
    assert_right(sample(name, dtype), "numpy")


@pytest.mark.parametrize(
    ("name", "target", "dtype"),
    matrix(COMPOSITES, KERNEL_TARGETS, FLOATS, quick=lambda _, __, dtype: dtype == "float32"),
)
def test_matrix_products_and_scans_match_pytorch(name, target, dtype):
    case = sample(name, dtype, batch=(2,), width=11)
    if (name, target) == ("capped_attention.yaml", "triton") and np.dtype(dtype).itemsize == 2:
        # Tensor cores take the weights and their gradients in 16 bits, as they do for PyTorch.
        assert_errs_as_pytorch(case, target)
    else:
        assert_right(case, target)


@pytest.mark.parametrize(
    ("name", "target", "shape"),
    matrix(
        POINTWISE,
        KERNEL_TARGETS,
        [(2047,), (2049,), (3, 1, 2731)],
        quick=is_representative,
    ),
)
def test_pointwise_ops_end_anywhere_in_a_tile(name, target, shape):
    assert_right(sample(name, batch=shape[:-1], width=shape[-1]), target)


@pytest.mark.parametrize(("name", "target"), matrix(POINTWISE, KERNEL_TARGETS))
def test_pointwise_ops_take_tensors_with_no_axes(name, target):
    case = sample(name, batch=())
    whole, alone = case.run(target), case.map(lambda array: array[0, ...]).run(target)
    assert_matches(whole, case)
    assert_identical(alone, {key: v if v is None else v[0, ...] for key, v in whole.items()})


@pytest.mark.parametrize(
    ("name", "target", "shape", "dtype"),
    matrix(
        ROW_OPS,
        KERNEL_TARGETS,
        [(129,), (67, 5), (19, 127), (9, 769), (2, 4096), (2, 4097), (3, 8191), (2, 8192)],
        FLOATS,
        quick=lambda name, _, __, dtype: (
            dtype == "float32" and name in ("cross_entropy", "layer_norm")
        ),
    ),
)
def test_row_ops_at_widths_around_each_variant(name, target, shape, dtype):
    assert_right(rows(name, target, dtype, shape[:-1], shape[-1]), target)
