"""Rewrites a matrix state that decays by a scalar and gains an outer product, as matrix products.

The sequence is cut into chunks. Within one, each position attends to those before it, weighted by
the decay between them. Only the state between chunks is carried. Decays are multiplied, and never
divided or taken as logarithms, so they may underflow, be 0 or be negative.

The result is an ordinary graph, from which the kernels' derivatives are derived in turn.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from nuvecgen.codegen.derive.linear_states import LinearState, Read, linear_states
from nuvecgen.codegen.derive.linearize import PrimitiveRule
from nuvecgen.codegen.derive.programs import derive
from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.dtypes import BOOL, REAL
from nuvecgen.codegen.graph.function import Derived, Overload, Rules, Signature
from nuvecgen.codegen.graph.node import Names, Node, make
from nuvecgen.codegen.graph.placing import picked, placed, shifted
from nuvecgen.codegen.graph.program import PREFIXES, Cover, Programs

# A chunk stores about as many scores as it does states.
_SHORT, _LONG, _TILE = 64, 128, 16
_ZERO, _ONE = build.integer(0), build.integer(1)


def in_chunks(signature: Signature, programs: Programs, rule: PrimitiveRule) -> Programs:
    overload, covers, can_resume = _rewritten(signature, programs.overload)
    if not covers:
        return programs
    chunked = derive(signature, overload, rule, order=2 if programs.second else 1)
    if not can_resume:
        return replace(chunked, covers=covers)
    # Decoding has too few steps to be worth several launches.
    longest = reduce(partial(build.apply, "maximum"), (build.size(own.dim) for own in covers))
    is_short = make(
        "flag", (build.apply("less", longest, build.integer(_TILE)),), BOOL, name="short"
    )
    results = tuple(
        replace(own, value=build.where(is_short, own.value, other.value))
        for own, other in zip(programs.forward.results, chunked.forward.results, strict=True)
    )
    forward = replace(
        chunked.forward, results=results, names=programs.forward.names | chunked.forward.names
    )
    return replace(chunked, forward=forward, covers=covers)


def _rewritten(
    signature: Signature, overload: Overload
) -> tuple[Overload, tuple[Cover, ...], bool]:
    """A written rule speaks of the formula as it was, so an op that has one stays as it is."""
    names, outputs = dict(overload.names), [*overload.outputs]
    tensors = (*signature.inputs, *signature.outputs)
    taken = {prefix + own.name for own in tensors for prefix in PREFIXES}
    taken |= {param.name for param in signature.params}
    taken |= {dim for own in tensors for dim in own.dims} | {
        s.target.name for s in signature.derived
    }
    covers: dict[tuple[str, Node], Cover] = {}
    can_resume = False
    while overload.rules == Rules() and (state := next(linear_states(outputs, signature), None)):
        if (state.dim, state.reverse) not in covers:
            covers[state.dim, state.reverse] = _cover(state, taken)
        can_resume |= not build.is_const(state.initial, 0)
        chunked = _Chunked(state, covers[state.dim, state.reverse], names)
        outputs = cycles.substituted(outputs, chunked.replacements(), names)
    return replace(overload, outputs=tuple(outputs), names=names), (*covers.values(),), can_resume


def _cover(state: LinearState, taken: set[str]) -> Cover:
    def new(label: str) -> str:
        name = f"{state.dim}_{label}"
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    chunks, steps, sources = map(new, ("chunk", "step", "source"))
    size, tile = build.apply("maximum", build.size(state.dim), _ONE), build.integer(_TILE)
    is_large = build.apply("greater_equal", build.count(state.features), build.integer(_LONG**2))
    usual = build.where(is_large, build.integer(_LONG), build.integer(_SHORT))
    length = build.apply("minimum", usual, build.multiply(build.ceil_divide(size, tile), tile))
    sizes = (
        Derived(build.size(steps), length),
        Derived(build.size(sources), build.size(steps)),
        Derived(build.size(chunks), build.ceil_divide(size, build.size(steps))),
    )
    return Cover(state.dim, chunks, (steps, sources), sizes, state.features)


class _Chunked:
    """`steps` counts the positions of a chunk that read, and `sources` those that are read."""

    def __init__(self, state: LinearState, cover: Cover, names: Names) -> None:
        self.state, self.names, self.chunks = state, names, cover.chunks
        self.steps, self.sources = steps, sources = cover.within
        one = build.const(1, REAL)
        exists = build.in_range(self._position(steps), state.dim)
        decay = state.decay
        if build.is_const(state.initial, 0):
            # No state comes before the first, so its decay is unused, even if it is NaN.
            decay = build.where(build.is_first(state.dim, state.reverse), build.ZERO, decay)
        decay = self._named(build.where(exists, self._cut(decay, steps), one), "step_decay")
        is_same = build.apply("equal", build.index(steps), build.index(sources))
        between = build.recurrence(decay, build.convert(is_same, REAL), steps, build.FALSE)
        self.between = self._named(between, "decay_between")
        since = build.multiply(
            build.take(between, {sources: _ZERO}), build.take(decay, {steps: _ZERO})
        )
        self.since_start = self._named(since, "decay_since_start")
        last = {steps: build.subtract(build.size(steps), _ONE)}
        to_end = self._named(build.take(between, last), "decay_to_end")
        self.across = self._named(build.take(since, last), "chunk_decay")

        gain = build.multiply(self._cut(state.left, sources), to_end)
        gain = build.reduce("sum", build.multiply(gain, self._cut(state.right, sources)), [sources])
        self.gain = self._named(gain, "chunk_gain")
        is_first = build.is_first(self.chunks, build.FALSE)
        first = build.add(build.multiply(self.across, state.initial), gain)
        terms = gain if build.is_const(state.initial, 0) else build.where(is_first, first, gain)
        self.after = self._named(
            build.recurrence(self.across, terms, self.chunks, build.FALSE), "chunk_state"
        )
        before = shifted(self.after, self.chunks, is_earlier=True)
        if not build.is_const(state.initial, 0):
            before = build.add(before, build.where(is_first, state.initial, build.ZERO))
        self.before = self._named(before, "state_before")

    def replacements(self) -> dict[Node, Node]:
        last = build.take(self.after, {self.chunks: build.subtract(build.size(self.chunks), _ONE)})
        return dict.fromkeys(self.state.finals, last) | {
            own.total: own.finished(self._read(own)) for own in self.state.reads
        }

    def _read(self, read: Read) -> Node:
        keys, values = (self._cut(own, self.sources) for own in (read.keys, read.values))
        queries = self._cut(read.queries, self.steps)
        scores = self._named(
            build.reduce("sum", build.multiply(queries, keys), read.over), "chunk_scores"
        )
        weights = self._named(build.multiply(scores, self.between), "chunk_weights")
        within = build.reduce("sum", build.multiply(weights, values), [self.sources])
        decayed = self._named(build.multiply(queries, self.since_start), "decayed_queries")
        earlier = build.reduce("sum", build.multiply(decayed, self.before), read.over)
        total = build.add(
            self._named(within, "from_own_chunk"), self._named(earlier, "from_earlier_chunks")
        )
        return placed(
            total, (self.chunks, self.steps), {self.state.dim: self._position(self.steps)}
        )

    def _position(self, within: str) -> Node:
        start = build.multiply(build.index(self.chunks), build.size(self.steps))
        forward = build.add(start, build.index(within))
        backward = build.subtract(build.subtract(build.size(self.state.dim), _ONE), forward)
        return self._named(
            build.where(self.state.reverse, backward, forward),
            "step_at" if within == self.steps else "source_at",
        )

    def _cut(self, x: Node, within: str) -> Node:
        return picked(x, (self.chunks, within), {self.state.dim: self._position(within)})

    def _named(self, node: Node, name: str) -> Node:
        self.names.setdefault(node, name)
        return node
