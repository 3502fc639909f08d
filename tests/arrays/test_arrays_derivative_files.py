"""The derivative file of each of these ops is a spec, whose own rules agree with JAX."""

from dataclasses import replace
from pathlib import Path

import pytest
from arrays_cases import CASES
from harness.checks import assert_right
from harness.ops import op_of
from harness.parameters import matrix

import nuvecgen
from nuvecgen.codegen.compiler import generate
from nuvecgen.codegen.spec.library import builtin, read

PACKAGED = Path(nuvecgen.__file__).parent / "generated" / "derivatives"
NAMES = list(dict.fromkeys(case.op for case in CASES))
QUICK = ("cumprod", "gather", "put_along_axis", "sort")


@pytest.mark.parametrize("name", matrix(NAMES, quick=lambda name: name in QUICK))
def test_a_rebuilt_op_matches_jax(name):
    file = PACKAGED / f"{name}.yaml"
    assert op_of(file, "numpy").interface == op_of(name, "numpy").interface
    for case in [case for case in CASES if case.op == name][: 1 if name in QUICK else None]:
        assert_right(replace(case, op=file), "numpy")


def test_examples_are_kept():
    def calls(spec):
        return [(example.shapes, example.params) for example in spec.examples]

    rebuilt = {name: calls(read(PACKAGED / f"{name}.yaml")) for name in NAMES}
    assert rebuilt == {name: calls(builtin(name)) for name in NAMES}
    assert rebuilt["gather"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", NAMES)
def test_kernels_are_generated_from_it(name):
    assert generate(read(PACKAGED / f"{name}.yaml")).keys() == generate(builtin(name)).keys()
