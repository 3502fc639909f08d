"""Each `derivatives/<op>.yaml` is a spec that builds, and gives the values that the op gives."""

from dataclasses import replace
from pathlib import Path

import pytest
from harness.checks import assert_right
from harness.ops import SPECS, op_of, spec_of
from registry_cases import sample
from registry_ops import BUILTINS, FLOAT_OPS, usual_dtype

import nuvecgen
from nuvecgen.codegen.compiler import generate
from nuvecgen.codegen.spec.library import read

PACKAGED = Path(nuvecgen.__file__).parent / "generated" / "derivatives"

PARAMS = {
    "cross_entropy": {"label_smoothing": 0.1, "softcap": 3, "z_loss": 0.01},
    "capped_cross_entropy.yaml": {"softcap": 3, "z_loss": 0.01},
}


@pytest.fixture
def file(name, tmp_path):
    if name in BUILTINS:
        return PACKAGED / f"{name}.yaml"
    (tmp_path / name).write_text(generate(spec_of(name))[f"derivatives/{name}"])
    return tmp_path / name


@pytest.mark.parametrize("name", [*BUILTINS, *SPECS])
def test_a_rebuilt_op_matches_pytorch(name, file):
    dtype = "float64" if "float64" in spec_of(name).dtypes["T"] else usual_dtype(name)
    assert op_of(file, "numpy").interface == op_of(name, "numpy").interface
    for params in ({}, *([PARAMS[name]] if name in PARAMS else [])):
        assert_right(replace(sample(name, dtype, width=11, **params), op=file), "numpy")


@pytest.mark.parametrize("name", [*BUILTINS, *SPECS])
def test_both_rules_are_written_out(name, file):
    spec, original = read(file), spec_of(name)
    has_derivative = name in (*FLOAT_OPS, *SPECS) and original.outputs[0].dtype != "bool"
    assert (bool(spec.vjp), bool(spec.jvp), bool(spec.kinks)) == (has_derivative,) * 3
    written = file.read_text().partition("\ncomplex:")[0].count("# Written in the spec")
    assert written == bool(original.vjp) + bool(original.jvp)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", [*BUILTINS, *SPECS])
def test_kernels_are_generated_from_it(name, file):
    assert generate(read(file)).keys() == generate(spec_of(name)).keys()
