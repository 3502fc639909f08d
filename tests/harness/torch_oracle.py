"""PyTorch in 64 bits."""

from dataclasses import replace

import torch
from torch.autograd import forward_ad

from harness.arrays import widened
from harness.oracle import Oracle
from nuvecgen.codegen.run.triton_op import to_tensor


class Torch(Oracle):
    @staticmethod
    def from_numpy(array):
        return torch.from_numpy(widened(array))

    @staticmethod
    def to_numpy(tensor):
        return tensor.numpy(force=True)

    def differentiate(self, function, point, cotangents, tangents):
        with forward_ad.dual_level():
            pairs = zip(point, tangents, strict=True)
            duals = [x if t is None else forward_ad.make_dual(x.clone(), t) for x, t in pairs]
            pushed = [forward_ad.unpack_dual(y).tangent for y in function(*duals)]
        outputs = function(*(x.requires_grad_() for x in point))
        for y, cotangent in zip(outputs, cotangents, strict=True):
            if y.requires_grad and cotangent is not None:
                y.backward(cotangent.to(y.dtype), retain_graph=True)
        return outputs, [x.grad for x in point], pushed


class _Narrow(Torch):
    """In the arrays' own dtypes."""

    @staticmethod
    def from_numpy(array):
        return to_tensor(array.copy()).cpu()

    @staticmethod
    def to_numpy(tensor):
        return tensor.double().numpy(force=True)


def assert_errs_as_pytorch(case, target):
    """No result's largest error is above twice that of PyTorch in the same dtype."""
    exact, theirs = case.expected(), replace(case, oracle=_Narrow(case.oracle.function)).expected()
    for key, ours in case.run(target).items():
        if ours is None and exact[key] is None:
            continue
        assert ours.dtype == case.inputs[0].dtype, key
        errors = [abs(widened(own) - exact[key]).max() for own in (ours, theirs[key])]
        assert errors[0] <= 2 * errors[1], key
