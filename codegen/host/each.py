"""Runs an op that overwrites lists: its ordinary plans for each member, in packed launches."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from nuvecgen.codegen.host.backend import Backend
from nuvecgen.codegen.host.call import CheckedCall
from nuvecgen.codegen.host.expressions import Json
from nuvecgen.codegen.host.interpreter import Named, run_plan, saved_results
from nuvecgen.codegen.host.joining import _members
from nuvecgen.codegen.host.lists import ListCall, Run, list_names
from nuvecgen.codegen.host.members import _as_lists, _checked_members, _keep_apart, _per_member
from nuvecgen.codegen.host.mps import Mps
from nuvecgen.codegen.host.packing import Packer
from nuvecgen.codegen.host.steps import Framework, Step

Check = Callable[[Sequence[Any]], CheckedCall]


@dataclass(frozen=True)
class _Done(Step):
    """A step whose first run has been made already."""

    ready: list[tuple[Any, ...]] = field(default_factory=list, compare=False)

    def run(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        return self.ready.pop() if self.ready else super().run(arrays)


class EachCall:
    def __init__(self, interface: Json, inputs: Sequence[Any], check: Check, run: Run) -> None:
        self._run, self._given, self._lists = run, inputs, list_names(interface)
        self._inputs, self._outputs = (
            [tensor["name"] for tensor in interface[side]] for side in ("inputs", "outputs")
        )
        self._overwrites = interface["overwrites"]

        def checked(member: Sequence[Any]) -> tuple[CheckedCall, list[Any]]:
            call = check(member)
            return call, [*map(call.arrays(member).get, self._inputs)]

        declared = enumerate(interface["inputs"])
        scalars = [at for at, own in declared if not own["shape"] and "list" not in own]
        members = _members(self._inputs, self._lists, inputs)
        self._calls, self._members = _checked_members(members, scalars, checked)
        self._library = self._calls[0].library

    def _named(self, member: Sequence[Any]) -> dict[str, Any]:
        return {name: x for name, x in zip(self._inputs, member, strict=True) if x is not None}

    def forward(self) -> tuple[Any, ...]:
        library, given = self._library, [x for own in self._members for x in own if x is not None]
        is_tracked = isinstance(library, Framework) and library.is_tracked(given)
        # MLX's transforms can be given their rules after the launches. PyTorch's cannot.
        is_packed = isinstance(library, Backend) and not (is_tracked and isinstance(library, Mps))
        direct = [is_packed] * len(self._members)
        if is_packed and isinstance(library, Mps):
            direct = _keep_apart(self._inputs, self._overwrites.values(), self._members)
            targets = [self._named(m)[n] for m in self._members for n in self._overwrites.values()]
            library.module.autograd.graph.increment_version(targets)
        backend: Any = library
        overwrites = self._overwrites if is_packed and backend.can_write(given) else {}

        packer: Any = Packer(backend)
        found: list[Named] = []
        for call, member, is_direct in zip(self._calls, self._members, direct, strict=True):
            arrays = self._named(member)
            packer.next_member()
            if is_direct:
                arrays |= {output: arrays[name] for output, name in overwrites.items()}
                wanted = [*self._outputs, *(saved_results(call) if is_tracked else ())]
                found.append(run_plan(packer, call, "forward", arrays, wanted))
            else:
                found.append(self._run(call, "forward", arrays, self._outputs))
        packer.flush()

        for at in (at for at, is_direct in enumerate(direct) if is_direct):
            found[at] = made = {name: backend.result(own) for name, own in found[at].items()}
            if is_tracked:
                arrays, ready = self._named(self._members[at]), [(*made.values(),)]
                step = _Done(backend, self._calls[at], "forward", (*arrays,), (*made,), ready=ready)
                found[at] = step.apply([*arrays.values()])
        return tuple([own[name] for own in found] for name in self._outputs)

    def jvp(self, tangents: Sequence[Any]) -> tuple[Any, ...]:
        names = self._inputs
        members = _members([*names, *names], self._lists, [*self._given, *tangents])
        seeds = [member[len(names) :] for member in members]
        return self._derivative("jvp", "tangent_", names, seeds, self._outputs, self._outputs)

    def vjp(self, cotangents: Sequence[Any], wanted: Collection[str]) -> tuple[Any, ...]:
        """A list has a list of gradients. Another input has the sum over the members."""
        seeds = _per_member(self._outputs, cotangents, len(self._members))
        wanted = self._calls[0].given.intersection(wanted)
        found = self._derivative("vjp", "grad_", self._outputs, seeds, self._inputs, wanted)

        def gradient(name: str, parts: Any) -> Any:
            if parts is None or name in self._lists:
                return parts
            present = [part for part in parts if part is not None]
            stacked, dtype = self._library.module.stack(present), self._calls[0].dtype_of(name)
            return self._library.sum(stacked, (0,), (*present[0].shape,), dtype)

        return tuple(map(gradient, self._inputs, found))

    def _derivative(
        self,
        mode: str,
        prefix: str,
        sources: Sequence[str],
        seeds: Sequence[Sequence[Any]],
        targets: Sequence[str],
        wanted: Collection[str],
    ) -> tuple[Any, ...]:
        found = []
        for call, member, own in zip(self._calls, self._members, seeds, strict=True):
            arrays = self._named(member) | call.seeds(prefix, sources, own)
            made = self._run(call, mode, arrays, [prefix + n for n in targets if n in wanted])
            found.append([made.get(prefix + name) for name in targets])
        return _as_lists(found)


def list_call(
    interface: Json, inputs: Sequence[Any], check: Check, run: Run
) -> ListCall | EachCall:
    return (ListCall if "joined" in interface else EachCall)(interface, inputs, check, run)
