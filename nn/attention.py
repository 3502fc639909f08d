"""Our attention, which transformers knows as `attn_implementation="nuvecgen"`."""

import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from nuvecgen.nn.kernels import kernels_for, product_dtype
from nuvecgen.nn.logits import capped

NAME = "nuvecgen"


def register_attention() -> None:
    try:
        from transformers import AttentionInterface, AttentionMaskInterface
    except ImportError:
        return
    AttentionInterface.register(NAME, attention)
    # An implementation with no mask function is given no mask, and would attend to padding.
    sdpa_mask = AttentionMaskInterface()["sdpa"]

    def mask(*args: Any, **kwargs: Any) -> Any:
        _refuse_eager_only(kwargs.get("config"))
        return sdpa_mask(*args, **kwargs)

    AttentionMaskInterface.register(NAME, mask)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def is_eager_only(config_class: type) -> bool:
    return _asks_for_eager(config_class)


@functools.cache
def _asks_for_eager(config_class: type) -> bool:
    from transformers import PreTrainedModel

    classes = [PreTrainedModel]
    for cls in classes:
        classes += cls.__subclasses__()
    models = [cls for cls in classes if cls.config_class is config_class]
    return bool(models) and not any(m._supports_sdpa or m._supports_flash_attn for m in models)


def _refuse_eager_only(config: Any) -> None:
    """Such a model may add to its mask as to scores, or not tell that it is causal."""
    if config is not None and is_eager_only(type(config)):
        raise ValueError(
            f"A model with a {type(config).__name__} takes neither SDPA nor flash attention, so "
            f'"{NAME}" could change its results. Call model.set_attn_implementation("eager").'
        )


def attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """The mask holds any padding, window and packing. Without one, attention may be causal."""
    _refuse_eager_only(getattr(module, "config", None))
    mask, length = attention_mask, query.shape[2]
    scale = query.shape[3] ** -0.5 if scaling is None else scaling
    causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    causal = bool(causal and mask is None and length > 1)
    if causal:
        # Any further keys are the unwritten end of a static cache.
        key, value = key[:, :, :length], value[:, :, :length]
    if position_bias is not None:
        bias = position_bias[..., : key.shape[2]]
        mask = bias if mask is None else _masked(bias, mask)
    q, k, v = (x.to(product_dtype(x)) for x in (query, key, value))
    ops = None if dropout else kernels_for(q, k, v, s_aux)
    if ops is not None and not softcap:
        out = ops.scaled_dot_product_attention(q, k, v, mask, s_aux, scale, causal)
    elif ops is not None and s_aux is None and (mask is None or mask.dtype == torch.bool):
        out = ops.softcap_attention(q, k, v, mask, scale, causal, softcap)
    elif softcap or s_aux is not None or position_bias is not None:
        out = _with_stored_scores(q, k, v, mask, s_aux, scale, causal, softcap or 0.0, dropout)
    else:
        groups = q.shape[1] // k.shape[1]
        k, v = (x.repeat_interleave(groups, 1) if groups > 1 else x for x in (k, v))
        out = functional.scaled_dot_product_attention(q, k, v, mask, dropout, causal, scale=scale)
    return out.transpose(1, 2).contiguous(), None


def _masked(scores: Tensor, mask: Tensor) -> Tensor:
    return torch.where(mask, scores, -torch.inf) if mask.dtype == torch.bool else scores + mask


def _with_stored_scores(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    sinks: Tensor | None,
    scale: float,
    causal: bool,
    softcap: float,
    dropout: float,
) -> Tensor:
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = capped(q @ k.mT * scale, softcap).to(torch.promote_types(q.dtype, torch.float32))
    if mask is not None:
        scores = _masked(scores, mask)
    if causal:
        scores = _masked(
            scores, torch.ones(scores.shape[2:], dtype=torch.bool, device=q.device).tril()
        )
    # One more key with no value takes the sink's share, or all of a row that sees no key.
    extra = (
        scores.new_tensor(torch.finfo(scores.dtype).min) if sinks is None else sinks.view(-1, 1, 1)
    )
    weights = torch.cat([scores, extra.expand(*scores.shape[:3], 1)], -1).softmax(-1)[..., :-1]
    return functional.dropout(weights.to(v.dtype), dropout) @ v
