"""Any formula builds and is right: random specs against PyTorch, in value, VJP and JVP."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from fuzz_calls import Call
from fuzz_cases import Case, reductions
from fuzz_check import check, compare, loaded
from fuzz_crashing import serve_and_crash
from fuzz_run import main, parse, results
from fuzz_specs import RandomSpec, random_spec

FOLDER = Path(__file__).parent
CASES = sorted((FOLDER / "cases").glob("*.yaml"))
TARGETS = ["numpy", pytest.param("triton", marks=pytest.mark.triton), "metal", "derivatives"]
TARGETS += ["explain"]
SIZES = {"...": 1, "A": 3, "M": 1, "N": 9}


def seeds(quick, end):
    slow = (pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(quick, end))
    return [*range(quick), *slow]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seed", seeds(6, 300))
def test_a_random_spec(seed, target):
    spec = random_spec(seed)
    check(spec.text, spec.sizes, seed, target)


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_reduced_case_on_the_target_where_it_failed(path):
    check(*Case.read(path))


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_reduced_case_on_every_target(path, target):
    check(*Case.read(path)[:3], target)


@pytest.mark.parametrize(
    ("feature", "sign"),
    [
        ("masks", "_dropped_p = "),
        ("rules", "p: |"),
        ("ties", "max("),
        ("lengths", "lengths: I["),
        ("state", "previous("),
        ("axis", "axis[N]"),
        ("axes", "axes[N]"),
        ("placed", "N @ place"),
        ("views", "views: ["),
        ("lists", "list[T["),
        ("overwrites", "overwrites: {"),
    ],
)
def test_a_spec_with_each_feature(feature, sign):
    drawn = ((seed, RandomSpec(seed, [feature])) for seed in range(20))
    seed, spec = next((seed, spec) for seed, spec in drawn if sign in spec.text)
    check(spec.text, spec.sizes, seed, "numpy")


def spec_of(*lines, rule=""):
    inputs = "inputs:\n  p: T[A, N]\n  r: T[N]\n  keep: bool[N]\n"
    forward = "".join(f"  {line}\n" for line in lines)
    rule = rule and f"surrogate: true\nvjp: {rule}\n"
    return f"op: sample\n{inputs}outputs:\n  y: T[A]\n{rule}forward: |\n{forward}"


PRODUCT = spec_of("y = sum(p * r, N)")
MASKED = spec_of("_dropped_p = ~keep", "y = sum(where(keep, p * r, 0), N)")
TIED = spec_of("y = max(r, N)")


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        (PRODUCT, spec_of("y = 1.001 * sum(p * r, N)"), "y is off by"),
        (PRODUCT, spec_of("y = sum(p * stop_gradient(r), N)"), "grad_r is off by"),
        (MASKED, spec_of("y = sum(p * where(keep, r, 0), N)"), "y is not finite"),
        (TIED, spec_of("y = max(r, N)", rule="grad_r = (r == y) * grad_y; grad_p = 0"), "grad_r"),
    ],
    ids=["value", "gradient", "leak", "tie"],
)
def test_a_wrong_op_is_noticed(right, wrong, complaint):
    call = Call(right, SIZES, 2)
    call.dtype = "float32"
    compare(call, loaded(right, "numpy"), "numpy")
    with pytest.raises(AssertionError, match=complaint):
        compare(call, loaded(wrong, "numpy"), "numpy")


def test_a_failure_is_reduced_to_the_step_that_causes_it():
    case = Case(spec_of("t0 = sin(p) * r", "t1 = cos(p)", "y = sum(erf(t0) + t1, N)"), SIZES, 1, "")
    *_, smallest = reductions(case, lambda own: "erf" in own.text)
    assert smallest.text.endswith("forward: |\n  t0 = p\n  y = erf(t0)\n")


def test_a_run_writes_a_line_for_each_seed(tmp_path):
    assert main(parse(["0", "2", str(tmp_path), "--targets", "numpy"])) == 0
    lines = map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines())
    assert [(line["seed"], line["outcome"]) for line in lines] == [(0, "agrees"), (1, "agrees")]


def test_a_seed_that_ends_its_process_loses_no_other(tmp_path):
    found = results(parse(["0", "4", str(tmp_path), "--jobs", "2"]), serve_and_crash)
    outcomes = {result["seed"]: result["outcome"] for result in found}
    assert outcomes == {0: "agrees", 1: "crashed", 2: "failed", 3: "agrees"}


@pytest.mark.triton
@pytest.mark.parametrize("seed", seeds(1, 60))
def test_a_random_spec_compiles_for_a_gpu(seed):
    command = [sys.executable, FOLDER / "fuzz_compile.py", "sm_90", str(seed), str(seed + 1)]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr[-4000:]
    assert "compiles" in result.stdout
