"""Whether a candidate's results are the rule's, up to the order in which sums are rounded."""

from __future__ import annotations

from collections.abc import Collection

import torch


def agrees(found: torch.Tensor, wanted: torch.Tensor, inputs: Collection[torch.dtype]) -> bool:
    if not (wanted.is_floating_point() or wanted.is_complex()):
        return torch.equal(found, wanted)
    # A float32 result of 16-bit inputs may come from tiles that were rounded to 16 bits.
    dtypes = [wanted.dtype, *(d for d in inputs if d in (torch.float16, torch.bfloat16))]
    epsilon = max(torch.finfo(dtype).eps for dtype in dtypes)
    tolerance = epsilon * (2 if epsilon > 1e-4 else 1024)
    found, wanted = _reals(found), _reals(wanted)
    size = wanted.abs().nan_to_num(0, 0)
    # Where terms cancel, the error follows their size, which the neighbours stand for.
    allowed = tolerance * (size + size.mean(-1, keepdim=True) + size.mean())
    is_same = (found == wanted) | (found.isnan() & wanted.isnan())
    return bool((is_same | ((found - wanted).abs() <= allowed.nan_to_num(0, 0))).all())


def _reals(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_complex():
        return torch.view_as_real(tensor[None].resolve_conj()).flatten(-2)
    return tensor[None] if tensor.dtype == torch.float64 else tensor[None].float()
