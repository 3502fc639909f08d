"""16-bit products that fill several tiles, so that compiled code pipelines its tensor cores."""

import functools
import math
from pathlib import Path

import pytest
import torch
from torch.nn import functional

from nuvecgen.codegen import load
from nuvecgen.codegen.run.triton_cpu import device

pytestmark = pytest.mark.triton
slow = pytest.mark.exhaustive
DTYPES = ["bfloat16", pytest.param("float16", marks=slow)]


@functools.cache
def op_of(source):
    return getattr(load(source, "triton").module, Path(source).stem)


def draws(dtype, *shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(getattr(torch, dtype)) for shape in shapes]


def results(function, inputs, place):
    leaves = [x.to(place).detach().requires_grad_() for x in inputs]
    y = function(*leaves)
    (seed,) = draws("bfloat16", y.shape)
    return [x.cpu().double() for x in (y, *torch.autograd.grad(y, leaves, seed.to(y)))]


def assert_matches(op, reference, inputs):
    """The value and each gradient, within twice the error of PyTorch in the same dtype."""
    exact = results(reference, [x.double() for x in inputs], "cpu")
    found, stock = results(op, inputs, device()), results(reference, inputs, "cpu")
    for ours, theirs, expected in zip(found, stock, exact, strict=True):
        assert (ours - expected).norm() <= 2 * (theirs - expected).norm()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("rows", "depth", "cols"),
    [
        (144, 400, 272),
        *(
            pytest.param(*sizes, marks=slow)
            for sizes in [(131, 333, 77), (64, 4096, 32), (16, 272, 512), (256, 16, 16)]
        ),
        *(
            pytest.param(*sizes, marks=slow)
            for sizes in [(272, 257, 272), (272, 272, 257), (259, 263, 261), (1, 2304, 48)]
        ),
    ],
)
def test_matmul(rows, depth, cols, dtype):
    assert_matches(op_of("matmul"), torch.matmul, draws(dtype, (rows, depth), (depth, cols)))


@slow
@pytest.mark.parametrize("dtype", DTYPES)
def test_an_activation_after_a_product(dtype):
    x, weight, bias = draws(dtype, (272, 400), (336, 400), (336,))
    op = op_of(Path(__file__).resolve().parents[1] / "specs" / "linear_gelu.yaml")
    assert_matches(op, lambda *xs: functional.gelu(functional.linear(*xs)), (x, weight / 16, bias))


@slow
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("length", "width", "causal"),
    [(272, 64, True), (304, 128, True), (201, 40, False), (144, 256, False)],
)
def test_attention(length, width, causal, dtype):
    inputs = draws(dtype, (2, 4, length, width), *[(2, 2, length, width)] * 2)
    assert_matches(
        lambda *xs: op_of("scaled_dot_product_attention")(*xs, causal=causal),
        lambda *xs: functional.scaled_dot_product_attention(*xs, is_causal=causal, enable_gqa=True),
        inputs,
    )


@slow
def test_attention_with_huge_scores_picks_one_value():
    """A multiply-add fused into `score - shift` would leave the largest score above its shift."""
    q, k, v = draws("bfloat16", *[(1, 1, 64, 32)] * 3)
    q, k = q * 3e4, k * 3e4
    best = (q.double() @ k.double().mT).argmax(-1)[0, 0]
    out, *gradients = results(op_of("scaled_dot_product_attention"), (q, k, v), device())
    assert torch.equal(out, v[:, :, best].double())
    assert all(gradient.isfinite().all() for gradient in gradients)


def past(q, k):
    return torch.arange(q.shape[-2])[:, None] - torch.arange(k.shape[-2])


def fused(q, k, v, mask):
    return functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)


VARIANTS = {
    "window_attention": (
        {"window": 200},
        lambda q, k, v: fused(q, k, v, (past(q, k) >= 0) & (past(q, k) < 200)),
    ),
    "sigmoid_attention": ({}, lambda q, k, v: (q @ k.mT / 8 - math.log(400)).sigmoid().tril() @ v),
}


def variant(name):
    return op_of(Path(__file__).resolve().parents[2] / f"benchmarks/specs/products/{name}.yaml")


@slow
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", VARIANTS)
def test_variants_of_attention(name, dtype):
    params, reference = VARIANTS[name]
    inputs = draws(dtype, *[(1, 2, 400, 64)] * 3)
    assert_matches(functools.partial(variant(name), **params), reference, inputs)


@slow
def test_tokens_ahead_of_heads():
    def reference(*inputs):
        q, k, v = (x.transpose(1, 2) for x in inputs)
        return fused(q, k, v, past(q, k) >= 0).transpose(1, 2)

    inputs = draws("bfloat16", (1, 272, 3, 64), *[(1, 272, 1, 64)] * 2)
    assert_matches(variant("token_major_attention"), reference, inputs)


@slow
@pytest.mark.parametrize("name", ["bool_mask_attention", "float_mask_attention"])
def test_a_mask_that_is_a_tensor(name):
    *inputs, mask = draws("bfloat16", *[(1, 2, 272, 64)] * 3, (272, 272))
    mask = mask > 0 if "bool" in name else mask.float()
    assert_matches(
        lambda *xs: variant(name)(*xs, mask.to(device())),
        lambda *xs: fused(*xs, mask.to(xs[0].dtype) if "float" in name else mask),
        inputs,
    )


@slow
@pytest.mark.parametrize("dtype", DTYPES)
def test_decoding(dtype):
    inputs = draws(dtype, (1, 8, 1, 128), *[(1, 2, 1100, 128)] * 2)
    op = functools.partial(op_of("scaled_dot_product_attention"), causal=True)
    assert_matches(op, lambda *xs: fused(*xs, None), inputs)


@slow
def test_a_packed_gate():
    def reference(x, weight):
        gate, up = functional.linear(x, weight).chunk(2, -1)
        return functional.silu(gate) * up

    x, weight = draws("bfloat16", (144, 272), (2 * 160, 272))
    assert_matches(variant("packed_gate"), reference, (x, weight / 16))


PADDED = {
    "x: T[M, K]; w: T[N, K]; y = sum(where(index(K) < K - 5, x, 0) * w, K)": (
        lambda x, w: x[:, :-5] @ w[:, :-5].T
    ),
    "x: T[M, K]; w: T[N, K]; y = sum(x * exp(w), K)": lambda x, w: x @ w.exp().T,
    "x: T[M, K]; w: T[N, L]; y = sum(x * take(w, L=index(K), fill=0), K)": lambda x, w: x @ w.T,
}


@slow
@pytest.mark.parametrize("lines", PADDED)
def test_operands_of_odd_sizes_that_are_not_taken_as_they_are(lines, tmp_path):
    x, w, formula = lines.split("; ")
    path = tmp_path / "odd.yaml"
    path.write_text(f"op: odd\ninputs:\n  {x}\n  {w}\noutputs:\n  y: T[M, N]\nforward: {formula}\n")
    assert_matches(op_of(path), PADDED[lines], draws("bfloat16", (260, 257), (259, 257)))


@slow
def test_a_padded_operand_beside_one_with_no_rows_to_pad():
    def strided(function):
        return lambda a, b: function(a, b[:, ::2])

    inputs = draws("bfloat16", (260, 257), (257, 518))
    assert_matches(strided(op_of("matmul")), strided(torch.matmul), inputs)
