"""Every product and fused op against JAX in 64 bits, on each target: value, VJP and JVP."""

from dataclasses import replace
from pathlib import Path

import pytest
from harness.checks import assert_right
from harness.ops import in_families, op_of
from harness.parameters import matrix, on_all_targets
from products_cases import CASES

from nuvecgen.codegen.compiler import generate
from nuvecgen.codegen.spec.library import find

PACKAGED = Path(__file__).resolve().parents[2] / "generated" / "derivatives"
NAMES = in_families("product", "quantization", "attention", "fused")


@pytest.mark.parametrize(("case", "target"), on_all_targets(CASES))
def test_value_and_derivatives(case, target):
    assert_right(case, target)


@pytest.mark.parametrize("name", matrix(NAMES, quick=lambda name: name == "quantize"))
def test_the_derivative_file_is_the_same_op(name):
    file = PACKAGED / f"{name}.yaml"
    assert op_of(file, "numpy").interface == op_of(name, "numpy").interface
    for case in [case for case in CASES if case.op == name][:2]:
        assert_right(replace(case, op=file), "numpy")
    assert generate(find(file)).keys() == generate(find(name)).keys()


def test_every_op_has_a_case():
    # These two give integers, and have tests of their own.
    assert {case.op for case in CASES} | {"quantize", "moe_route"} == {*NAMES}
