"""An op that takes `device`, since it may have no tensor to tell it."""

from collections.abc import Sequence
from typing import Any

import torch

from nuvecgen.codegen.host.dims import _one_each
from nuvecgen.codegen.runtime.op import _Op
from nuvecgen.codegen.runtime.tensors import _Results


class _DeviceOp(_Op):
    """Its last input is a tensor that is never read, and stands for the device. So PyTorch's
    dispatcher, its meta tensors and its tracers all see a tensor, as they do in any other op."""

    def apply(self, inputs: Sequence[Any], *params: Any) -> Any:
        return super().apply(self.with_device(inputs, params[-1]), *params[:-1])

    def vjp(self, inputs: Any, cotangents: Any, wrt: Any, *params: Any) -> _Results:
        return super().vjp(self.with_device(inputs, params[-1]), cotangents, wrt, *params[:-1])[:-1]

    def jvp(self, inputs: Any, tangents: Any, *params: Any) -> _Results:
        tangents = (*_one_each("tangents", tangents, self.inputs[:-1], 0), None)
        return super().jvp(self.with_device(inputs, params[-1]), tangents, *params[:-1])

    def with_device(self, values: Any, device: Any) -> _Results:
        inputs = _one_each("inputs", values, self.inputs[:-1], 0)
        if device is None:
            devices = [x.device for x in inputs if isinstance(x, torch.Tensor)]
            device = devices[0] if devices else torch.empty(0).device
            if not devices and device.type == "cpu" and torch.cuda.is_available():
                device = "cuda"
        return *inputs, torch.empty((), dtype=torch.bool, device=device)
