"""The author's names and prose stay text, and what is generated from them stays clean."""

import ast
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from against_torch import assert_matches, floats
from fuzz_specs import RandomSpec

import nuvecgen
from nuvecgen.codegen.compiler import generate
from nuvecgen.codegen.spec.library import read

ROOT = Path(nuvecgen.__file__).parent

AWKWARD_NAMES = [
    ("kernel", "device", "constant", "thread", "half", "new"),
    ("tl", "torch", "call", "mask", "row", "col"),
    ("x", "x_ptr", "x_strides", "NAN", "M_PI", "float4"),
    ("len", "range", "inputs", "sigmoid", "maximum", "team"),
    ("θ", "theta", "ε", "l", "rows", "strips"),
    ("self", "save", "cotangents", "T", "ITEMS", "COMPUTE"),
]


def named(op, names):
    x, w, p, a, b, y = names
    return f"""
        op: {op}
        inputs:
          {x}: T[..., I]
          {w}: T[I] = 1
        params:
          {p}: float = 0.5
        outputs:
          {y}: T[..., I]
        forward: |
          {a} = sigmoid({x}) * {p}
          {b} = max({a}, I) + abs({a})
          {y} = {b} * {w} if {p} > 0 else {x}
    """


def reference(x, w):
    a = x.sigmoid() * 0.5
    return (a.amax(-1, keepdim=True) + a) * w


@pytest.mark.parametrize("names", AWKWARD_NAMES, ids=" ".join)
def test_any_name_for_a_value(make, names):
    assert_matches(make(named("names", names)), reference, (floats(2, 5), floats(5)))


@pytest.mark.parametrize("op", ["torch", "tl", "math", "len", "zip", "apply", "metal", "forward"])
def test_any_name_for_an_op(make, op):
    assert_matches(make(named(op, "xwpaby")), reference, (floats(2, 5), floats(5)))


DOC = 'coding: latin-1 """ \\xi \\nabla */ {{ 7 * 7 }} {% raw %} ends in ??/\n  a quote " \\'


def test_prose_stays_text(make, write):
    text = f"op: prose\ndoc: |\n  {DOC}\ninputs:\n  x: T[...]\noutputs:\n  y: T[...]\n"
    text += 'forward: |\n  y = x + 1  # """ \\\n'
    assert make(text)(np.float32([1])).tolist() == [2]
    module = generate(read(write(text)))["triton_ops/prose.py"]
    assert ast.get_docstring(ast.parse(module)).startswith(DOC.replace("\n  ", "\n"))


def test_a_flag_and_a_size_of_one_name_stay_apart_across_kernels(make):
    text = """
op: clash
inputs:
  x: T[M, K]
  z: T[M, N]
  u: T[M, J]
params:
  n: bool = true
outputs:
  y: T[M]
forward: |
  y = sum(exp(x) if n else x, K) + sum(exp(z), N) / N + sum(exp(u) if n else u, J)
"""

    def expected(x, z, u):
        return x.exp().sum(1) + z.exp().mean(1) + u.exp().sum(1)

    assert_matches(make(text), expected, (floats(2, 5), floats(2, 7), floats(2, 4)))


def test_a_long_formula_builds(make):
    terms = " + ".join(f"x * {number}" for number in range(2, 602))
    op = make(f"op: long\ninputs:\n  x: T[...]\noutputs:\n  y: T[...]\nforward: y = {terms}\n")
    assert_matches(op, lambda x: x * sum(range(2, 602)), (floats(3),))


def test_generated_python_passes_ruff(write, tmp_path):
    texts = [RandomSpec(seed).text for seed in (0, 1, 2, 7, 53)]
    texts += [named("names", names) for names in AWKWARD_NAMES]
    texts += [named(op, "xwpaby") for op in ("torch", "len", "Any")]
    for number, text in enumerate(texts):
        module, _ = generate(read(write(text)), targets=["triton"]).values()
        (tmp_path / f"op_{number}.py").write_text(module, encoding="utf-8")
    ruff = [
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--no-cache",
        "--config",
        ROOT / "pyproject.toml",
    ]
    result = subprocess.run([*ruff, tmp_path], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout


def test_no_loop_assigns_a_placeholder(write):
    """Compiled, Triton refuses a variable that changes its type in a loop, and `_` would."""
    spec = read(write(RandomSpec(13).text))
    module, _ = generate(spec, targets=["triton"], order=2, runtime="shared").values()
    kernels = [own for own in ast.parse(module).body if getattr(own, "decorator_list", ())]
    loops = [n for own in kernels for n in ast.walk(own) if isinstance(n, ast.For | ast.While)]
    names = {node.id for loop in loops for node in ast.walk(loop) if isinstance(node, ast.Name)}
    assert "depth = _both_ways(first_depth, DEPTH)[0]" in module
    assert "_" not in names
