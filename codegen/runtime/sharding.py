"""Runs an op on the shards of DTensors."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch

from nuvecgen.codegen.host.dims import _labels
from nuvecgen.codegen.runtime.call import _Call, _traced
from nuvecgen.codegen.runtime.declaration import _Declaration
from nuvecgen.codegen.runtime.tensors import _Results
from nuvecgen.codegen.runtime.views import _as_views


def _on_mesh(names: Sequence[str], operands: Sequence[Any]) -> tuple[Any, dict[int, Any]]:
    """The mesh, and each tensor as a DTensor on it, by its position."""
    from torch.distributed.tensor import DTensor

    mesh = next(x.device_mesh for x in operands if isinstance(x, DTensor))
    tensors: dict[int, DTensor] = {}
    for at, x in enumerate(operands):
        if isinstance(x, DTensor) and x.device_mesh == mesh:
            tensors[at] = x
        elif isinstance(x, DTensor) or (isinstance(x, torch.Tensor) and x.ndim):
            raise TypeError(f"`{names[at]}` must be a DTensor on {mesh}, as the other tensors are")
        elif isinstance(x, torch.Tensor):
            tensors[at] = DTensor.from_local(x, mesh)
    return mesh, tensors


class _Cuts:
    """For each dimension of a mesh, the axis of a call that stays sharded along it, or None.

    An axis is given as its dimension and its place there from the end.
    """

    def __init__(self, call: _Call, mesh: Any, dims: Collection[str]) -> None:
        self.call, self.mesh, self.dims = call, mesh, dims
        self.chosen: list[Any] = [None] * mesh.ndim

    def axes(self, name: str) -> dict[tuple[str, int], int]:
        """Those of a tensor's axes that may be sharded."""
        shape = self.call.own_shape(name)
        labels = _labels(self.call.patterns[name], len(shape))[-len(shape) :] if shape else ()
        found = {(d, -labels[at:].count(d)): at for at, d in enumerate(labels) if d in self.dims}
        return {(d, i): at for (d, i), at in found.items() if shape[at] == self.call.axes[d][i]}

    def follow(self, name: str, tensor: Any, dims: Collection[str]) -> None:
        """Chooses the axes of these dimensions that it is sharded along, where none is chosen."""
        from torch.distributed.tensor import Shard

        axes = [(key, Shard(axis)) for key, axis in self.axes(name).items() if key[0] in dims]
        for i, placement in enumerate(tensor.placements):
            cut = (key for key, shard in axes if placement == shard)
            self.chosen[i] = self.chosen[i] or next(cut, None)

    def placements(self, name: str, summed: Collection[str] = ()) -> tuple[Any, ...]:
        """It is a partial sum over each of the `summed` dimensions that it lacks."""
        from torch.distributed.tensor import Partial, Replicate, Shard

        own = {key: Shard(axis) for key, axis in self.axes(name).items()}
        return tuple(
            own.get(key, Partial() if key and key[0] in summed else Replicate())
            for key in self.chosen
        )

    def placed(self, name: str, tensor: Any) -> Any:
        needed = self.placements(name)
        return tensor if tensor.placements == needed else tensor.redistribute(self.mesh, needed)

    def joined(self, name: str, shard: Any, summed: Collection[str], view: Any = None) -> Any:
        from torch.distributed.tensor import DTensor

        if view is None:
            view, shard = torch.empty(self.call.own_shape(name), device="meta"), shard.contiguous()
        own = self.placements(name, summed)
        return DTensor.from_local(shard, self.mesh, own, shape=view.shape, stride=view.stride())


def _sharded(
    op: _Declaration,
    mode: str,
    operands: Sequence[Any],
    params: Sequence[Any],
    serve: Callable[[Sequence[Any]], _Results],
) -> _Results:
    """They stay sharded only along an independent dimension. The gradient of a tensor that lacks
    it, or was broadcast along it, is a partial sum."""
    (names, targets), local, wholes = op.modes[mode], list(operands), list(operands)
    mesh, tensors = _on_mesh(names, operands)
    cuts = _Cuts(_traced(op, operands, params), mesh, op.independent)
    for at, x in tensors.items():
        cuts.follow(names[at], x, op.independent)
    for at, x in tensors.items():
        x = cuts.placed(names[at], x)
        wholes[at] = torch.empty_strided(x.shape, x.stride(), device="meta")
        local[at] = x.to_local(grad_placements=cuts.placements(names[at], op.independent))
    found = _as_views(cuts.call, wholes, True) if mode == "forward" else ()
    views = dict(zip(targets, found, strict=False))
    return tuple(
        None if shard is None else cuts.joined(name, shard, op.independent, views.get(name))
        for name, shard in zip(targets, serve(local), strict=True)
    )
