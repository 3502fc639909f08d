"""Variants of attention, each as plain PyTorch and as FlexAttention."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from cases import Function, Shape
from product_cases import Product, Unit
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.flex_attention import (
    AuxRequest,
    BlockMask,
    create_block_mask,
    flex_attention,
    noop_mask,
)

CAP, WIDTH, PAGE = 50, 128, 16
DECODING_HEADS, KEY_HEADS = 32, 8

_fused = functools.partial(functional.scaled_dot_product_attention, enable_gqa=True)


def _heads(size: int, width: int = WIDTH) -> tuple[Shape, ...]:
    return ((1, max(size // 256, 2), size, width),) * 3


def _tokens_first(size: int) -> tuple[Shape, ...]:
    heads = max(size // 1024, 1)
    return (1, size, 4 * heads, WIDTH), *2 * [(1, size, heads, WIDTH)]


def _distances(q: Tensor) -> Tensor:
    positions = torch.arange(q.shape[-2], device=q.device)
    return positions[:, None] - positions


def _blocks(q: Tensor, is_visible: Function = lambda query, key: key <= query) -> BlockMask:
    size = q.shape[-2]
    return create_block_mask(
        lambda b, h, query, key: is_visible(query, key), None, None, size, size, q.device
    )


def _all_blocks(queries: int, keys: int, device: torch.device) -> BlockMask:
    """Given none, FlexAttention would build one in each call."""
    return create_block_mask(noop_mask, None, None, queries, keys, device)


def _flex(inputs: list[Tensor], score_mod: Function | None = None) -> Function:
    return functools.partial(flex_attention, score_mod=score_mod, block_mask=_blocks(inputs[0]))


def _cap(score: Tensor, *_: Tensor) -> Tensor:
    return CAP * (score / CAP).tanh()


def _capped(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    score = _cap(q @ k.mT / q.shape[-1] ** 0.5)
    return score.where(_distances(q) >= 0, -torch.inf).softmax(-1) @ v


def _transposed(attend: Function) -> Function:
    return lambda *inputs: attend(*(x.transpose(1, 2) for x in inputs)).transpose(1, 2)


def _flex_tokens_first(inputs: list[Tensor]) -> Function:
    blocks = _blocks(inputs[0].transpose(1, 2))
    return _transposed(functools.partial(flex_attention, block_mask=blocks, enable_gqa=True))


def _sloped(q: Tensor, k: Tensor, v: Tensor, slope: Tensor) -> Tensor:
    distance = _distances(q)
    return _fused(q, k, v, (-slope.view(1, -1, 1, 1) * distance).where(distance >= 0, -torch.inf))


def _flex_sloped(inputs: list[Tensor]) -> Function:
    blocks = _blocks(inputs[0])
    return lambda q, k, v, slope: flex_attention(
        q, k, v, lambda score, b, h, query, key: score - slope[h] * (query - key), blocks
    )


def _flex_added(inputs: list[Tensor]) -> Function:
    blocks = _all_blocks(*inputs[3].shape, inputs[3].device)
    return lambda q, k, v, mask: flex_attention(
        q, k, v, lambda score, b, h, query, key: score + mask[query, key], blocks
    )


def _flex_kept(inputs: list[Tensor]) -> Function:
    blocks = _blocks(inputs[0], lambda query, key: inputs[3][query, key])
    return lambda q, k, v, keep: flex_attention(q, k, v, block_mask=blocks)


def _windowed(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    distance = _distances(q)
    return _fused(q, k, v, (distance >= 0) & (distance < q.shape[-2] // 4))


def _flex_windowed(inputs: list[Tensor]) -> Function:
    window = inputs[0].shape[-2] // 4
    blocks = _blocks(inputs[0], lambda query, key: (key <= query) & (query - key < window))
    return functools.partial(flex_attention, block_mask=blocks)


def _sigmoid(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return (q @ k.mT / q.shape[-1] ** 0.5 - math.log(k.shape[-2])).sigmoid().tril() @ v


def _flex_sigmoid(inputs: list[Tensor]) -> Function:
    """FlexAttention always takes a softmax. Its denominator is multiplied back in."""
    shift = math.log(inputs[1].shape[-2])
    flex = _flex(inputs, lambda score, *_: functional.logsigmoid(score - shift))

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        out, extra = flex(q, k, v, return_aux=AuxRequest(lse=True))
        return (out * extra.lse.exp()[..., None]).to(q.dtype)

    return attend


def _flex_decoding(inputs: list[Tensor]) -> Function:
    blocks = _all_blocks(1, inputs[1].shape[-2], inputs[1].device)
    return functools.partial(flex_attention, block_mask=blocks, enable_gqa=True)


def _with_pages(q: Tensor, keys: Tensor, values: Tensor) -> list[Tensor]:
    pages = torch.randperm(len(keys), dtype=torch.int32, device=q.device)[None]
    # The last page is partly written.
    return [q, keys, values, pages, pages.new_tensor([len(keys) * PAGE - 5])]


def _paged(q: Tensor, keys: Tensor, values: Tensor, pages: Tensor, length: Tensor) -> Tensor:
    k, v = (x[pages[0]].flatten(0, 1)[: int(length)].transpose(0, 1)[None] for x in (keys, values))
    return _fused(q[:, :, None], k, v)[:, :, 0]


def _flex_paged(inputs: list[Tensor]) -> Function:
    """One sequence fills the cache, so it is read in place, less the slots not yet written."""
    *_, pages, length = inputs
    positions = pages[0].argsort()[:, None] * PAGE + torch.arange(PAGE, device=pages.device)
    is_written = positions.flatten() < length
    blocks = _all_blocks(1, len(is_written), pages.device)

    def hide(score: Tensor, b: Tensor, h: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return torch.where(is_written[key], score, -math.inf)

    def attend(q: Tensor, keys: Tensor, values: Tensor, *_: Tensor) -> Tensor:
        k, v = (x.flatten(0, 1).transpose(0, 1)[None] for x in (keys, values))
        return flex_attention(q[:, :, None], k, v, hide, blocks, enable_gqa=True)[:, :, 0]

    return attend


def _attention(
    op: str,
    eager: Function,
    rival: Callable[[list[Tensor]], Function],
    shapes: Callable[[int], tuple[Shape, ...]] = _heads,
    **fields: Any,
) -> Product:
    case = Product(op, shapes, eager, rival, "FlexAttention", gradients=3, unit=Unit.SCORES)
    return dataclasses.replace(case, **fields)


ATTENTIONS = {
    **{
        f"attention_{width}": _attention(
            "scaled_dot_product_attention",
            functools.partial(_fused, is_causal=True),
            _flex,
            functools.partial(_heads, width=width),
            params=lambda size: {"causal": True},
        )
        for width in (64, 128)
    },
    **{
        f"capped_attention_{width}": _attention(
            "capped_attention",
            _capped,
            functools.partial(_flex, score_mod=_cap),
            functools.partial(_heads, width=width),
        )
        for width in (64, 128)
    },
    "token_major_attention": _attention(
        "products/token_major_attention",
        _transposed(functools.partial(_fused, is_causal=True)),
        _flex_tokens_first,
        _tokens_first,
    ),
    "window_attention": _attention(
        "products/window_attention", _windowed, _flex_windowed, params=lambda n: {"window": n // 4}
    ),
    "sloped_attention": _attention(
        "products/sloped_attention",
        _sloped,
        _flex_sloped,
        lambda n: (*_heads(n), _heads(n)[0][1:2]),
        prepare=lambda q, k, v, slope: [q, k, v, slope.float().abs() / 16],
        gradients=4,
    ),
    "sigmoid_attention": _attention("products/sigmoid_attention", _sigmoid, _flex_sigmoid),
    "float_mask_attention": _attention(
        "products/float_mask_attention",
        _fused,
        _flex_added,
        lambda n: (*_heads(n), (n, n)),
        prepare=lambda q, k, v, mask: [q, k, v, mask.float()],
    ),
    "bool_mask_attention": _attention(
        "products/bool_mask_attention",
        _fused,
        _flex_kept,
        lambda n: (*_heads(n), (n, n)),
        prepare=lambda q, k, v, noise: [q, k, v, noise > 0],
    ),
    "decoding": _attention(
        "scaled_dot_product_attention",
        _fused,
        _flex_decoding,
        lambda n: ((1, DECODING_HEADS, 1, WIDTH), *2 * [(1, KEY_HEADS, 2 * n, WIDTH)]),
        params=lambda size: {"causal": True},
        gradients=0,
        unit=None,
    ),
    "paged_attention_step": _attention(
        "products/paged_attention_step",
        _paged,
        _flex_paged,
        lambda n: ((1, DECODING_HEADS, WIDTH), *2 * [(2 * n // PAGE, PAGE, KEY_HEADS, WIDTH)]),
        prepare=_with_pages,
        gradients=0,
        unit=None,
    ),
}
