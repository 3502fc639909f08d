"""An op whose classes stay sharded: devices join their shares of each reduction between phases."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from nuvecgen.codegen.runtime.call import _Call, _checked, _traced
from nuvecgen.codegen.runtime.declaration import _Launcher, _Names
from nuvecgen.codegen.runtime.op import _Op
from nuvecgen.codegen.runtime.operators import _blank, _define, _operator, _schema
from nuvecgen.codegen.runtime.sharding import _Cuts, _on_mesh
from nuvecgen.codegen.runtime.tensors import _is_sharded, _needs_gradient, _Results

# A launcher, and for each share that it gives: how it is joined, its dtype and its dimensions.
_Phase = tuple[_Launcher, Mapping[str, _Names]]


class _Sharded(NamedTuple):
    dim: str
    forward: tuple[_Phase, ...]
    vjp: tuple[_Phase, ...]
    peaks: Mapping[str, str] = {}
    """For each sum of exponentials, the shard's own maximum that they were taken against."""
    partial: _Names = ()
    """The inputs whose gradients are left as one term for each shard."""
    is_indexed: bool = False
    """Whether it matters where a shard starts."""


def _all_reduce(cuts: _Cuts, dim: str, join: str, share: torch.Tensor) -> Any:
    from torch.distributed.tensor import DTensor, Partial, Replicate

    if join in ("max", "min") and share.is_floating_point():
        # A collective may drop a NaN. These integers are in the floats' order, and NaN wins.
        word = torch.int64 if share.dtype == torch.float64 else torch.int32
        top = torch.iinfo(word).max
        bits = share.view(word).masked_fill(share.isnan(), top if join == "max" else -1)
        bits = _all_reduce(cuts, dim, join, torch.where(bits < 0, bits ^ top, bits))
        return torch.where(bits < 0, bits ^ top, bits).view(share.dtype)
    partial = Partial("product" if join == "prod" else join)
    placements = [partial if key and key[0] == dim else Replicate() for key in cuts.chosen]
    return DTensor.from_local(share, cuts.mesh, placements).full_tensor()


def _join(cuts: _Cuts, declared: Mapping[str, _Names], shares: Sequence[Any]) -> list[Any]:
    """One collective for each kind of join. Sums go last, since some wait for a maximum."""
    sharded, own = cuts.call.overload.sharded, dict(zip(declared, shares, strict=True))
    whole = dict(own)
    for join, is_float in itertools.product(("max", "min", "prod", "sum"), (True, False)):
        parts = {}
        for name, share in own.items():
            if (declared[name][0], share.is_floating_point()) == (join, is_float):
                peak = sharded.peaks.get(name)
                parts[name] = share * (own[peak] - whole[peak]).exp() if peak else share
        if parts:
            flat = torch.cat([part if is_float else part.long() for part in parts.values()])
            sizes = [part.numel() for part in parts.values()]
            joined = zip(
                parts, _all_reduce(cuts, sharded.dim, join, flat).split(sizes), strict=True
            )
            whole |= {name: part.to(own[name].dtype) for name, part in joined}
    return [*whole.values()]


class _HeadOp(_Op):
    def serve(
        self, mode: str, wanted: Sequence[str], operands: Sequence[Any], params: Sequence[Any]
    ) -> _Results:
        if mode == "jvp" or not _is_sharded(operands):
            return super().serve(mode, wanted, operands, params)
        return self.by_class(mode, wanted, operands, params, ())

    def by_class(
        self, mode: str, wanted: Any, operands: Sequence[Any], params: Any, saved: Sequence[Any]
    ) -> _Results:
        """`saved` has the forward pass's joined shares, if they were kept."""
        from torch.distributed.tensor import DTensor

        (names, targets), count = self.modes[mode], len(self.inputs)
        mesh, given = _on_mesh(names, operands)
        call, inputs = _checked(self, operands[:count], params, is_plain=False)
        is_tracked = self.is_differentiable and _needs_gradient([*given.values()])
        cuts = self.cuts(call, mesh, {names[at]: x for at, x in given.items() if at < count})
        # The phases have no second derivative.
        if cuts is None or (mode == "vjp" and is_tracked and self.order > 1):
            return super().serve(mode, wanted, operands, params)
        seeds = call.seeds("grad_", names[count:], operands[count:])
        if mode == "vjp":
            constant = call.overload.constant
            wanted = [n for n in targets if n in wanted and n in call.shapes and n not in constant]
            seeds = [None if n in constant else g for n, g in zip(self.outputs, seeds, strict=True)]
            if not (wanted and call.overload.sharded.vjp and any(g is not None for g in seeds)):
                return (None,) * count
        tensors = [*inputs, *seeds]
        for at, x in enumerate(tensors):
            if x is not None:
                whole = given[at] if at in given else DTensor.from_local(x, mesh)
                tensors[at] = cuts.placed(names[at], whole)
        with torch.set_grad_enabled(is_tracked):
            found = _InPhases.apply(self, cuts, mode, wanted, (*saved,), *tensors)
        return tuple(map(dict(zip(wanted, found, strict=True)).get, targets))

    def cuts(self, call: _Call, mesh: Any, inputs: Mapping[str, Any]) -> _Cuts | None:
        """The input of most axes that has the classes decides, so that it is never gathered."""
        sharded = call.overload.sharded
        if sharded is None or call.size[sharded.dim] == 0:
            return None
        cuts = _Cuts(call, mesh, (*self.independent, sharded.dim))
        owners = [name for name in inputs if sharded.dim in self.shapes[name]]
        for name in sorted(owners, key=lambda name: -inputs[name].ndim)[:1]:
            cuts.follow(name, inputs[name], [sharded.dim])
        for name, tensor in inputs.items():
            cuts.follow(name, tensor, cuts.dims)
        places = {key[1] for key in cuts.chosen if key and key[0] == sharded.dim}
        # Where the classes have several axes, only a cut of the first leaves them in one run.
        is_one_run = places == {-len(call.axes[sharded.dim])}
        return cuts if is_one_run or (len(places) == 1 and not sharded.is_indexed) else None

    def run_phases(
        self, cuts: _Cuts, mode: str, wanted: Any, tensors: Sequence[Any], shares: list[Any]
    ) -> list[Any]:
        """Gives the wanted results, and adds to `shares`. Wanting none skips the last phase."""
        call, sharded = cuts.call, cuts.call.overload.sharded
        key = next(key for key in cuts.chosen if key and key[0] == sharded.dim)
        start, length = 0, call.axes[sharded.dim][key[1]]
        for at in (at for at, own in enumerate(cuts.chosen) if own == key):
            step = (length + cuts.mesh.size(at) - 1) // cuts.mesh.size(at)
            skipped = torch.sym_min(step * cuts.mesh.get_local_rank(at), length)
            start, length = start + skipped, torch.sym_min(step, length - skipped)
        axes = [cuts.axes(name).get(key, -1) if name in call.shapes else -1 for name in self.inputs]
        cut = [key[1], start, length, call.axes[sharded.dim][key[1]], *axes]
        local = [t if t is None else t.to_local() for t in tensors]
        params, results = self.for_operator(call.arguments), []
        for number, (_, declared) in enumerate(getattr(sharded, mode)):
            if declared or wanted:
                operands = [number, *cut], [*local, *shares]
                results = self.phase_operator(mode, " ".join(wanted), *operands, *params)
                shares += _join(cuts, declared, results) if declared else ()
        return results

    def on_shard(
        self, runs: bool, mode: str, wanted: str, cut: Any, tensors: Any, *params: Any
    ) -> list[Any]:
        """One phase. Params and requirements go by all the classes, and kernels by the shard's."""
        (number, place, start, length, whole, *axes), inputs = cut, tensors[: len(self.inputs)]
        wholes = [
            t if at < 0 else t.new_empty(()).expand(*t.shape[:at], whole, *t.shape[at + 1 :])
            for t, at in zip(inputs, axes, strict=True)
        ]
        call = _traced(self, wholes, params)
        dim, sizes = call.overload.sharded.dim, [*call.axes[call.overload.sharded.dim]]
        call.size["all_classes"], sizes[place] = call.size[dim], length
        call.size["shard_start"] = start * math.prod(sizes[1:])
        call.axes[dim], call.size[dim] = tuple(sizes), math.prod(sizes)
        given = zip(self.inputs, inputs, strict=True)
        call.shapes = {name: tuple(t.shape) for name, t in given if t is not None}

        def blank(name: str) -> Any:
            if not declared:
                return _blank(call, name)
            _, dtype, *dims = declared[name]
            return call.scratch(math.prod(call.size[own] for own in dims), dtype)

        launcher, declared = getattr(call.overload.sharded, mode)[number]
        names = [*declared] or wanted.split()
        if not runs:
            return [*map(blank, names)]
        results = call.run(launcher, (False if mode == "forward" else (*wanted.split(),),), tensors)
        found = dict(zip(declared or self.modes[mode][1], results, strict=True))
        return [blank(name).zero_() if found[name] is None else found[name] for name in names]

    @functools.cached_property
    def phase_operator(self) -> Any:
        def define(name: str) -> None:
            _define(name, f"SymInt[] cut, {_schema(self, takes_numbers=False)}")
            torch.library.register_kernel(name, None, functools.partial(self.on_shard, True))
            torch.library.register_fake(name, functools.partial(self.on_shard, False))

        return _operator(f"{self.operator_name}_phase", define)


class _InPhases(torch.autograd.Function):
    """The op or its VJP, from DTensors that are placed as the phases need them."""

    @staticmethod
    def forward(
        ctx: Any, op: _HeadOp, cuts: _Cuts, mode: str, wanted: Any, saved: Any, *tensors: Any
    ) -> _Results:
        sharded, shares = cuts.call.overload.sharded, [*saved]
        if mode == "vjp" and not saved:
            op.run_phases(cuts, "forward", (), tensors[: len(op.inputs)], shares)
        results = op.run_phases(cuts, mode, wanted, tensors, shares)
        ctx.op, ctx.mode, ctx.params = op, mode, cuts.call.arguments
        ctx.set_materialize_grads(False)
        if mode == "forward":
            ctx.save_for_backward(*tensors, *shares)
        return tuple(
            cuts.joined(name, shard, cuts.dims if name in sharded.partial else op.independent)
            for name, shard in zip(wanted, results, strict=True)
        )

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> _Results:
        if ctx.mode == "vjp":
            raise RuntimeError("For a second derivative, build this op with `--order 2`.")
        op, saved = ctx.op, ctx.saved_tensors
        inputs, shares = saved[: len(op.inputs)], saved[len(op.inputs) :]
        needed = ctx.needs_input_grad[5:]
        wanted = [*itertools.compress(op.inputs, needed)]
        return *[None] * 5, *op.by_class("vjp", wanted, (*inputs, *seeds), ctx.params, shares)
