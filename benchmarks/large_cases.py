"""The ops whose plain form is too large or too slow at real sizes, each with its rival."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from unittest import mock

import flash_linear
import large_references as references
import liger
import torch
from cases import SPECS, Function, our_op
from torch import Tensor
from torch.nn import functional

LIGER, FLA, PYTORCH = "Liger", "FLA", "PyTorch"
STATES, DOCUMENTS, TOP = 16, 32, 50


@dataclass(frozen=True)
class Large:
    length: int
    width: int
    draw: Callable[[int, int], list[Tensor]]
    """From the length and the width, on the default device."""
    reference: Function
    most_bytes: float | None = None
    """The target for scratch at that length."""
    call: Function = lambda op, *inputs: op(*inputs)
    rival_name: str = ""
    rival: Function | None = None
    follows_data: str = ""
    """What bounds its loops, if that is a tensor, so that its work cannot be counted."""

    def inputs(self, length: int, width: int, device: str) -> list[Tensor]:
        torch.manual_seed(0)
        with torch.device(device):
            return [x.requires_grad_(x.is_floating_point()) for x in self.draw(length, width)]


def ours(name: str) -> Function:
    path = f"large/{name}"
    op = our_op(path if (SPECS / f"{path}.yaml").exists() else name)
    return functools.partial(CASES[name].call, op)


def _noise(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16)


def _heads(width: int, size: int) -> tuple[int, int]:
    return max(width // size, 1), min(width, size)


def _head(tokens: int, width: int) -> list[Tensor]:
    classes = 128_256 * width // 2048
    target = torch.randint(classes, (tokens,), dtype=torch.int32)
    return [_noise(tokens, width), _noise(classes, width) / width**0.5, target]


def _state_space(steps: int, channels: int) -> list[Tensor]:
    u, dt, z = (_noise(1, channels, steps) for _ in range(3))
    b, c = (_noise(1, STATES, steps) for _ in range(2))
    return [u, dt - 3, -torch.randn(channels, STATES).exp(), b, c, torch.randn(channels), z]


def _gated(steps: int, width: int, size: int) -> list[Tensor]:
    """Keys of length 1, which keep the delta rule stable, and gates near 0.95."""
    q, k, v = (_noise(1, steps, *_heads(width, size)) for _ in "qkv")
    return [q, functional.normalize(k, dim=-1), v, (_noise(*q.shape[:-1]) + 3).sigmoid()]


def _linear_attention(steps: int, width: int) -> list[Tensor]:
    *qkv, gate = _gated(steps, width, 128)
    return [*qkv, gate.log()]


def _delta_rule(steps: int, width: int) -> list[Tensor]:
    *qkv, gate = _gated(steps, width, 64)
    return [*qkv, gate, torch.rand_like(gate)]


def _documents(tokens: int, width: int) -> list[Tensor]:
    """Their lengths rise evenly, from next to nothing to twice the mean."""
    starts = torch.tensor([tokens * at**2 // DOCUMENTS**2 for at in range(DOCUMENTS + 1)]).int()
    return [*(_noise(tokens, *_heads(width, 128)) for _ in "qkv"), starts, starts]


def _experts(tokens: int, width: int) -> list[Tensor]:
    """64 at the real width, the first of them with eight times its share of the rows."""
    count = max(width // 32, 2)
    expert = (torch.rand(tokens) ** 2 * count).int()
    return [_noise(tokens, width), _noise(count, width // 2, width) / width**0.5, expert]


def _logits(classes: int, rows: int) -> list[Tensor]:
    """The largest are made to differ, since torch.topk breaks ties as it likes."""
    x, largest = _noise(rows, classes), (8 + torch.arange(TOP) / 16).bfloat16()
    return [x.scatter(1, x.topk(TOP).indices, largest.expand(rows, TOP))]


def _liger_head(hidden: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    ops = importlib.import_module("liger_kernel.transformers.functional")
    return ops.liger_fused_linear_cross_entropy(hidden, weight, target)


def _grouped_mm(x: Tensor, weights: Tensor, expert: Tensor) -> Tensor:
    rising, order = expert.sort()
    experts = torch.arange(len(weights), dtype=expert.dtype, device=x.device)
    ends = torch.searchsorted(rising, experts, right=True, out_int32=True)
    y = torch._grouped_mm(x.index_select(0, order), weights.mT, ends)
    return torch.empty_like(y).index_copy_(0, order, y)


def _top(x: Tensor) -> Tensor:
    return x.topk(TOP).values


CASES = {
    # The mean, as in training. It lets Liger take its gradients in the forward pass.
    "linear_cross_entropy": Large(
        *(8192, 2048, _head, references.linear_cross_entropy, 512e6),
        call=lambda op, *inputs: op(*inputs).mean(),
        rival_name=LIGER,
        rival=_liger_head,
    ),
    "state_space": Large(2048, 2048, _state_space, references.state_space, 96e6),
    "gated_linear_attention": Large(
        *(4096, 1024, _linear_attention, references.gated_linear_attention, 160e6),
        rival_name=FLA,
        rival=flash_linear.gated_linear_attention,
    ),
    "delta_rule": Large(
        *(2048, 1024, _delta_rule, references.delta_rule, 96e6),
        rival_name=FLA,
        rival=flash_linear.delta_rule,
    ),
    "packed_attention": Large(
        *(16_384, 2048, _documents, references.packed_attention, 16e6),
        call=lambda op, *inputs: op(*inputs, causal=True),
        rival_name=FLA,
        rival=flash_linear.packed_attention,
        follows_data="the documents' lengths",
    ),
    "expert_linear": Large(
        *(16_384, 2048, _experts, references.expert_linear),
        rival_name=PYTORCH,
        rival=_grouped_mm,
        follows_data="the experts' numbers of rows",
    ),
    "top_k": Large(
        *(128_256, 64, _logits, _top),
        call=lambda op, x: op(x, k=TOP)[0],
        rival_name=PYTORCH,
        rival=_top,
    ),
}


@contextlib.contextmanager
def _liger_on_meta() -> Iterator[None]:
    with (
        liger.planning_for_h100("meta"),
        mock.patch("torch.cuda.get_device_capability", lambda device=None: (9, 0)),
        # It asks whether the loss's gradient is 1, which it is.
        mock.patch("torch.equal", lambda *tensors: True),
    ):
        yield


PLANNING = {LIGER: _liger_on_meta, FLA: flash_linear.planning_for_h100}
"""For each rival that can be counted, what makes it plan as for an H100."""
