"""Every reduction, scan, shape op and indexing op against JAX, on each target."""

import pytest
from arrays_cases import CASES
from harness.checks import assert_right
from harness.ops import in_families
from harness.parameters import on_all_targets


@pytest.mark.parametrize(("case", "target"), on_all_targets(CASES))
def test_value_and_derivatives(case, target):
    assert_right(case, target)


def test_every_op_has_a_case():
    assert {case.op for case in CASES} == {*in_families("reduction", "scan", "shape", "indexing")}
