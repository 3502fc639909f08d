"""Tells whether an output can be written into the memory of an input."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from nuvecgen.codegen.host.dims import _Dims


def _check_fits(dims: _Dims, output: str, name: str) -> None:
    if name in dims.shapes and (shape := dims.shape(output)) != dims.shapes[name]:
        raise ValueError(
            f"`{output}` has shape {list(shape)}, so it cannot overwrite `{name}` of shape "
            f"{list(dims.shapes[name])}"
        )


def _may_overlap(tensor: Any) -> bool:
    reach = 0
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * (size - 1)
    return False


def _may_meet(a: Any, b: Any) -> bool:
    """Whether two PyTorch tensors reach into the same stretch of one storage."""

    def end(tensor: Any) -> Any:
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        return tensor.data_ptr() + (1 + sum((n - 1) * s for n, s in steps)) * tensor.itemsize

    # Meta tensors, which have no memory, all lie at address 0.
    is_shared = 0 != a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()
    return bool(is_shared and a.data_ptr() < end(b) and b.data_ptr() < end(a))


def _can_sum_to(low: int, high: int, terms: Sequence[tuple[int, int, int]]) -> bool:
    """Whether multiples of some steps, each with a least and a most, add up to [low, high]."""
    if not terms:
        return low <= 0 <= high
    (step, least, most), *rest = terms
    below, above = (sum(term[0] * term[end] for term in rest) for end in (1, 2))
    unit = math.gcd(*(term[0] for term in terms))
    counts = range(max(least, -((above - low) // step)), min(most, (high - below) // step) + 1)
    return high // unit * unit >= low and any(
        _can_sum_to(low - count * step, high - count * step, rest) for count in counts
    )


def _meet(a: Any, b: Any) -> bool:
    """Whether they have a byte in common, which interleaved halves of one tensor do not."""
    reach: dict[int, list[int]] = {}
    for side, t in enumerate((a, b)):
        for size, stride in zip(t.shape, t.stride(), strict=True):
            reach.setdefault(stride * t.itemsize, [0, 0])[side] += size - 1
    terms = sorted(((step, -n[1], n[0]) for step, n in reach.items() if step), reverse=True)
    gap = b.data_ptr() - a.data_ptr()
    return _can_sum_to(gap - a.itemsize + 1, gap + b.itemsize - 1, terms)


def _can_overwrite(tensors: Mapping[str, Any], names: Any) -> bool:
    """Whether kernels can write straight into these, of a call's PyTorch tensors."""
    others = [t for name, t in tensors.items() if t is not None and name not in names]
    targets = {name: tensors[name] for name in names if tensors[name].numel()}
    for name, t in targets.items():
        if any(n > 1 and stride == 0 for n, stride in zip(t.shape, t.stride(), strict=True)):
            raise ValueError(f"`{name}` is overwritten, so its elements cannot share memory")
    for (first, a), (name, b) in itertools.combinations(targets.items(), 2):
        if _may_meet(a, b) and _meet(a, b):
            raise ValueError(f"`{first}` and `{name}` are overwritten, and share memory")
    return not any(
        t.is_neg() or t.is_conj() or _may_overlap(t) or any(_may_meet(t, u) for u in others)
        for t in targets.values()
    )
