"""Cuts an op whose classes are sharded into phases, between which the devices join their shares.

A share is what one shard gives to a reduction along the classes, or to a `take` from them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.classes import class_dim, crosses
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.dtypes import BOOL, REAL
from nuvecgen.codegen.graph.function import Signature
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.graph.program import PREFIXES, Buffer, Program, Programs, Result, roots_of
from nuvecgen.codegen.schedule.agreement import compared
from nuvecgen.codegen.schedule.followers import as_follower, shift_of
from nuvecgen.codegen.schedule.names import UniqueNames, barrier_names
from nuvecgen.codegen.schedule.plan import Plan
from nuvecgen.codegen.schedule.scheduler import memory_order, schedule_beside

_START, _WHOLE = build.size("shard_start"), build.size("all_classes")
# The operands that a node is linear in.
_LINEAR = {"add": (0, 1), "subtract": (0, 1), "where": (1, 2)}
_LINEAR_IN_FIRST = ("negative", "divide", "take", "scatter")


@dataclass(frozen=True)
class Share:
    result: Result
    join: str
    """A reduction, or `keep` for a value that stays on its device."""
    phase: int
    peak: Share | None = None
    """The shard's own maximum, against which its exponentials were taken."""


@dataclass(frozen=True)
class Phase:
    plan: Plan
    shares: tuple[Share, ...]
    """The last phase has none, and gives the mode's results."""


@dataclass(frozen=True)
class Sharded:
    dim: str
    forward: tuple[Phase, ...]
    vjp: tuple[Phase, ...]
    partial: tuple[str, ...]
    """The inputs whose gradients are left as one term for each shard."""
    is_indexed: bool
    """Whether it matters where a shard starts."""


def in_shards(signature: Signature, programs: Programs) -> Sharded | None:
    dim = class_dim(signature, programs)
    if dim is None:
        return None
    cutter = _PhaseCutter(signature, programs, dim)
    forward = cutter.cut(programs.forward)
    steps = [*forward, *(cutter.cut(programs.vjp) if programs.vjp.results else ())]
    plans = schedule_beside(signature, programs, [own for own, _ in steps], cutter.taken)
    phases = [Phase(plan, shares) for plan, (_, shares) in zip(plans, steps, strict=True)]
    is_indexed = _START in walk(roots_of(*(program for program, _ in steps)))
    count = len(forward)
    return Sharded(dim, (*phases[:count],), (*phases[count:],), (*cutter.partial,), is_indexed)


class _PhaseCutter:
    def __init__(self, signature: Signature, programs: Programs, dim: str) -> None:
        self.dim, self.order = dim, memory_order(signature)
        tensors = (*signature.inputs, *signature.outputs)
        taken = [prefix + tensor.name for tensor in tensors for prefix in PREFIXES]
        self.taken = UniqueNames([*taken, *(param.name for param in signature.params)])
        roots = roots_of(programs.forward, programs.vjp)
        self.names = programs.vjp.names | programs.forward.names
        self.labels = barrier_names(roots, self.names)
        self.need = needs((root, build.TRUE) for root in roots)
        self.exact = {node for node in compared(roots) if dim in node.dims}
        self.local: dict[Node, Node] = {}
        """Each value, from this shard's tensors and the joined shares."""
        self.shares: dict[Node, Share] = {}
        self.joined: list[Buffer] = []
        self.partial: list[str] = []

    def cut(self, program: Program) -> list[tuple[Program, tuple[Share, ...]]]:
        """Once for the forward pass, and then for the VJP, which reads what that has joined."""
        self.shares, waits = {}, dict.fromkeys(self.local, 0)
        conditions = (result.buffer.when for result in program.results)
        for node in walk([*roots_of(program), *conditions]):
            if node not in self.local:
                waits[node] = max(map(waits.__getitem__, node.args), default=0)
                self.local[node] = self._on_shard(node, waits)
            if node in self.shares:
                waits[node] = self.shares[node].phase + 1
            if node in self.names:
                self.names.setdefault(self.local[node], self.names[node])

        terms = self._terms(roots_of(program)) if program.mode == "vjp" else {}
        results = []
        for result in program.results:
            buffer, value = result.buffer, self.local[result.value]
            if result.value in terms and self.dim not in buffer.dims:
                self.partial.append(buffer.like)
                value = terms[result.value]
            results.append(Result(replace(buffer, when=self.local[buffer.when]), value))

        steps = []
        for shares in (*self._phases(results), ()):
            self.names |= {share.result.value: share.result.buffer.name for share in shares}
            own = tuple(share.result for share in shares) or tuple(results)
            inputs = (*program.inputs, *self.joined)
            steps.append((Program(program.mode, inputs, own, dict(self.names)), shares))
            self.joined += [replace(share.result.buffer, when=build.TRUE) for share in shares]
        return steps

    def _phases(self, results: Sequence[Result]) -> list[tuple[Share, ...]]:
        """The shares that the results lead back to."""
        by_name = {share.result.buffer.name: share for share in self.shares.values()}

        def operands(node: Node) -> Sequence[Node]:
            share = by_name.get(node.name) if node.op == "input" else None
            if share is None:
                return node.args
            return [share.result.value, *([_read(share.peak)] if share.peak else [])]

        reached = walk((result.value for result in results), operands)
        used = [share for share in self.shares.values() if _read(share) in reached]
        numbers = sorted({share.phase for share in used})
        return [tuple(share for share in used if share.phase == number) for number in numbers]

    def _on_shard(self, node: Node, waits: Mapping[Node, int]) -> Node:
        args, index = [self.local[arg] for arg in node.args], build.index(self.dim)
        if node is build.size(self.dim):
            return _WHOLE
        if node is index:
            return build.add(index, _START)
        if node.op == "equal" and node.args[0] is index and self.dim not in args[1].dims:
            return build.apply("equal", index, build.subtract(args[1], _START))
        if node.op == "scatter" and self.dim in node.into:
            at = 1 + node.into.index(self.dim)
            args[at] = build.subtract(args[at], _START)
        if node in self.exact:
            # Each phase would add its terms in another order, and then none might be the maximum.
            return self._share(node, build.rebuild(node, args), "keep", waits[node])
        if not crosses(node, self.dim):
            return build.rebuild(node, args)
        if node.op == "take":
            picked = self._share(node, self._picked(node), "sum", waits[node])
            return build.convert(picked, node.type)
        return self._rescaled(node, waits) or self._share(
            node, build.rebuild(node, args), node.name, waits[node]
        )

    def _picked(self, take: Node) -> Node:
        """One shard has the position, and the others give zero."""
        at = {dim: self.local[position] for dim, position in build.positions(take).items()}
        at[self.dim] = build.subtract(at[self.dim], _START)
        value = build.take(self.local[take.args[0]], at)
        value = build.convert(value, REAL) if value.type == BOOL else value
        return build.where(build.in_range(at[self.dim], self.dim), value, build.zero_like(value))

    def _rescaled(self, total: Node, waits: Mapping[Node, int]) -> Node | None:
        """A sum of exponentials need not wait for the maximum: the join corrects each share."""
        own = as_follower(total)
        peak = own and self.shares.get(own.center)
        if not (own and peak and own.weight and own.center is own.leader):
            return None
        is_ready = waits.get(own.weight, 0) <= peak.phase and total.dims == own.leader.dims
        if not is_ready or own.power.op != "exp":
            return None
        exponent = build.subtract(self.local[own.element], shift_of(peak.result.value))
        term = build.multiply(self.local.get(own.weight, own.weight), build.apply("exp", exponent))
        return self._share(total, build.reduce("sum", term, total.over), "sum", peak.phase, peak)

    def _share(
        self, node: Node, value: Node, join: str, phase: int, peak: Share | None = None
    ) -> Node:
        name = self.taken.new(self.labels.get(node, "picked"))
        when = build.substitute([build.all_of(self.need[node])], {build.size(self.dim): _WHOLE})[0]
        dims = tuple(sorted(node.dims, key=self.order.index))
        buffer = Buffer(name, value.type.name, dims, when=when)
        self.shares[node] = Share(Result(buffer, value), join, phase, peak)
        return _read(self.shares[node])

    def _terms(self, roots: Sequence[Node]) -> dict[Node, Node]:
        """This shard's term of each value that is linear in sums along the classes."""
        terms: dict[Node, Node] = {}
        for node in walk(roots):
            is_sum = (node.op, node.name) == ("reduce", "sum")
            if crosses(node, self.dim):
                if (share := self.shares.get(node)) and share.join == "sum" and not share.peak:
                    terms |= {node: share.result.value} if node.type == REAL else {}
                continue
            places = (0,) if is_sum or node.op in _LINEAR_IN_FIRST else _LINEAR.get(node.op, ())
            if node.op == "multiply":
                places = (int(node.args[0] not in terms),)
            live = [at for at in places if not build.is_const(node.args[at], 0)]
            if live and all(node.args[at] in terms for at in live) and self.dim not in node.dims:
                args = [terms[a] if at in live else self.local[a] for at, a in enumerate(node.args)]
                terms[node] = build.rebuild(node, args)
        self.names |= {term: self.names[node] for node, term in terms.items() if node in self.names}
        return terms


def _read(share: Share) -> Node:
    buffer = share.result.buffer
    return build.tensor(buffer.name, buffer.dims, share.result.value.type)
