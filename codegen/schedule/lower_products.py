"""Lowers a stage of tiled products: passes along the depth, and then what follows from them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, REAL, Type
from nuvecgen.codegen.graph.node import Names, Node, make, walk
from nuvecgen.codegen.graph.primitive import Primitives
from nuvecgen.codegen.graph.products import factors
from nuvecgen.codegen.schedule import kernel as axes
from nuvecgen.codegen.schedule import skipping
from nuvecgen.codegen.schedule.addressing import Addressing, Run
from nuvecgen.codegen.schedule.contraction import sides
from nuvecgen.codegen.schedule.elements import Elements, identity_of, operands_of
from nuvecgen.codegen.schedule.kernel import (
    COL,
    DEPTH,
    DEPTH_T,
    LANE,
    ROW,
    Accumulator,
    Kernel,
    Sweep,
)
from nuvecgen.codegen.schedule.plan import Plan, Stage
from nuvecgen.codegen.schedule.products import is_inner
from nuvecgen.codegen.schedule.ranges import is_bounded

_TOTALS = ("reduce", "product")


def lower_products(plan: Plan, stage: Stage, primitives: Primitives) -> Kernel:
    return _Products(plan, stage, primitives).kernel()


class _Products:
    def __init__(self, plan: Plan, stage: Stage, primitives: Primitives) -> None:
        assert stage.contraction is not None
        self.plan, self.stage, self.tiles, self.primitives = (
            plan,
            stage,
            stage.contraction,
            primitives,
        )
        self.names: Names = {}
        self.rows: Run = stage.frame.rows, build.index(ROW)
        cols: Run = stage.frame.cols, build.index(COL)
        self.depth: Run = self.tiles.depth, build.index(DEPTH)
        self.left = self._layout(self.rows, self.depth)
        self.right = self._layout((self.tiles.depth, build.index(DEPTH_T)), cols)
        self.result = self._layout(self.rows, cols)
        self.finished: dict[Node, Node] = {}
        self.passes: dict[Node, int] = {}
        """How many passes must end before each value is known."""
        self.totals: defaultdict[int, list[Node]] = defaultdict(list)
        self.accumulators: defaultdict[int, list[Accumulator]] = defaultdict(list)
        self.running: dict[Node, Accumulator] = {}

    def kernel(self) -> Kernel:
        writes, frame = self.stage.writes, self.stage.frame
        for node in walk((n for write in writes for n in write.nodes), operands_of):
            self.passes[node] = max((self.passes[arg] for arg in operands_of(node)), default=0)
            if is_inner(node):
                self.finished[node] = self._inner(node)
            elif node.op in _TOTALS:
                self.finished[node] = self._total(node)
            if node in self.finished:
                self.names.setdefault(self.finished[node], self.plan.names[node])

        stores = []
        for write in writes:
            for node in write.nodes:
                self._lower(self.result, node)
            is_per_row = write.is_per_row(frame)
            store = self.result.store(write, (ROW,) if is_per_row else (ROW, COL))
            stores.append(_by_first_tile(store) if is_per_row and frame.cols else store)
        sweeps = tuple(
            Sweep(tuple(self.accumulators[number]), bounds=self._bounds(self.totals[number]))
            for number in sorted(self.accumulators)
        )
        return Kernel(self.plan, self.stage, sweeps, tuple(stores), (), (), self.names, frozenset())

    def _layout(self, *runs: Run) -> Elements:
        """A way to see a value as a tile: which dimensions its two axes run over."""
        fixed = [(self.tiles.batch, axes.MATRIX), (self.tiles.laps, axes.LAP)]
        fixed += [((self.stage.pieces.dim,), axes.PIECE)] if self.stage.pieces else []
        # An inner product may sum over a dimension that is fixed around it, so runs come last.
        everything = [*((dims, build.index(axis)) for dims, axis in fixed), *runs]
        addressing = Addressing(self.plan, self.stage, self.names, everything)
        for dims, index in runs:
            if index.name in axes.IN_LOOP:
                exists = addressing.extents[index.name] = build.apply(
                    "less", index, self.plan.count(dims)
                )
                self.names[exists] = f"{index.name}_inside"
        return Elements(self.plan, self.stage, addressing, self.names)

    def _lower(self, layout: Elements, root: Node, given: dict[Node, Node] | None = None) -> Node:
        """With `given`, some values stand in for others, and nothing is remembered."""
        done = layout.lowered if given is None else dict(given)
        done.update(self.finished)
        for node in walk([root], lambda node: () if node in done else operands_of(node)):
            if node not in done:
                done[node] = layout.element(node, [done[arg] for arg in operands_of(node)])
                if node in self.plan.names:
                    self.names.setdefault(done[node], self.plan.names[node])
        return done[root]

    def _operand(self, layout: Elements, value: Node, axis: str) -> Node:
        """A tile that is zero past the end of the sum."""
        exists = layout.addressing.extents[axis]
        load, conditions = _selected(value)
        if load.op != "load" or exists not in build.terms("and", load.args[1]):
            return build.where(exists, value, build.ZERO)
        if any(not condition.dims <= load.dims for condition in conditions):
            return build.where(exists, value, build.ZERO)
        # A masked load fills in zeros itself, so the tile need not pass through registers.
        offset, mask = load.args[0], build.all_of([load.args[1], *conditions])
        filled = make("load", (offset, mask), REAL, name=load.name, value=True)
        self.names[filled] = self.names.get(load, load.name)
        return filled

    def _inner(self, node: Node) -> Node:
        batch, over = self.tiles.batch, (*self.tiles.laps, *self.tiles.depth)
        pair = sides(node, (*batch, *self.stage.frame.rows), (*batch, *over))
        assert pair is not None
        operands, bounded = [], self._are_bounded(node, ())
        for value, run, axis in zip(
            pair, (self.rows, self.depth), (axes.FEATURE, axes.FEATURE_T), strict=True
        ):
            layout = self._layout(run, (node.over, build.index(axis)))
            operands.append(self._operand(layout, self._lower(layout, value), axis))
        count, features = self.plan.count(node.over), (axes.FEATURE, axes.FEATURE_T)
        args, tile = (*operands, count), (ROW, DEPTH)
        return make("dots", args, REAL, over=features, into=tile, value=bounded)

    def _are_bounded(self, product: Node, weights: Collection[Node]) -> bool:
        return all(is_bounded(operand, self.plan.buffers, weights) for operand in product.args)

    def _total(self, node: Node) -> Node:
        term, other = node.args[0], None
        if node.op == "product":
            batch = self.tiles.batch
            pair = sides(node, (*batch, *self.stage.frame.rows), (*batch, *self.stage.frame.cols))
            assert pair is not None
            term, other = pair
        name = self.plan.names[node]
        state = self._state(f"{name}_so_far", node.type, (ROW, COL) if other else (ROW,))
        start, given, correction = state, None, None
        if follows := self._leader(node, term):
            power, leader = follows
            self.passes[node] = self.passes[leader] - 1
            element, center = (self._lower(self.left, arg) for arg in power.args[0].args)
            weight, decay, correction = self._rescaling(self.running[leader], element, center)
            start, given = build.multiply(state, decay), {power: weight}
            self.names.setdefault(weight, self.plan.names.get(power, "weight"))

        value = self._lower(self.left, term, given)
        if other:
            identity = build.ZERO
            left = self._operand(self.left, value, DEPTH)
            right = self._operand(self.right, self._lower(self.right, other), DEPTH_T)
            bounded = self._are_bounded(node, given or ())
            update = make("dot", (left, right, start), REAL, over=(DEPTH, DEPTH_T), value=bounded)
        else:
            primitive = self.primitives[node.name]
            identity = identity_of(primitive.identity, node.type)
            masked = build.where(self.left.addressing.extents[DEPTH], value, identity)
            tile = make("reduce", (masked,), node.type, name=node.name, over=(DEPTH,), into=(LANE,))
            update = build.apply(primitive.combine, start, tile)
            self.names.setdefault(tile, f"tile_{name}")
        when = build.all_of(self.left.need[node])
        self.running[node] = Accumulator(state, identity, update, when, is_per_row=other is None)
        self.accumulators[self.passes[node]].insert(0, self.running[node])
        self.totals[self.passes[node]].append(node)
        self.passes[node] += 1
        return build.multiply(_settled(state), correction) if correction else _settled(state)

    def _leader(self, total: Node, term: Node) -> tuple[Node, Node] | None:
        """If a sum waits for a maximum only through a factor `exp(x - peak)`: that factor, and the
        maximum, whose pass it can then share."""
        if total.op == "reduce" and total.name != "sum":
            return None
        own = factors(term, total.over)
        for power in own:
            if (
                power.op != "exp"
                or power.args[0].op != "subtract"
                or not _is_linear_in(term, power)
            ):
                continue
            element, center = power.args[0].args
            leader = build.reduce("max", element, total.over)
            if leader not in self.running or not center.dims.isdisjoint(total.over):
                continue
            others = (self.passes.get(factor, 0) for factor in own if factor is not power)
            if max(others, default=0) < self.passes[leader] == self.passes[center]:
                return power, leader
        return None

    def _rescaling(self, peak: Accumulator, element: Node, center: Node) -> tuple[Node, Node, Node]:
        """A term against the maximum so far, the decay of earlier terms, and a last correction."""
        is_infinite = build.apply("isinf", peak.update, type=BOOL)
        shift = build.where(is_infinite, build.ZERO, peak.update)
        is_same = build.apply("equal", peak.state, peak.update)
        gap = build.where(is_same, build.ZERO, build.subtract(peak.state, peak.update))
        differences = (
            build.subtract(element, shift),
            gap,
            build.subtract(_settled(peak.state), center),
        )
        weight, decay, correction = (build.apply("exp", difference) for difference in differences)
        new = f"new_{self.names[peak.state].removesuffix('_so_far')}"
        self.names |= {peak.update: new, shift: "shift", decay: "decay", correction: "correction"}
        return weight, decay, correction

    def _state(self, name: str, type: Type, dims: tuple[str, ...]) -> Node:
        state = make("state", (), type, into=(*dims, LANE), value=len(self.running))
        self.names[state] = name
        return state

    def _bounds(self, totals: Sequence[Node]) -> tuple[Node, Node]:
        starts, ends = [build.integer(0)], [self.plan.count(self.tiles.depth)]
        if pieces := self.stage.pieces:
            starts = [build.multiply(build.index(axes.PIECE), pieces.width)]
            ends.append(build.add(starts[0], pieces.width))
        rows, depth = self.stage.frame.rows, self.tiles.depth
        found = (
            skipping.bounds(totals, *rows, *depth, self.tiles.batch)
            if len(rows) == len(depth) == 1
            else ()
        )
        for bound in found:
            row = axes.LAST_ROW if bound.is_end == bound.grows_with_row else axes.FIRST_ROW
            layout = self._layout((rows, build.index(row)))
            edge, is_exact = (self._lower(layout, node) for node in (bound.edge, bound.is_exact))
            own = ends if bound.is_end else starts
            own.append(build.where(bound.when, build.where(is_exact, edge, own[0]), own[0]))
        return (
            reduce(lambda a, b: build.apply("maximum", a, b), dict.fromkeys(starts)),
            reduce(lambda a, b: build.apply("minimum", a, b), dict.fromkeys(ends)),
        )


def _selected(value: Node) -> tuple[Node, list[Node]]:
    """What `value` is where some conditions all hold, if elsewhere it is zero."""
    if value.op != "where":
        return value, []
    condition, chosen, other = value.args
    if build.is_const(chosen, 0):
        condition, chosen, other = build.negation(condition), other, chosen
    inner, conditions = _selected(chosen)
    if build.is_const(other, 0) and not condition.is_static:
        return inner, [condition, *conditions]
    same, others = _selected(other)
    if same is inner and condition.is_static:
        return inner, [build.where(condition, build.all_of(conditions), build.all_of(others))]
    return value, []


def _settled(state: Node) -> Node:
    return make("settled", (state,), state.type, over=(LANE,))


def _is_linear_in(term: Node, factor: Node) -> bool:
    """Whether `term` has the factor exactly once, and not as a divisor."""

    def count(node: Node) -> int:
        if node is factor or node.op not in ("multiply", "negative", "divide", "where"):
            return node is factor
        if node.op == "divide" and node.args[1] is factor:
            return 2
        return sum(map(count, node.args[node.op == "where" :]))

    return count(term) == 1


def _by_first_tile(store: axes.Store) -> axes.Store:
    """Every tile of a row has the row's values, and one of them stores these."""
    is_first = build.apply("equal", build.index("first_col"), build.integer(0))
    return replace(store, mask=build.all_of([store.mask, is_first]))
