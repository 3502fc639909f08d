"""Runs an op on the shards of DTensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from nuvecgen.codegen.host.dims import _labels
from nuvecgen.codegen.runtime.call import _traced
from nuvecgen.codegen.runtime.declaration import _Declaration
from nuvecgen.codegen.runtime.tensors import _Results
from nuvecgen.codegen.runtime.views import _as_views


def _sharded(
    op: _Declaration,
    mode: str,
    operands: Sequence[Any],
    params: Sequence[Any],
    serve: Callable[[Sequence[Any]], _Results],
) -> _Results:
    """They stay sharded only along an independent dimension. The gradient of a tensor that lacks
    it, or was broadcast along it, is a partial sum."""
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

    (names, targets), local = op.modes[mode], list(operands)
    mesh = next(x.device_mesh for x in operands if isinstance(x, DTensor))
    tensors: dict[int, DTensor] = {}
    for at, x in enumerate(operands):
        if isinstance(x, DTensor) and x.device_mesh == mesh:
            tensors[at] = x
        elif isinstance(x, DTensor) or (isinstance(x, torch.Tensor) and x.ndim):
            raise TypeError(f"`{names[at]}` must be a DTensor on {mesh}, as the other tensors are")
        elif isinstance(x, torch.Tensor):
            tensors[at] = DTensor.from_local(x, mesh)
    call = _traced(op, operands, params)

    def axes(name: str) -> dict[tuple[str, int], int]:
        """Each axis that may be sharded, as its dimension and its place there from the end."""
        shape = call.own_shape(name)
        labels = _labels(call.patterns[name], len(shape))[-len(shape) :] if shape else ()
        found = {
            (d, -labels[at:].count(d)): at for at, d in enumerate(labels) if d in op.independent
        }
        return {(d, i): at for (d, i), at in found.items() if shape[at] == call.axes[d][i]}

    chosen: list[Any] = [None] * mesh.ndim
    for at, x in reversed(tensors.items()):
        for i, placement in enumerate(x.placements):
            cut = (key for key, axis in axes(names[at]).items() if placement == Shard(axis))
            chosen[i] = next(cut, chosen[i])

    def placements(name: str, otherwise: Any) -> tuple[Any, ...]:
        own = {None: Replicate()} | {key: Shard(axis) for key, axis in axes(name).items()}
        return tuple(own.get(key, otherwise) for key in chosen)

    def joined(name: str, shard: torch.Tensor) -> DTensor:
        whole = views.get(name)
        if whole is None:
            whole, shard = torch.empty(call.own_shape(name), device="meta"), shard.contiguous()
        own = placements(name, Partial())
        return DTensor.from_local(shard, mesh, own, shape=whole.shape, stride=whole.stride())

    wholes = list(operands)
    for at, x in tensors.items():
        if x.placements != (needed := placements(names[at], Replicate())):
            x = x.redistribute(mesh, needed)
        wholes[at] = torch.empty_strided(x.shape, x.stride(), device="meta")
        local[at] = x.to_local(grad_placements=placements(names[at], Partial()))
    views = dict(
        zip(targets, _as_views(call, wholes, True) if mode == "forward" else (), strict=False)
    )
    results = zip(targets, serve(local), strict=True)
    return tuple(None if shard is None else joined(name, shard) for name, shard in results)
