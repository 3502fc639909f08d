"""A whole hand-written forward kernel: it is what runs, it is held to `forward`, and it is code."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from against_torch import assert_close, assert_matches, floats
from click.testing import CliRunner
from own_kernels import FLIPPED, NORMED, PEAK, SCATTER_PROD, normed, scatter_prod

from nuvecgen.cli import main
from nuvecgen.codegen import load
from nuvecgen.codegen.compiler import generate
from nuvecgen.codegen.errors import UserError
from nuvecgen.codegen.project.checking import check_spec
from nuvecgen.codegen.project.kernel_check import check_kernels
from nuvecgen.codegen.run.triton_cpu import record_launches
from nuvecgen.codegen.spec.library import Library, find
from nuvecgen.codegen.verify.callees import read_function
from nuvecgen.codegen.verify.subject import read_subjects

TARGETS = [pytest.param("triton", marks=pytest.mark.triton), "metal"]
CODEGEN = Path(__file__).resolve().parents[2] / "codegen"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text):
        path = tmp_path / f"{text.split()[1]}.yaml"
        path.write_text(text)
        return path

    return write


def run(*words):
    return CliRunner().invoke(main, [*map(str, words)])


def compiling(*words):
    """Triton compiles only in a process that never had its interpreter on."""
    environment = {name: own for name, own in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-c", "from nuvecgen.cli import main; main()", *map(str, words)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def launched(op, *inputs, **params):
    with record_launches() as launches:
        op(*inputs, **params)
    return [own.name for own in launches] or [own.entry for own in op.launches]


@pytest.mark.parametrize("target", TARGETS)
def test_a_loop_of_compare_and_swap(write, target):
    op = load(write(SCATTER_PROD), target, allow_native=True)
    x, ids = 1 + floats(300) / 4, np.random.default_rng(0).integers(-1, 9, 300)
    x[7] = 0
    assert_matches(op, lambda x, ids: scatter_prod(x, ids, 8), [x, ids], bins=8)
    assert ["_own" in name for name in launched(op, x, ids, bins=8)] == [False, True]
    assert op(x[:0], ids[:0], bins=2).tolist() == [1, 1]


@pytest.mark.parametrize("target", TARGETS)
def test_statistics_are_made_only_for_a_gradient(write, target):
    op = load(write(NORMED), target, allow_native=True)
    assert ["_own" in name for name in launched(op, floats(3, 70))] == [True]
    assert_matches(op, normed, [floats(3, 70)])
    # The kernel gets both at their full shape, and row-major.
    assert_matches(op, normed, [floats(70, 2, 3).T, floats(2, 70)])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("view", [np.s_[:, :5], np.s_[:]], ids=["strided", "whole"])
def test_overwriting_with_scratch_and_strides(write, target, view):
    op, whole = load(write(FLIPPED), target, allow_native=True), floats(6, 9)
    state, before = whole[view], whole.copy()
    step = floats(state.shape[1], 6, seed=1).T
    before[view] = state[:, ::-1] + step
    moved, count = op(state, step)
    assert (moved.tolist(), whole.tolist()) == (before[view].tolist(), before.tolist())
    assert count == (step > 0).sum()
    assert_close(op.vjp((state, step), (step, None))[0], torch.tensor(step).flip(1))


@pytest.mark.parametrize("target", TARGETS)
def test_a_target_with_no_kernel_gets_a_generated_one(write, target):
    op, x = load(write(PEAK), target, allow_native=True), floats(4, 9)
    assert any("_own" in name for name in launched(op, x)) == (target == "metal")
    leaf = torch.tensor(x, requires_grad=True)
    leaf.amax(1).square().sum().backward()
    assert_close(op.vjp((x,), (None, np.ones(4, np.float32)))[0], leaf.grad)
    if target == "metal":
        assert "at" in op.interface["overloads"][0]["saved"]


@pytest.mark.parametrize(
    ("target", "right", "wrong"),
    [
        pytest.param("triton", "&= found != seen", "&= seen == 0", marks=pytest.mark.triton),
        ("metal", "ids[at] >= B", "ids[at] >= B - 1"),
        pytest.param("metal", "grid: N", "grid: minimum(N, 256)", marks=pytest.mark.exhaustive),
    ],
)
def test_a_wrong_kernel_gets_a_counterexample(write, target, right, wrong):
    spec = find(write(SCATTER_PROD.replace(right, wrong)))
    finding = check_spec(spec, Library(allow_native=True), targets=[target]).findings[-1]
    assert (finding.name, finding.status) == (target, "failed")
    assert "where the reference has" in finding.detail
    assert f"The inputs: x {'starts' if 'grid' in right else '='} [" in finding.detail


RECTIFIED = """
op: rectified
dtypes: {T: [float32, float64]}
inputs:
  x: T[N]
outputs:
  y: T[N]
forward: y = maximum(x, 0)
native:
  triton:
    grid: cdiv(N, 64)
    source: |
      @triton.jit
      def rectified(x, x_strides, y, N):
          at = tl.program_id(0) * 64 + tl.arange(0, 64)
          own = tl.maximum(tl.load(x + at * x_strides[0], at < N), 0)
          tl.store(y + at, own, at < N)
"""


@pytest.mark.triton
@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("own", "own", "match the reference"),
        ("at * x_strides[0]", "at", "x with strides [2] = ["),
        ("load(x +", "load(x.to(tl.pointer_type(tl.float32)) +", "for float64["),
        ("tl.store(", "tl.store(x + at * x_strides[0], own, at < N); tl.store(", "writes to `x`"),
    ],
)
def test_check_tries_strides_and_dtypes_and_watches_the_inputs(write, right, wrong, words):
    spec, library = find(write(RECTIFIED.replace(right, wrong))), Library(allow_native=True)
    subjects = [*read_subjects(spec, read_function(spec, library))]
    *_, finding = check_kernels(subjects, library, ["triton"])
    assert finding.status == ("passed" if right == wrong else "failed")
    assert words in finding.detail


@pytest.mark.exhaustive
@pytest.mark.parametrize("spec", [SCATTER_PROD, NORMED, FLIPPED, PEAK], ids=lambda s: s.split()[1])
def test_every_command_takes_it(write, spec):
    path, targets = write(spec), ("--target", "metal", "--target", "ttir")
    for words in ["check"], ["explain"], ["bench"], ["report", "-o", "site"], ["build", *targets]:
        compiling(*words, path, "--allow-native", *["--order", "2"] * ("build" in words))


def test_it_reaches_ttir(write):
    words = "--target", "ttir", "--size", "N=1000", "--param", "bins=8", "--allow-native"
    compiling("build", write(SCATTER_PROD), *words)
    (manifest,) = Path("generated").glob("ttir*/scatter_prod.json")
    launch = json.loads(manifest.read_text())["variants"][0]["launches"][-1]
    text = (manifest.parent / launch["file"]).read_text()
    assert ("scf.while" in text, "tt.atomic_cas" in text) == (True, True)


def test_its_files_fit_the_schemas(write):
    import jsonschema

    specs, manifests = (
        json.loads((CODEGEN / name).read_text())
        for name in ("spec/spec.schema.json", "host/manifest.schema.json")
    )
    for text in SCATTER_PROD, NORMED, FLIPPED:
        jsonschema.validate(yaml.safe_load(text), specs)
    files = generate(find(write(FLIPPED)), Library(allow_native=True), ["metal"])
    jsonschema.validate(json.loads(files["metal_ops/flipped.json"]), manifests)


@pytest.mark.parametrize(
    "command", ["build", "check", "explain", "report -o s", "bench", "vendor -o k"]
)
def test_it_is_refused_without_the_flag(write, tmp_path, command):
    result = run(*command.split(), write(PEAK))
    assert result.exit_code == 2
    assert "pass --allow-native" in result.stderr
    assert "best" not in result.output
    assert not any("N + best" in f.read_text() for f in tmp_path.glob("*/**/*") if f.is_file())


def test_callers_and_derivative_files_hold_none_of_it(write, tmp_path):
    peak = write(PEAK)
    caller = write(PEAK.partition("forward")[0].replace("peak", "top") + "forward: at, y = peak(x)")
    for command in "build", "report":
        assert run(command, caller, "-o", command).exit_code == 0
    assert not any("N + best" in f.read_text() for f in tmp_path.glob("*/**/*") if f.is_file())
    assert run("build", peak, "--allow-native").exit_code == 0
    assert "best" not in Path("generated/derivatives/peak.yaml").read_text()
    assert load("generated/derivatives/peak.yaml", "numpy")(np.float32([[1, 3]]))[1] == 9


def test_it_is_vendored_and_then_changes_only_with_its_spec(write):
    path, words = write(PEAK), ("-o", "kernels", "--allow-native")
    assert run("vendor", path, "relu", *words).exit_code == 0
    vendored = Path("kernels/metal_ops/peak.metal")
    write(PEAK.replace("best", "top"))
    assert run("vendor", "-o", "kernels", "--check").exit_code == 0
    assert "name its spec: ../peak.yaml" in run("vendor", "-o", "kernels", "--update").stderr
    assert run("vendor", path, *words, "--check").exit_code == 1
    assert "long best" in vendored.read_text()
    assert run("vendor", path, *words, "--update").exit_code == 0
    assert "long top" in vendored.read_text()
    assert run("vendor", "peak", "-o", "kernels", "--remove").exit_code == 0
    assert not vendored.exists()


MISTAKES = [
    ("    num_warps: 2", "    num_wraps: 2", "Did you mean `num_warps`?"),
    ("    num_warps: 2", "    num_warps: 3", "Expected a power of two"),
    ("    num_warps: 2", "    threadgroup: 2", "It is the other target's"),
    ("    constants: {THREADS: 64}", "    header: x", "under the spec's `helpers`"),
    ("    grid: size(...)\n", "", "This kernel needs `grid`"),
    ("grid: size(...)", "grid: [cdiv(N, 2)]", "Put it in `( )`"),
    ("grid: size(...)", "grid: N / 2", "Expected int here, not float"),
    ("grid: size(...)", "grid: cdiv(N)", "Write it as `cdiv(N, BLOCK)`"),
    ("grid: size(...)", "grid: cdiv(N, BLOK)", "Did you mean `BLOCK`?"),
    ("grid: size(...)", "grid: (1, 2, 3, 4)", "one to three sizes, not 4"),
    ("[THREADS, 1]", "N", "A threadgroup's size is fixed"),
    ("[THREADS, 1]", "[THREADS, 32]", "at most 1024 threads"),
    ("{THREADS: 64}", "{N: 64}", "`N` already names something else"),
    ("    num_warps: 2", "    init_value: {z: 0}", "neither an output nor scratch"),
    ("    num_warps: 2", "    init_value: weight", "must be declared alike"),
    ("    num_warps: 2", "    scratch:\n      t: int32[H]", "`H` is not a dimension"),
    ("eps, N, BLOCK", "eps, n_cols, BLOCK", "`n_cols` is no tensor, dimension, param"),
    ("eps, N, BLOCK", "x_strides, eps, N, BLOCK", "no one stride describes"),
    ("kernel(y_ptr, x", "kernel(x", "never names the output `y`"),
    ("square(row)", "sqare(row)", "Unknown name `sqare`. Did you mean `square`?"),
    ("      import triton\n", "      import os\n", "`source` holds `@triton.jit` functions"),
    ("jit\n      def kernel", "autotune([], [])\n      def kernel", "no other decorator"),
    ("if has_weight:", "if has_weight", "This is not valid Python"),
    ("sums[GROUPS]", "sums[N]", "must be arithmetic on numbers"),
    ("sums[GROUPS]", "sums[GROUPS][8192]", "Metal has 32768"),
    ("constexpr int GROUPS", "kernel void f() {} int GROUPS", "Give only the kernel's body"),
    ("forward: y", "doc: y", "needs `forward`, which says what it means"),
    ("  eps: float = 1e-3", "  eps: float = 1\n  axis: axis[N] = -1", "takes no axis"),
]


@pytest.mark.parametrize(("right", "wrong", "message"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_a_mistake_is_named(write, right, wrong, message):
    assert right in NORMED
    target = "metal" if "sums" in right else "triton"
    with pytest.raises(UserError) as caught:
        load(write(NORMED.replace(right, wrong, 1)), target, allow_native=True)
    assert message in str(caught.value)
