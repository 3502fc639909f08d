"""Prepares the tensors that a kernel of products streams."""

from typing import Any

import torch
import triton.language as tl

from nuvecgen.codegen.runtime.call import _Call
from nuvecgen.codegen.runtime.tensors import _IS_INTERPRETED

# A longer stride is likely to change with the length of the sequence or the batch.
_LONGEST_CONSTANT_STRIDE = 2**15
# A copy pays where each element meets this many others, in a matrix of at least this size.
_LEAST_REUSE = 256
_LEAST_PADDED = 2**16


def _constant_at(strides: tuple[Any, ...] | None, axis: int) -> tuple[Any, ...] | None:
    """With one stride compiled in, a thread needs one pointer for a tile, and not one a row."""
    if strides is None or _IS_INTERPRETED or strides[axis] > _LONGEST_CONSTANT_STRIDE:
        return strides
    return *strides[:axis], tl.constexpr(int(strides[axis])), *strides[axis + 1 :]


def _aligned(call: _Call, operand: Any, reuse: int) -> Any:
    """Wide, pipelined loads need each row of a matrix to start and end at a multiple of 16."""
    if operand is None or reuse < _LEAST_REUSE or operand.numel() < _LEAST_PADDED:
        return operand
    axes = [
        (step, size) for step, size in zip(operand.stride(), operand.shape, strict=True) if size > 1
    ]
    is_aligned = all((size if step == 1 else step) % 16 == 0 for step, size in axes)
    has_rows = [step for step, _ in axes].count(1) == 1
    if not has_rows or (is_aligned and operand.data_ptr() % 16 == 0):
        return operand
    return call.do(_padded, operand)


def _padded(tensor: torch.Tensor) -> Any:
    """A copy whose rows go on with zeros. Its axes keep their order, and any broadcast."""
    own = tensor[tuple(slice(None if step else 1) for step in tensor.stride())]
    order = sorted(range(own.ndim), key=lambda axis: (own.shape[axis] > 1, -own.stride()[axis]))
    rows = own.permute(order)
    width = rows.shape[-1]
    copy = rows.new_empty(*rows.shape[:-1], -(-width // 16) * 16)
    copy[..., width:] = 0
    copy = copy[..., :width].copy_(rows)
    padded: Any = copy.permute([*map(order.index, range(own.ndim))]).expand(tensor.shape)
    padded.ends_in_zeros = True
    return padded


def _padded_axis(operand: Any, strides: Any, *axes: int | None) -> int:
    """Which of a tile's axes runs along the rows of a padded copy, or -1."""
    if operand is None or "ends_in_zeros" not in vars(operand):
        return -1
    along = (at for at, axis in enumerate(axes) if axis is not None and strides[axis] == 1)
    return next(along, -1)
