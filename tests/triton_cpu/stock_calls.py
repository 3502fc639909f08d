"""Packaged ops against PyTorch, in a process where nothing has mended Triton's interpreter."""

import importlib
import sys

import torch
import torch.nn.functional as F
from triton.runtime.interpreter import InterpreterBuilder, interpreter_builder


def op(name):
    return getattr(importlib.import_module(f"nuvecgen.generated.triton_ops.{name}"), name)


def rounding():
    a, b = torch.randn(2, 1000).bfloat16()
    assert torch.equal(op("multiply")(a, b), a * b)
    values = torch.cat([torch.randn(500) * 10.0 ** torch.randint(-5, 3, (500,)), torch.zeros(1)])
    for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2):
        narrow = op("convert")(values, dtype)
        assert torch.equal(narrow.float(), values.to(dtype).float())
        assert torch.equal(op("convert")(narrow, torch.float64), narrow.double())
    whole = torch.arange(-600, 600)
    assert torch.equal(op("convert")(whole, torch.bfloat16), whole.bfloat16())


def library_calls():
    a, b = torch.rand(2, 50, dtype=torch.float64)
    for name in ("tanh", "erfc", "erfinv", "expm1", "log1p"):
        torch.testing.assert_close(op(name)(a), getattr(torch, name)(a), rtol=1e-14, atol=0)
    for name, oracle in (("pow", torch.pow), ("atan2", torch.atan2), ("rem", torch.fmod)):
        torch.testing.assert_close(op(name)(a, b), oracle(a, b), rtol=1e-14, atol=0)


def attention():
    for dtype, tolerance in ((torch.float32, 1e-5), (torch.bfloat16, 3e-2)):
        ours = [torch.randn(1, 2, 20, 16).to(dtype).requires_grad_() for _ in "qkv"]
        theirs = [x.detach().double().requires_grad_() for x in ours]
        op("scaled_dot_product_attention")(*ours, causal=True, window=3 * 10**9).sum().backward()
        F.scaled_dot_product_attention(*theirs, is_causal=True).sum().backward()
        for x, exact in zip(ours, theirs, strict=True):
            torch.testing.assert_close(x.grad.double(), exact.grad, rtol=tolerance, atol=tolerance)


if __name__ == "__main__":
    torch.manual_seed(0)
    for calls in (rounding, library_calls, attention):
        calls()
    assert type(interpreter_builder) is InterpreterBuilder
    assert "nuvecgen.codegen" not in sys.modules
