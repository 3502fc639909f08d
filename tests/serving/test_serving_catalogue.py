"""Every serving op against PyTorch in 64 bits, on each target: value, VJP and JVP."""

from dataclasses import replace
from pathlib import Path

import pytest
from harness.arrays import BFLOAT16, draw
from harness.case import Case
from harness.checks import assert_right
from harness.ops import KERNEL_TARGETS, in_families
from harness.parameters import matrix, on_all_targets
from harness.torch_oracle import Torch, assert_errs_as_pytorch
from serving_cases import CASES, attended, paged_cache

PACKAGED = Path(__file__).resolve().parents[2] / "generated" / "derivatives"


def quick_on_triton(parameter):
    """Metal's derivatives take seconds each to compile."""
    marks = [pytest.mark.exhaustive] * (parameter.values[1] == "metal")
    return pytest.param(*parameter.values, marks=[*parameter.marks, *marks], id=parameter.id)


@pytest.mark.parametrize(("case", "target"), [*map(quick_on_triton, on_all_targets(CASES))])
def test_value_and_derivatives(case, target):
    assert_right(case, target)


@pytest.mark.parametrize("target", matrix(KERNEL_TARGETS, quick=lambda target: False))
def test_paged_attention_errs_as_pytorch_does_in_bfloat16(target):
    inputs = draw((2, 4, 3, 24), BFLOAT16), *paged_cache([9, 30], 3, 16, 2, dtype=BFLOAT16)
    case = Case("paged_attention", inputs, Torch(attended))
    assert_errs_as_pytorch(case.seeded(case.outputs(target)), target)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", in_families("serving"))
def test_the_derivative_file_is_the_same_op(name):
    for case in [case for case in CASES if case.op == name][:2]:
        assert_right(replace(case, op=PACKAGED / f"{name}.yaml"), "numpy")


def test_every_op_has_a_case():
    assert {case.op for case in CASES} == {*in_families("serving")}
