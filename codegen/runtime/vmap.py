"""The rule for vmap: one call for all samples where the op allows it, and else one for each."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from nuvecgen.codegen.host.dims import _labels
from nuvecgen.codegen.host.seeds import _reseeded, _sample_numbers, _sample_seed
from nuvecgen.codegen.runtime.call import _Call, _traced
from nuvecgen.codegen.runtime.declaration import _Declaration, _Names
from nuvecgen.codegen.runtime.tensors import _PRIVATE, _Results

_Apply = Callable[..., _Results]
# A tensor, and the axis along which it holds the samples.
_Pairs = Sequence[tuple[Any, int | None]]
_Mapped = tuple[_Results, tuple[int | None, ...]]


def _seed_params(op: _Declaration) -> list[str]:
    return [name for name in op.seeds or () if name in op.params]


def _drawing_apart(op: _Declaration, inputs: Sequence[Any], seeds: _Names) -> list[Any]:
    """Under `randomness="different"`, a tensor of seeds gets other values for each sample."""
    samples = _sample_numbers(_PRIVATE, seeds)
    pairs = zip(op.inputs, inputs, strict=True)
    found = [_reseeded(_PRIVATE, x, samples) if name in seeds else x for name, x in pairs]
    # `_mapped` changes the params, and it runs only where an operand is mapped.
    at = next(at for at, x in enumerate(found) if x is not None)
    for sample in samples if _seed_params(op) else ():
        found[at] = torch.where(sample.to(found[at].device) >= 0, found[at], found[at])
    return found


def _sample_call(call: _Call, sample: int, tensors: Sequence[Any]) -> _Call:
    params = dict(zip(call.op.params, call.arguments, strict=True))
    params |= {n: _sample_seed(call.params[n], sample) % 2**63 for n in _seed_params(call.op)}
    return _traced(call.op, tensors, [*params.values()])


def _mapped(
    apply: _Apply, info: Any, call: _Call, mode: str, wanted: _Names, pairs: _Pairs
) -> _Mapped:
    """Each wanted result, and the axis along which it holds the samples."""
    op, size = call.op, info.batch_size
    # With no input mapped, this is a derivative of a draw that was made outside the vmap.
    has_mapped_input = any(at is not None for _, at in pairs[: len(op.inputs)])
    draws_apart = _seed_params(op) and info.randomness == "different" and size and has_mapped_input
    if not draws_apart and (dim := _dim_for_samples(call, mode, wanted, pairs)):
        return _folded(apply, size, dim, call, mode, wanted, pairs)
    if not size:
        pairs = [(t if at is None else t.sum(at, True, dtype=t.dtype), at) for t, at in pairs]
    samples = []
    for i in range(size or 1):
        own = [t if at is None else t.select(at, i) for t, at in pairs]
        samples.append(
            apply(_sample_call(call, i, own) if draws_apart else call, mode, wanted, *own)
        )
    results = [None if r[0] is None else torch.stack(r)[:size] for r in zip(*samples, strict=True)]
    return tuple(results), tuple(None if r is None else 0 for r in results)


def _dim_for_samples(call: _Call, mode: str, wanted: _Names, pairs: _Pairs) -> str | None:
    op, names = call.op, call.op.modes[mode][0]
    if len(pairs) != len(names):
        return None
    moving = [name for name, (_, at) in zip(names, pairs, strict=True) if at is not None]
    # A result that lacks the dimension would be summed over the samples.
    patterns = [op.shapes[op.like(name)] for name in (*moving, *wanted)]
    shared = [dim for dim in op.independent if all(dim in pattern for pattern in patterns)]
    if op.takes_any_rank:
        return "..." if "..." in shared else None
    is_whole = shared and all(call.shape(name) == shape for name, shape in call.shapes.items())
    return next((dim for dim in shared if is_whole and call.axes[dim]), None)


def _folded(
    apply: _Apply, size: int, dim: str, call: _Call, mode: str, wanted: _Names, pairs: _Pairs
) -> _Mapped:
    """The samples become a new first axis of `...`, or the slowest part of another dimension."""
    op, params = call.op, call.arguments

    def axis_of(name: str, rank: int) -> int:
        pattern = call.patterns[name]
        return (pattern if op.takes_any_rank else _labels(pattern, rank)).index(dim)

    tensors = []
    for name, (tensor, axis) in zip(map(op.like, op.modes[mode][0]), pairs, strict=True):
        if tensor is not None and dim in op.shapes[name]:
            tensor = tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)
            at = axis_of(name, tensor.ndim - 1)
            if op.takes_any_rank:
                lacking = len(call.shape(name)) + 1 - tensor.ndim
                tensor = tensor.movedim(0, at).unflatten(at, (size, *[1] * lacking))
            else:
                tensor = tensor.movedim(0, at).flatten(at, at + 1)
        tensors.append(tensor)
    if op.takes_any_rank:
        params = [_shifted(call, *param) for param in zip(op.params, params, strict=True)]

    whole = _traced(op, tensors, params)
    results, axes = [], []
    for name, result in zip(
        map(op.like, wanted), apply(whole, mode, wanted, *tensors), strict=True
    ):
        shape = call.own_shape(name)
        at = axis_of(name, len(shape))
        results.append(None if result is None else result.reshape(*shape[:at], size, *shape[at:]))
        axes.append(None if result is None else at)
    return tuple(results), tuple(axes)


def _shifted(call: _Call, name: str, value: Any) -> Any:
    """A param, once the samples have taken the first axis of `...`."""
    if call.op.params[name] not in ("axis", "axes"):
        return value
    if value is None:
        dim = call.op.chosen[name]
        first = max(p.index("...") for p in call.patterns.values() if dim in p and "..." in p)
        value = range(first, first + len(call.axes[dim]))
    if isinstance(value, Sequence):
        return tuple(axis + (axis >= 0) for axis in value)
    return value + (value >= 0)
