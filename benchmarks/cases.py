"""The ops and shapes of the benchmarks, with each op as plain PyTorch and as Liger offers it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from nuvecgen.codegen import load

WIDTHS = (128, 768, 4095, 4096, 16_384, 131_072)
VOCABULARIES = (50_257, 128_256)
ROWS = 4096
MOST_ELEMENTS = 2**27
GROUPS, CHANNELS_PER_GROUP, HEAD_SIZE = 32, 4, 128
SPECS = Path(__file__).parent / "specs"

Function = Callable[..., Any]
Shape = tuple[int, ...]


def our_op(name: str) -> Function:
    """The Triton function of a spec in `specs/`, or else of a built-in."""
    path = SPECS / f"{name}.yaml"
    return getattr(load(path if path.exists() else name, target="triton").module, path.stem)


@dataclass(frozen=True)
class Input:
    shape: Callable[[int, int], Shape]
    """From the number of rows and their width."""
    fill: Callable[[Tensor, int], Tensor] = lambda noise, width: noise
    """From float32 normal noise."""
    has_gradient: bool = True
    is_integer: bool = False
    swaps: tuple[int, int] | None = None
    """Two axes that are transposed after allocation."""


@dataclass(frozen=True)
class Case:
    name: str
    inputs: tuple[Input, ...]
    eager: Function
    liger: Function | None = None
    """Takes Liger's functional module, then the inputs."""
    params: Mapping[str, Any] = field(default_factory=dict)
    widths: tuple[int, ...] = WIDTHS
    is_loss: bool = False
    """Every side then gives the sum over the rows, which is the cheapest call of Liger's."""

    def ours(self) -> Function:
        op = our_op(self.name)
        if self.is_loss:
            return lambda *inputs: op(*inputs, **self.params).sum()
        return lambda *inputs: op(*inputs, **self.params)

    def empty_inputs(self, rows: int, width: int, device: str, dtype: torch.dtype) -> list[Tensor]:
        """Floats are left unset, so that large inputs take no memory."""
        tensors = []
        for declared in self.inputs:
            shape = declared.shape(rows, width)
            if declared.is_integer:
                tensors.append(torch.zeros(shape, dtype=torch.int64, device=device))
                continue
            tensor = torch.empty(shape, dtype=dtype, device=device)
            tensor = tensor.transpose(*declared.swaps) if declared.swaps else tensor
            tensors.append(tensor.requires_grad_(declared.has_gradient))
        return tensors

    def random_inputs(self, rows: int, width: int, device: str, dtype: torch.dtype) -> list[Tensor]:
        generator = torch.Generator(device).manual_seed(0)
        tensors = self.empty_inputs(rows, width, device, dtype)
        for tensor, declared in zip(tensors, self.inputs, strict=True):
            noise = torch.randn(tensor.shape, device=device, generator=generator)
            tensor.detach().copy_(declared.fill(noise, width))
        return tensors


def rows_for(width: int) -> int:
    return min(ROWS, 1 << (MOST_ELEMENTS // width).bit_length() - 1)


def as_tuple(result: Tensor | Sequence[Tensor]) -> tuple[Tensor, ...]:
    return (result,) if isinstance(result, Tensor) else tuple(result)


def _images(rows: int, width: int) -> Shape:
    """A group is a row."""
    return max(rows // GROUPS, 1), GROUPS * CHANNELS_PER_GROUP, -(-width // CHANNELS_PER_GROUP)


def _half_of_the_heads(rows: int, width: int) -> Shape:
    """A token is a row: its queries and its keys, with the heads side by side in memory."""
    return 1, rows, max(width // (2 * HEAD_SIZE), 1), HEAD_SIZE


MATRIX = Input(lambda rows, width: (rows, width))
VECTOR = Input(lambda rows, width: (width,))
CHANNELS = Input(lambda rows, width: (GROUPS * CHANNELS_PER_GROUP,))
CLASS_IDS = Input(
    lambda rows, width: (rows,),
    lambda noise, width: (noise * 1e6).long() % width,
    has_gradient=False,
    is_integer=True,
)
LOG_PROBABILITIES = Input(MATRIX.shape, lambda noise, width: noise.log_softmax(-1))
PROBABILITIES = Input(MATRIX.shape, lambda noise, width: noise.softmax(-1), has_gradient=False)
HEADS = Input(_half_of_the_heads, swaps=(1, 2))
# As transformers makes it: each angle twice.
TABLE = Input(
    lambda rows, width: (rows, HEAD_SIZE),
    lambda noise, width: noise[:, : HEAD_SIZE // 2].cos().repeat(1, 2),
    has_gradient=False,
)


def _rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, 1e-6)


def _add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    total = x + residual
    return total, _rms_norm(total, weight)


def _rotate_halves(x: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return torch.cat([low * cosine - high * sine, high * cosine + low * sine], -1)


def _halves(tables: Sequence[Tensor]) -> list[Tensor]:
    return [table[:, : HEAD_SIZE // 2] for table in tables]


def _rotate_both(rotate: Function) -> Function:
    def both(queries: Tensor, keys: Tensor, *tables: Tensor) -> tuple[Tensor, Tensor]:
        halves = _halves(tables)
        return rotate(queries, *halves), rotate(keys, *halves)

    return both


def _softmax_entropy(logits: Tensor) -> Tensor:
    log_probs = (logits.float() / 0.7).log_softmax(-1)
    return -(log_probs.exp() * log_probs).sum()


class _Rope(Case):
    """Liger turns queries and keys in one call, so we are called for each."""

    def ours(self) -> Function:
        return _rotate_both(super().ours())


class _FusedRope(Case):
    """One call for both, by a spec that a user would write."""

    def ours(self) -> Function:
        both = super().ours()
        return lambda queries, keys, *tables: both(queries, keys, *_halves(tables))


_CASES = (
    Case(
        "swiglu",
        (MATRIX, MATRIX),
        lambda gate, up: functional.silu(gate) * up,
        lambda liger, gate, up: liger.liger_swiglu(gate, up),
    ),
    Case(
        "geglu",
        (MATRIX, MATRIX),
        lambda gate, up: functional.gelu(gate, approximate="tanh") * up,
        lambda liger, gate, up: liger.liger_geglu(gate, up),
    ),
    Case(
        "rms_norm",
        (MATRIX, VECTOR),
        _rms_norm,
        lambda liger, x, weight: liger.liger_rms_norm(x, weight, 1e-6),
    ),
    Case(
        "add_rms_norm",
        (MATRIX, MATRIX, VECTOR),
        _add_rms_norm,
        lambda liger, *inputs: liger.liger_fused_add_rms_norm(*inputs, 1e-6)[::-1],
    ),
    Case(
        "layer_norm",
        (MATRIX, VECTOR, VECTOR),
        lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
        lambda liger, *inputs: liger.liger_layer_norm(*inputs, 1e-5),
    ),
    Case(
        "group_norm",
        (Input(_images), CHANNELS, CHANNELS),
        lambda x, weight, bias: functional.group_norm(x, GROUPS, weight, bias),
        lambda liger, x, *affine: liger.liger_group_norm(x, *affine, x.shape[1], GROUPS, 1e-5),
        params={"groups": GROUPS},
    ),
    Case("softmax", (MATRIX,), lambda x: x.softmax(-1), lambda liger, x: liger.liger_softmax(x)),
    Case(
        "cross_entropy",
        (MATRIX, CLASS_IDS),
        lambda logits, ids: functional.cross_entropy(logits.float(), ids, reduction="sum"),
        lambda liger, logits, ids: liger.liger_cross_entropy(logits, ids, reduction="sum"),
        widths=(4096, *VOCABULARIES),
        is_loss=True,
    ),
    Case(
        "kl_div",
        (LOG_PROBABILITIES, PROBABILITIES),
        lambda x, target: functional.kl_div(x.float(), target.float(), reduction="sum"),
        lambda liger, x, target: liger.liger_kl_div(x, target, reduction="sum"),
        widths=(4096, *VOCABULARIES),
        is_loss=True,
    ),
    *(
        kind(
            name,
            (HEADS, HEADS, TABLE, TABLE),
            _rotate_both(_rotate_halves),
            lambda liger, *inputs: liger.liger_rope(*inputs),
            widths=(768, 4096, 16_384),
        )
        for kind, name in ((_Rope, "rotate_halves"), (_FusedRope, "rotate_both"))
    ),
    Case(
        "gated_norm",
        (MATRIX, MATRIX, MATRIX, VECTOR),
        lambda x, gate, residual, w: _rms_norm(x * functional.silu(gate) + residual, 1 + w),
    ),
    Case(
        "bounded_gate",
        (MATRIX, MATRIX, VECTOR),
        lambda gate, up, sharpness: gate * (sharpness * gate).sigmoid() * 7 * (up / 7).tanh(),
    ),
    Case(
        "softmax_entropy", (MATRIX,), _softmax_entropy, widths=(4096, *VOCABULARIES), is_loss=True
    ),
)
CASES = {case.name: case for case in _CASES}
