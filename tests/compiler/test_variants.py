"""Launches that share a kernel each do what they would have done alone, and files stay short."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from against_torch import assert_matches, floats

from nuvecgen.codegen.compiler import plans
from nuvecgen.codegen.spec.library import find

GENERATED = Path(__file__).resolve().parents[2] / "generated"
WIDTH = 65_536 + 3


def spec(name, inputs, output, forward):
    declared = "".join(f"  {line}\n" for line in inputs)
    return f"op: {name}\ninputs:\n{declared}outputs:\n  y: {output}\nforward: |\n  {forward}\n"


CASES = {
    "columns_first": (
        spec("scaled", ["x: T[N, M]", "g: T[N] = 1"], "T[N, M]", "y = g * x / max(abs(x), N)"),
        lambda x, g: g[:, None] * x / x.abs().amax(0),
        [(WIDTH, 2), (WIDTH,)],
    ),
    "two_sums": (
        spec(
            "ratio",
            ["x: T[M, N]", "w: T[M, N]"],
            "T[M, N]",
            "y = x * mean(w * x, N) / mean(w**2, N)",
        ),
        lambda x, w: x * (w * x).mean(1, keepdim=True) / (w**2).mean(1, keepdim=True),
        [(2, WIDTH), (2, WIDTH)],
    ),
    "masked_softmax": (
        spec(
            "banded",
            ["x: T[M, N]"],
            "T[M, N]",
            "s = where(index(N) % 3 > 0, x, -inf)\n  peak = max(s, N)\n"
            "  y = x - peak - log(sum(exp(s - peak), N))",
        ),
        lambda x: x - x.masked_fill(torch.arange(WIDTH) % 3 == 0, -np.inf).logsumexp(1, True),
        [(2, WIDTH)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_whole_rows_and_their_pieces_share_a_kernel(name, write):
    _, (overload,) = plans(find(write(CASES[name][0])))
    roles = [[stage.role for stage in stages][-2:] for stages in overload.forward.kernels]
    assert roles[-1] == ["pieces", "join"]


@pytest.mark.parametrize("name", CASES)
def test_a_shared_kernel_is_right_in_pieces(name, make):
    text, reference, shapes = CASES[name]
    assert_matches(make(text), reference, tuple(floats(*shape) for shape in shapes))


@pytest.mark.parametrize(
    ("file", "ceiling"),
    [
        ("triton_ops/swiglu.py", 290),
        ("triton_ops/rms_norm.py", 780),
        ("metal_ops/rms_norm.metal", 1100),
        ("triton_ops/scaled_dot_product_attention.py", 4200),
    ],
)
def test_a_file_stays_short(file, ceiling):
    assert len((GENERATED / file).read_text().splitlines()) <= ceiling


@pytest.mark.parametrize("pattern", ["quantized_matmul", "scaled_dot_product_attention", "[a-z]*"])
def test_few_locals_are_numbered(pattern):
    files = GENERATED.glob(f"triton_ops/{pattern}.py")
    functions = (own for file in files for own in ast.parse(file.read_text()).body)
    names = [
        name
        for function in functions
        for name in {
            node.id
            for node in ast.walk(function)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
    ]
    assert sum(bool(re.search(r"_\d", name)) for name in names) < len(names) / 10
