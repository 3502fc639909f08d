"""Drop-in modules. Each runs PyTorch's own code for a call that no kernel serves."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from nuvecgen.nn.introspection import is_hooked
from nuvecgen.nn.kernels import is_autocasting, kernels_for, product_dtype


def _rows(x: Tensor, shape: tuple[int, ...]) -> Tensor | None:
    """`x` with its normalized axes as one, or None if it lacks them."""
    if not shape or x.shape[-len(shape) :] != shape:
        return None
    # Except on the CPU, autocast runs PyTorch's norms in float32.
    if is_autocasting(x) and not x.is_cpu and x.dtype != torch.float64:
        x = x.float()
    return x.flatten(-len(shape))


def _flat(parameter: Tensor | None) -> Tensor | None:
    return None if parameter is None else parameter.flatten()


class RMSNorm(nn.RMSNorm):
    """`torch.nn.RMSNorm` as one fused kernel."""

    def forward(self, x: Tensor) -> Tensor:
        ops = kernels_for(x, self.weight)
        if ops is None or (rows := _rows(x, self.normalized_shape)) is None:
            return nn.RMSNorm.forward(self, x)
        eps = self.eps
        if eps is None:
            eps = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps
        y: Tensor = ops.rms_norm(rows, _flat(self.weight), eps)
        return y.reshape(x.shape)


class LayerNorm(nn.LayerNorm):
    """`torch.nn.LayerNorm` as one fused kernel."""

    def forward(self, input: Tensor) -> Tensor:
        ops = kernels_for(input, self.weight, self.bias)
        if ops is None or (rows := _rows(input, self.normalized_shape)) is None:
            return nn.LayerNorm.forward(self, input)
        y: Tensor = ops.layer_norm(rows, _flat(self.weight), _flat(self.bias), self.eps)
        return y.reshape(input.shape)


class LinearCrossEntropyLoss(nn.Module):
    """A linear head and its cross entropy, whose logits exist only a chunk at a time.

    It takes the arguments of `torch.nn.LinearCrossEntropyLoss`, whose `options` it ignores, and
    also an input `[..., in_features]` with a target `[...]`. All logits are stored for a bias,
    `out_features`, probabilities as the target, or class weights together with label smoothing.
    """

    weight: Tensor | None

    def __init__(
        self,
        in_features: int,
        num_classes: int,
        *,
        out_features: tuple[int, ...] = (),
        bias: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        reduction: str = "mean",
        weight: Tensor | None = None,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
        options: Any = None,
    ) -> None:
        super().__init__()
        if reduction not in ("mean", "sum", "none"):
            raise ValueError(f"`reduction` must be 'mean', 'sum' or 'none', not {reduction!r}")
        if not 0 <= label_smoothing <= 1:
            raise ValueError(f"`label_smoothing` must be from 0 to 1, not {label_smoothing}")
        if weight is not None and weight.shape != (num_classes,):
            raise ValueError(f"`weight` must have shape [{num_classes}], not {[*weight.shape]}")
        self.num_classes, self.out_features = num_classes, tuple(out_features)
        self.reduction, self.label_smoothing = reduction, label_smoothing
        self.ignore_index, self.options = ignore_index, options
        self.register_buffer("weight", weight)
        width = num_classes * math.prod(out_features)
        self.linear = nn.Linear(in_features, width, bias, device, dtype)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        ignored = -100 if self.ignore_index is None else self.ignore_index
        if not (self.out_features or target.is_floating_point()):
            if target.shape != input.shape[:-1]:
                raise ValueError(
                    f"`target` must have shape {[*input.shape[:-1]]}, not {[*target.shape]}"
                )
            target = target.long()
            is_fusable = self.weight is None or not self.label_smoothing
            if is_fusable and not obstacle_in_head(self.linear) and can_fuse(input, self.linear):
                losses = row_losses(input, self.linear, target, ignored, self.label_smoothing)
                return self._reduced(losses, target, ignored)
        logits = self.linear(input).unflatten(-1, (self.num_classes, *self.out_features))
        classes_second = input.ndim - 1, min(input.ndim - 1, 1)
        return functional.cross_entropy(
            logits.movedim(*classes_second),
            target.movedim(*classes_second) if target.is_floating_point() else target,
            self.weight,
            ignore_index=ignored,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )

    def _reduced(self, losses: Tensor, target: Tensor, ignored: int) -> Tensor:
        shares = target != ignored
        if self.weight is not None:
            shares = self.weight[target * shares] * shares
            losses = losses * shares
        if self.reduction == "none":
            return losses
        return losses.sum() if self.reduction == "sum" else losses.sum() / shares.sum()


def obstacle_in_head(head: nn.Module) -> str | None:
    """Why the head has to be called, so that its weight cannot stand for it."""
    if type(head) is not nn.Linear:
        return "the head is wrapped, or is not a plain Linear"
    if head.bias is not None:
        return "the head has a bias"
    return "the head has hooks, which must see its logits" if is_hooked(head) else None


def can_fuse(hidden: Tensor, head: nn.Linear) -> bool:
    has_ops = kernels_for(hidden, head.weight) is not None
    return has_ops and product_dtype(hidden) == product_dtype(head.weight)


def row_losses(
    hidden: Tensor,
    head: nn.Linear,
    target: Tensor,
    ignore_index: int,
    label_smoothing: float = 0.0,
    softcap: float = 0.0,
) -> Tensor:
    ops, dtype = kernels_for(hidden), product_dtype(hidden)
    assert ops is not None
    losses: Tensor = ops.linear_cross_entropy(
        hidden.to(dtype), head.weight.to(dtype), target, ignore_index, label_smoothing, softcap
    )
    return losses
