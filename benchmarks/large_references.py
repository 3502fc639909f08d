"""The large ops as plain PyTorch. Checkpoints keep each to a few GB at its real size."""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

_ROWS, _STEPS = 512, 64


def linear_cross_entropy(hidden: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    def losses(rows: Tensor, classes: Tensor) -> Tensor:
        return functional.cross_entropy(rows @ weight.T, classes.long(), reduction="none")

    chunks = zip(hidden.split(_ROWS), target.split(_ROWS), strict=True)
    return torch.cat([checkpoint(losses, *own, use_reentrant=False) for own in chunks]).mean()


def _scan(
    step: Callable[..., tuple[Tensor, Tensor]], state: Tensor, inputs: Sequence[Tensor], axis: int
) -> tuple[Tensor, Tensor]:
    """The outputs of all steps, and the last state."""

    def run(state: Tensor, *chunk: Tensor) -> tuple[Tensor, Tensor]:
        outputs = []
        for now in zip(*(x.unbind(axis) for x in chunk), strict=True):
            output, state = step(state, *now)
            outputs.append(output)
        return torch.stack(outputs, axis), state

    chunks = []
    for chunk in zip(*(x.split(_STEPS, axis) for x in inputs), strict=True):
        outputs, state = checkpoint(run, state, *chunk, use_reentrant=False)
        chunks.append(outputs)
    return torch.cat(chunks, axis), state


def state_space(
    u: Tensor, dt: Tensor, a: Tensor, b: Tensor, c: Tensor, skip: Tensor, z: Tensor
) -> Tensor:
    def step(h: Tensor, u: Tensor, dt: Tensor, b: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        h = (dt[..., None] * a).exp() * h + (dt * u)[..., None] * b[:, None]
        return (h * c[:, None]).sum(-1), h

    y, _ = _scan(step, u.new_zeros(()), (u, functional.softplus(dt), b, c), 2)
    return (y + skip[:, None] * u) * functional.silu(z)


def _read(state: Tensor, key: Tensor) -> Tensor:
    return (state * key[..., None, :]).sum(-1)


def gated_linear_attention(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Tensor:
    def step(state: Tensor, q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
        state = g.exp()[..., None, None] * state + v[..., None] * k[..., None, :]
        return _read(state, q), state

    return _scan(step, q.new_zeros(()), (q, k, v, g), 1)[0]


def delta_rule(*inputs: Tensor) -> tuple[Tensor, Tensor]:
    def step(
        state: Tensor, q: Tensor, k: Tensor, v: Tensor, gate: Tensor, beta: Tensor
    ) -> tuple[Tensor, Tensor]:
        state = gate[..., None, None] * state
        state = state + (beta[..., None] * (v - _read(state, k)))[..., None] * k[..., None, :]
        return _read(state, q), state

    return _scan(step, inputs[0].new_zeros(()), inputs, 1)


def packed_attention(q: Tensor, k: Tensor, v: Tensor, starts: Tensor, _: Tensor) -> Tensor:
    lengths = [end - start for start, end in itertools.pairwise(starts.tolist())]
    documents = zip(*(x.transpose(0, 1).split(lengths, 1) for x in (q, k, v)), strict=True)
    outputs = [functional.scaled_dot_product_attention(*own, is_causal=True) for own in documents]
    return torch.cat(outputs, 1).transpose(0, 1)


def expert_linear(x: Tensor, weights: Tensor, expert: Tensor) -> Tensor:
    order = expert.argsort()
    groups = x[order].split(expert.bincount(minlength=len(weights)).tolist())
    products = itertools.starmap(functional.linear, zip(groups, weights.unbind(), strict=True))
    return torch.cat([*products])[order.argsort()]
