"""Matrix products, each with the best that PyTorch offers for it."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import torch
from cases import Function, Shape, our_op
from torch import Tensor
from torch.nn import functional

BITS, GROUP, BLOCK, VOCABULARY = 4, 64, 128, 50_257
SIZE = 4096

_op = functools.cache(our_op)


class Unit(Enum):
    """The work for which instructions are counted."""

    STEP = auto()
    """128 by 256 by 64 multiplications, for each of 256 threads."""
    SCORES = auto()
    """128 by 64 scores, for each of 256 threads."""
    WEIGHT = auto()
    """One element of the matrix, over all threads."""


@dataclass(frozen=True)
class Product:
    op: str
    shapes: Callable[[int], tuple[Shape, ...]]
    """From the size, which is 4096 unless it is given."""
    eager: Function
    """In float32, the reference."""
    rival: Callable[[list[Tensor]], Function] | None = None
    """Made for given inputs, and given to torch.compile. Without one, `eager` runs as it is."""
    rival_name: str = "cuBLAS"
    params: Callable[[int], Mapping[str, Any]] = lambda size: {}
    prepare: Callable[..., list[Tensor]] = lambda *noise: list(noise)
    """Makes the inputs from normal noise."""
    gradients: int = 2
    """How many of the inputs, from the first, want one."""
    unit: Unit | None = Unit.STEP
    is_quantized: bool = False
    """The second input is then packed, and the rival gets it unpacked."""

    def ours(self, size: int) -> Function:
        return functools.partial(_op(self.op), **self.params(size))

    def inputs(self, size: int, device: str, dtype: torch.dtype = torch.bfloat16) -> list[Tensor]:
        torch.manual_seed(0)
        shapes = self.shapes(size)
        noise = [torch.randn(shape, device=device, dtype=dtype) for shape in shapes]
        noise[1] /= shapes[0][-1] ** 0.5
        return [x.requires_grad_(at < self.gradients) for at, x in enumerate(self.prepare(*noise))]

    def unpacked(self, inputs: list[Tensor]) -> list[Tensor]:
        if not self.is_quantized:
            return inputs
        x, words, scales, biases = inputs
        shifts = torch.arange(0, 32, BITS, device=x.device, dtype=torch.int32)
        codes = words.view(torch.int32)[..., None] >> shifts & (1 << BITS) - 1
        groups = codes.reshape(*scales.shape, GROUP) * scales[..., None].float() + biases[..., None]
        return [x, groups.flatten(-2).to(x.dtype)]


def _linear_gelu(*inputs: Tensor) -> Tensor:
    return functional.gelu(functional.linear(*inputs))


def _gate(x: Tensor, weight: Tensor) -> Tensor:
    gate, up = functional.linear(x, weight).chunk(2, -1)
    return functional.silu(gate) * up


def _cast_linear(x: Tensor, weight: Tensor) -> Tensor:
    return functional.linear(x.bfloat16(), weight.bfloat16())


def _in_8_bits(dtype: torch.dtype) -> Callable[..., list[Tensor]]:
    def prepare(x: Tensor, weight: Tensor, *scales: Tensor) -> list[Tensor]:
        codes = [(own * (127 / own.abs().max().float())).clamp(-127, 127) for own in (x, weight)]
        return [*(own.to(dtype) for own in codes), *(own.float().exp() / 127 for own in scales)]

    return prepare


def _row_scaled(x: Tensor, weight: Tensor, x_scale: Tensor, weight_scale: Tensor) -> Tensor:
    return functional.linear(x.float(), weight.float()) * x_scale[:, None] * weight_scale


def _scaled_mm(x: Tensor, weight: Tensor, x_scale: Tensor, weight_scale: Tensor) -> Tensor:
    scales = x_scale[:, None], weight_scale[None]
    return torch._scaled_mm(x, weight.T, *scales, out_dtype=torch.bfloat16)


def _int_mm(x: Tensor, weight: Tensor, x_scale: Tensor, weight_scale: Tensor) -> Tensor:
    return (torch._int_mm(x, weight.T) * x_scale[:, None] * weight_scale).bfloat16()


def _block_scaled(
    x: Tensor, weight: Tensor, x_scale: Tensor, weight_scale: Tensor, dtype: torch.dtype
) -> Tensor:
    left = x.float().unflatten(1, (-1, BLOCK)) * x_scale[..., None]
    blocks = weight.float().view(len(weight_scale), BLOCK, -1, BLOCK)
    right = blocks * weight_scale[:, None, :, None]
    return functional.linear(left.view(x.shape).to(dtype), right.view(weight.shape).to(dtype))


def _blocks(size: int) -> tuple[Shape, ...]:
    count = max(size // BLOCK, 2)
    return (size, count * BLOCK), (count * BLOCK, count * BLOCK), (size, count), (count, count)


def _square(size: int) -> tuple[Shape, ...]:
    return (size, size), (size, size)


def _quantized(rows: int | None, unit: Unit) -> Product:
    return Product(
        "quantized_matmul",
        lambda n: ((rows or n, n), (2 * n, n)),
        functional.linear,
        rival_name="cuBLAS in bfloat16",
        prepare=lambda x, weight: [x, *_op("quantize")(weight, group=GROUP, bits=BITS)],
        gradients=0,
        unit=unit,
        is_quantized=True,
    )


MATMULS = {
    "matmul": Product("matmul", _square, torch.matmul),
    "odd_matmul": Product(
        "matmul", lambda n: ((n, n // 4), (n // 4, VOCABULARY * n // SIZE | 1)), torch.matmul
    ),
    "linear_gelu": Product(
        "linear_gelu",
        lambda n: (*_square(n), (n,)),
        _linear_gelu,
        rival_name="linear, then gelu",
        gradients=3,
    ),
    "packed_gate": Product(
        "products/packed_gate",
        lambda n: ((n, n), (2 * n, n)),
        _gate,
        lambda inputs: _gate,
        "torch.compile",
    ),
    "cast_linear": Product(
        "products/cast_linear",
        _square,
        functional.linear,
        lambda inputs: _cast_linear,
        "torch.compile",
        prepare=lambda *noise: [own.float() for own in noise],
    ),
    **{
        name: Product(
            f"products/{name}",
            lambda n: (*_square(n), (n,), (n,)),
            _row_scaled,
            lambda inputs, rival=rival: rival,
            rival_name,
            prepare=_in_8_bits(dtype),
            gradients=0,
        )
        for name, dtype, rival, rival_name in (
            ("fp8_linear", torch.float8_e4m3fn, _scaled_mm, "torch._scaled_mm"),
            ("int8_linear", torch.int8, _int_mm, "torch._int_mm"),
        )
    },
    "block_scaled_linear": Product(
        "products/block_scaled_linear",
        _blocks,
        functools.partial(_block_scaled, dtype=torch.float32),
        lambda inputs: functools.partial(_block_scaled, dtype=torch.bfloat16),
        "torch.compile, by way of bfloat16",
        prepare=_in_8_bits(torch.float8_e4m3fn),
        gradients=0,
    ),
    "4bit_matvec": _quantized(1, Unit.WEIGHT),
    "4bit_matmul": _quantized(None, Unit.STEP),
}
