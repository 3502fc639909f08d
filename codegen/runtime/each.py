"""An op that overwrites lists, as an optimizer does. Elementwise members share their launches."""

import contextlib
import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import triton
import triton.language as tl

from nuvecgen.codegen.host.dims import _one_each
from nuvecgen.codegen.host.joining import _members
from nuvecgen.codegen.host.members import _as_lists, _checked_members, _keep_apart, _per_member
from nuvecgen.codegen.runtime.call import _Call, _checked
from nuvecgen.codegen.runtime.declaration import _Names
from nuvecgen.codegen.runtime.in_place import _InPlaceOp
from nuvecgen.codegen.runtime.operators import _operator, _packed, _schema, _unpacked
from nuvecgen.codegen.runtime.tensors import (
    _is_followed,
    _is_lazy,
    _is_plain,
    _is_sharded,
    _Results,
    _Tensors,
)
from nuvecgen.codegen.runtime.tiling import _cover, _Tiling

# The members' addresses and bounds are a launch's arguments, which may take 4096 bytes in all.
_MOST_MEMBERS = 64
_MOST_MEMBER_BYTES = 3072
# Bounds that outgrew 32 bits would each have another type, and so another compiled kernel.
_MOST_PACKED = 2**31 - 2**16


@triton.jit
def _find_member(starts: tl.tuple, tile: tl.constexpr) -> tl.tensor:
    # The members lie end to end along one row, and each starts a new tile.
    member = tl.zeros((), tl.int32)
    for at in tl.static_range(1, len(starts)):
        member = tl.where(tl.program_id(0) * tile >= starts[at], at, member)
    return member


@triton.jit
def _of_member(values: tl.tuple, member: tl.tensor) -> tl.tensor:
    found = values[0]
    for at in tl.static_range(1, len(values)):
        found = tl.where(member == at, values[at], found)
    return found


class _Planning(_Call):
    """Notes what a launcher would launch."""

    planned: list[Any]

    def launch(self, kernel: Any, tiling: _Tiling, tensors: _Tensors, /, **given: Any) -> None:
        self.planned.append((self, tiling, given))


def _is_flat(tensors: Sequence[torch.Tensor], may_be_permuted: bool) -> bool:
    """Whether they hold their elements in one order, with no gaps."""
    first, reach = tensors[0], 1
    if any(t.shape != first.shape for t in tensors) or first.numel() > _MOST_PACKED:
        return False
    if all(t.is_contiguous() for t in tensors):
        return True
    for stride, size in sorted(zip(first.stride(), first.shape, strict=True)):
        reach *= size if stride == reach else size == 1
    return may_be_permuted and reach > 0 and all(t.stride() == first.stride() for t in tensors)


class _EachOp(_InPlaceOp):
    def __init__(self, *arguments: Any, lists: _Names, **declared: Any) -> None:
        super().__init__(*arguments, **declared)
        self.lists, self.targets = lists, [*map(self.inputs.index, self.overwritten)]
        scalars = (name for name in self.inputs if not self.shapes[name] and name not in lists)
        self.scalars = [*map(self.inputs.index, scalars)]
        self.each_operator = _operator(f"{self.operator_name}_each", self.define_each)

    def apply(self, inputs: Sequence[Any], *params: Any) -> Any:
        members = _members(self.inputs, self.lists, inputs)
        operands = [x for member in members for x in member]
        for at in self.targets:
            if not all(isinstance(x, torch.Tensor) for x in inputs[at]):
                raise TypeError(f"`{self.inputs[at]}` is overwritten, so it must hold tensors")
        is_recorded = torch.is_grad_enabled() and any(
            isinstance(x, torch.Tensor) and x.requires_grad for x in operands
        )
        listed = (x for name, x in self.named(operands) if name in self.lists)
        has_numbers = not all(isinstance(x, torch.Tensor) for x in listed)
        written = [member[at] for member in members for at in self.targets]
        if not is_recorded and _is_plain(operands):
            found = self.overwrite_each(members, params)
        elif not is_recorded and _is_sharded(operands) and (shards := self.shards(members)):
            self.apply([[*own] if n in self.lists else own[0] for n, own in shards], *params)
            torch.autograd.graph.increment_version(written)
            found = []
        elif not (is_recorded or self.fresh or has_numbers or _is_followed(operands)):
            others = [None if n in self.overwritten else x for n, x in self.named(operands)]
            self.each_operator(written, *_packed(self, others, params))
            found = []
        else:
            if is_recorded and any(x.requires_grad and x.is_leaf for x in written):
                raise RuntimeError("A leaf that requires grad cannot change. Use torch.no_grad().")
            each = [_InPlaceOp.apply(self, member, *params) for member in members]
            each = each if len(self.outputs) > 1 else [(own,) for own in each]
            found = [dict(zip(self.outputs, own, strict=True)) for own in each]
        results = {name: [own[name] for own in found] for name in self.fresh}
        results |= {y: [*inputs[self.inputs.index(x)]] for y, x in self.overwrites.items()}
        return self.returned(tuple(results[name] for name in self.outputs))

    def named(self, operands: Sequence[Any]) -> list[tuple[str, Any]]:
        return [(self.inputs[at % len(self.inputs)], x) for at, x in enumerate(operands)]

    def shards(self, members: Sequence[Any]) -> list[tuple[str, Any]]:
        """Each input's local tensors, if the op is elementwise and each member is cut alike."""
        if self.fresh or not all(own.members for own in self.overloads.values()):
            return []
        for member in members:
            cut = [x for name, x in self.named(member) if self.shapes[name]]
            whole = [x for name, x in self.named(member) if not self.shapes[name]]
            if not all(hasattr(x, "placements") for x in cut):
                return []
            first = cut[0].device_mesh, cut[0].placements, cut[0].shape
            is_alike = all((x.device_mesh, x.placements, x.shape) == first for x in cut)
            placements = (p for x in (cut[0], *whole) for p in getattr(x, "placements", ()))
            if not is_alike or any(own.is_partial() for own in placements):
                return []
        local = ([x.to_local() if _is_sharded([x]) else x for x in own] for own in members)
        return [*zip(self.inputs, zip(*local, strict=True), strict=True)]

    def overwrite_each(self, given: Sequence[Any], params: Sequence[Any]) -> list[dict[str, Any]]:
        """Gives each member's new outputs by name. All are checked before any is changed."""
        check = functools.partial(_checked, self, params=params)
        calls, members = _checked_members(given, self.scalars, check)
        direct = _keep_apart(self.inputs, self.overwritten, members)
        found, alike = [], dict[Any, list[dict[str, Any]]]()
        for call, member, is_direct in zip(calls, members, direct, strict=True):
            own = dict(zip(self.inputs, member, strict=True))
            flat = [t for name, t in own.items() if self.shapes[name]]
            is_packed = is_direct and call.overload.members and _is_flat(flat, not self.fresh)
            if (
                len(members) == 1
                or not is_packed
                or any(t is not None and _is_lazy(t) for t in member)
            ):
                found.append(self.overwrite(member, params))
                continue
            found.append(own := own | {name: call.empty(name) for name in self.fresh})
            # One member that is not aligned would cost the others their vector accesses.
            is_aligned = flat[0].numel() % 16 == 0 and all(t.data_ptr() % 16 == 0 for t in flat)
            key = is_aligned, call.device, *(t is None or t.dtype for t in member)
            alike.setdefault(key, []).extend([own] if flat[0].numel() else [])
        for (_, device, *_), group in alike.items():
            with torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext():
                self.launch_together(group, params)
        torch.autograd.graph.increment_version([own[at] for own in members for at in self.targets])
        return found

    def launch_together(self, group: Sequence[dict[str, Any]], params: Sequence[Any]) -> None:
        """The launcher chooses a tiling and arguments as for one long row."""
        if not group:
            return
        like = []
        for name in self.inputs:
            t, rank = group[0][name], len(self.shapes[name])
            shape = (*[1] * (rank - 1), 2**16)[:rank]
            like.append(t if t is None else torch.empty(shape, dtype=t.dtype, device="meta"))
        planning: Any = copy.copy(_checked(self, like, params)[0])
        planning.__class__, planning.planned, planning.steps = _Planning, [], []
        planning.overload.forward(planning, False, *like)
        ((call, tiling, given),), (kernel, names) = planning.planned, planning.overload.members

        listed = [name for name in names if name in (*self.lists, *self.fresh)]
        most = min(_MOST_MEMBERS, _cover(_MOST_MEMBER_BYTES // (8 * len(listed) + 8) + 1) // 2)
        sized = self.overwritten[0]
        for pack, starts, total in _in_packs(group, sized, tiling["COLS"], most):
            # A few counts of members mean few compiles. Those that are added start past the end.
            spare = _cover(len(pack)) - len(pack)
            ends = [start + own[sized].numel() for start, own in zip(starts, pack, strict=True)]
            bounds = (*starts, *[total] * spare), (*ends, *ends[-1:] * spare)
            padded = [*pack, *pack[-1:] * spare]
            tensors = [tuple(t[n] for t in padded) if n in listed else pack[0][n] for n in names]
            grid = {"grid": (total // tiling["COLS"],)}
            arguments: Any = (*tensors, *bounds)
            _Call.launch(call, kernel, tiling | grid, arguments, **given)

    def vjp(self, inputs: Any, cotangents: Any, wrt: Any, *params: Any) -> _Results:
        """A list has a list of gradients. Another input has the sum over the members."""
        members = _members(self.inputs, self.lists, _one_each("inputs", inputs, self.inputs, 1))
        cotangents = _one_each("cotangents", cotangents, self.outputs, len(self.outputs))
        pairs = zip(members, _per_member(self.outputs, cotangents, len(members)), strict=True)
        found = _as_lists([_InPlaceOp.vjp(self, *pair, wrt, *params) for pair in pairs])
        return tuple(
            torch.stack([g for g in own if g is not None]).sum(0)
            if own and name not in self.lists
            else own
            for name, own in zip(self.inputs, found, strict=True)
        )

    def jvp(self, inputs: Any, tangents: Any, *params: Any) -> _Results:
        inputs = _one_each("inputs", inputs, self.inputs, 1)
        tangents = _one_each("tangents", tangents, self.inputs, 1)
        members = _members(self.inputs * 2, self.lists, inputs + tangents)
        return _as_lists([self.request("jvp", self.outputs, own, params) for own in members])

    def define_each(self, name: str) -> None:
        def on_device(targets: Any, *arguments: Any) -> None:
            (operands, params), count = _unpacked(self, *arguments), len(self.inputs)
            members = [operands[at : at + count] for at in range(0, len(operands), count)]
            places = ((member, at) for member in members for at in self.targets)
            for (member, at), target in zip(places, targets, strict=True):
                member[at] = target
            for member in members:
                for at in (at for at, own in enumerate(self.inputs) if own not in self.lists):
                    member[at] = members[0][at]
            self.overwrite_each(members, params)

        schema = f"(Tensor(a!)[] targets, {_schema(self, takes_numbers=True)}) -> ()"
        torch.library.custom_op(name, on_device, mutates_args=["targets"], schema=schema)


def _in_packs(
    group: Sequence[dict[str, Any]], name: str, tile: int, most: int
) -> Iterator[tuple[list[dict[str, Any]], list[int], int]]:
    """The members of each launch, where each starts, and where their tiles end."""
    pack, starts, total = list[dict[str, Any]](), list[int](), 0
    for member in group:
        room = -(-member[name].numel() // tile) * tile
        if pack and (len(pack) == most or total + room > _MOST_PACKED):
            yield pack, starts, total
            pack, starts, total = [], [], 0
        pack.append(member)
        starts.append(total)
        total += room
    yield pack, starts, total
