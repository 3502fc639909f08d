"""The runner behind Triton's launcher: as `run.py`, and under a sample of the op tests."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ptx_processes import oldest_triton

HERE = Path(__file__).resolve().parent

# Between them: matrix instructions and asynchronous copies, shuffles and atomics.
MATMUL = "tests/ptx/test_ptx_products.py::test_matmul[144-400-272-bfloat16]"
VALUES = "tests/arrays/test_arrays_catalogue.py::test_value_and_derivatives[{}-1-triton]"
NESTED_STRIDES = "tests/arrays/test_arrays_lists.py::test_two_lists_two_outputs_and_a_shared_input"
SORT = "tests/compiler/test_selection.py::test_a_sort_of_column_major_rows[triton]"
SAMPLES = {
    ("sm_90", "oldest"): [MATMUL, VALUES.format("cumsum"), NESTED_STRIDES, SORT],
    ("sm_80", "installed"): [MATMUL, VALUES.format("scatter_add_along_axis")],
}


def python(*arguments, path=()):
    search = os.pathsep.join(filter(None, [*path, os.environ.get("PYTHONPATH")]))
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=HERE.parents[1],
        env=os.environ | {"PYTHONPATH": search},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_faults_in_compiled_kernels_reach_the_caller():
    outside, misaligned, unknown, grid = python(
        HERE / "run.py", HERE / "faulty_launches.py"
    ).splitlines()
    assert re.match(r"OutOfBoundsError .* target, .* from faulty_launches.py:10", outside)
    assert misaligned.startswith("MisalignedError a 16-byte access to target")
    assert re.match(r"NotImplementedError .*`nanosleep.u32`", unknown)
    assert "invalid argument" in grid


@pytest.mark.parametrize(("gpu", "triton"), SAMPLES)
def test_a_sample_of_the_op_tests_passes(gpu, triton):
    tests, path = SAMPLES[gpu, triton], oldest_triton() if triton == "oldest" else ()
    output = python("-m", "pytest", "-q", "--ptx", gpu, *tests, path=path)
    assert f"{len(tests)} passed" in output
    assert re.search(rf"The PTX runner ran [1-9]\d* launches of {gpu} code", output)
