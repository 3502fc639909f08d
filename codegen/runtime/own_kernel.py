"""What the launcher of a hand-written kernel needs."""

from typing import Any

import torch

from nuvecgen.codegen.runtime.call import _Call


def _row_major(call: _Call, name: str, tensor: Any) -> Any:
    """At its full shape. It is the tensor itself, unless that is strided or broadcast."""
    shape = call.shape(name)
    if tensor is None or (tensor.is_contiguous() and tuple(tensor.shape) == shape):
        return tensor
    aligned = call.aligned_shape(name, tuple(tensor.shape))
    return call.do(lambda own: own.reshape(aligned).expand(shape).contiguous(), tensor)


def _write_back(call: _Call, target: Any, written: Any) -> None:
    if written is not target:
        call.do(torch.Tensor.copy_, target, written)


def _next_power_of_two(number: int) -> int:
    return 1 << (max(number, 1) - 1).bit_length()
