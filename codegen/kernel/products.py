"""Builds the tree of a launch of tiled products: passes along the depth, and what follows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial, reduce

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.dtypes import REAL, Type
from nuvecgen.codegen.graph.node import Names, Node, make, walk
from nuvecgen.codegen.graph.primitive import Primitives
from nuvecgen.codegen.graph.products import factors
from nuvecgen.codegen.kernel import axes, skipping
from nuvecgen.codegen.kernel.accumulator import PER_ELEMENT, PER_ROW, Accumulator, starts, updates
from nuvecgen.codegen.kernel.addressing import Addressing, Run
from nuvecgen.codegen.kernel.axes import COL, DEPTH, DEPTH_T, FEATURE, FEATURE_T, LANE, ROW
from nuvecgen.codegen.kernel.elements import Elements, identity_of, lowered_operands
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.one_pass import OnlineSoftmax
from nuvecgen.codegen.kernel.ranges import is_bounded
from nuvecgen.codegen.kernel.tree import Block, Loop, Start, Statement, Update, under
from nuvecgen.codegen.schedule.contraction import sides
from nuvecgen.codegen.schedule.followers import exponentials_in
from nuvecgen.codegen.schedule.plan import Plan, Stage
from nuvecgen.codegen.schedule.products import is_inner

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
        self.inners: dict[Node, Loop] = {}
        """The loop that gives each tile of an inner product."""

    def kernel(self) -> Kernel:
        writes, frame = self.stage.writes, self.stage.frame
        for node in walk((n for write in writes for n in write.nodes), lowered_operands):
            self.passes[node] = max((self.passes[arg] for arg in lowered_operands(node)), default=0)
            if is_inner(node):
                self.finished[node] = self._inner(node)
            elif node.op in _TOTALS:
                self.finished[node] = self._total(node)
            if node in self.finished:
                self.names.setdefault(self.finished[node], self.plan.names[node])

        body = [statement for number in sorted(self.totals) for statement in self._pass(number)]
        # Every tile of a row has the row's values, and the first stores them.
        is_first = build.apply("equal", build.index("first_col"), build.integer(0))
        for write in writes:
            for node in write.nodes:
                self._lower(self.result, node)
            if write.is_per_row(frame):
                body += self.result.store(write, (ROW,), is_first if frame.cols else build.TRUE)
            else:
                body += self.result.store(write, (ROW, COL))
        return Kernel(self.plan, self.stage, tuple(body), self.names)

    def _pass(self, number: int) -> Block:
        own, laps = self.accumulators[number], self.plan.count(self.tiles.laps)
        body = (*self._inner_products(own), *updates(own))
        return *starts(own), Loop(DEPTH, *self._bounds(self.totals[number]), body, laps=laps)

    def _inner_products(self, accumulators: Sequence[Accumulator]) -> Iterator[Statement]:
        need = needs((own.update, own.when) for own in accumulators)
        for tile, loop in self.inners.items():
            if tile in need:
                yield Start(tile.args[0], build.ZERO, (ROW, DEPTH))
                yield from under(build.all_of(need[tile]), loop)

    def _layout(self, *runs: Run) -> Elements:
        """A way to see a value as a tile: which dimensions its two axes run over."""
        fixed = [(self.tiles.batch, axes.MATRIX), (self.tiles.laps, axes.LAP)]
        fixed += [((self.stage.pieces.dim,), axes.PIECE)] if self.stage.pieces else []
        # An inner product may sum over a dimension that is fixed around it, so runs come last.
        everything = [*((dims, build.index(axis)) for dims, axis in fixed), *runs]
        addressing = Addressing(self.plan, self.stage, self.names, everything)
        for dims, index in runs:
            if index.name not in (ROW, COL, axes.FIRST_ROW, axes.LAST_ROW):
                exists = addressing.extents[index.name] = build.apply(
                    "less", index, self.plan.count(dims)
                )
                self.names[exists] = f"{index.name}_inside"
        return Elements(self.plan, self.stage, addressing, self.names)

    def _lower(self, layout: Elements, root: Node, given: dict[Node, Node] | None = None) -> Node:
        """With `given`, some values stand in for others, and nothing is remembered."""
        done = layout.lowered if given is None else dict(given)
        done.update(self.finished)
        for node in walk([root], lambda node: () if node in done else lowered_operands(node)):
            if node not in done:
                done[node] = layout.element(node, [done[arg] for arg in lowered_operands(node)])
                if node in self.plan.names:
                    self.names.setdefault(done[node], self.plan.names[node])
        return done[root]

    def _operand(self, layout: Elements, value: Node, axis: str) -> Node:
        """A tile that is zero past the end of the sum."""
        exists = layout.addressing.extents[axis]
        load, conditions = _selected(value)
        is_read = load.op == "load" and exists in build.terms("and", load.args[1])
        if not is_read or any(not condition.dims <= load.dims for condition in conditions):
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
            pair, (self.rows, self.depth), (FEATURE, FEATURE_T), strict=True
        ):
            layout = self._layout(run, (node.over, build.index(axis)))
            operands.append(self._operand(layout, self._lower(layout, value), axis))
        state = self._state(self.plan.names[node], REAL, (ROW, DEPTH, FEATURE))
        dot = make(
            "dot",
            (*operands, state),
            REAL,
            over=(FEATURE, FEATURE_T),
            into=(FEATURE,),
            value=bounded,
        )
        tile = make("settled", (state,), REAL, over=(FEATURE,))
        self.inners[tile] = Loop(
            FEATURE, build.integer(0), self.plan.count(node.over), (Update(state, dot),)
        )
        return tile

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
        shape = PER_ELEMENT if other else PER_ROW
        state = self._state(f"{name}_so_far", node.type, (*shape, LANE))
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
        self.running[node] = Accumulator(state, identity, update, when, shape)
        self.accumulators[self.passes[node]].insert(0, self.running[node])
        self.totals[self.passes[node]].append(node)
        self.passes[node] += 1
        return build.multiply(_settled(state), correction) if correction else _settled(state)

    def _leader(self, total: Node, term: Node) -> tuple[Node, Node] | None:
        """If a sum waits for a maximum only through a factor `exp(x - peak)`: that factor, and the
        maximum, whose pass it can then share."""
        if total.op == "reduce" and total.name != "sum":
            return None
        for power, leader in exponentials_in(term, total.over):
            others = (self.passes.get(n, 0) for n in factors(term, total.over) if n is not power)
            center = power.args[0].args[1]
            is_next = max(others, default=0) < self.passes.get(leader, 0) == self.passes[center]
            if leader in self.running and is_next:
                return power, leader
        return None

    def _rescaling(self, peak: Accumulator, element: Node, center: Node) -> tuple[Node, Node, Node]:
        """A term against the maximum so far, the decay of earlier terms, and a last correction."""
        softmax = OnlineSoftmax(peak, element, self.names)
        correction = softmax.correction(_settled(peak.state), center)
        new = f"new_{self.names[peak.state].removesuffix('_so_far')}"
        self.names |= {peak.update: new, correction: "correction"}
        return softmax.power, softmax.decay, correction

    def _state(self, name: str, type: Type, dims: tuple[str, ...]) -> Node:
        state = make("state", (), type, into=dims, value=len(self.finished))
        self.names[state] = name
        return state

    def _bounds(self, totals: Sequence[Node]) -> tuple[Node, Node]:
        firsts, ends = [build.integer(0)], [self.plan.count(self.tiles.depth)]
        if pieces := self.stage.pieces:
            firsts = [build.multiply(build.index(axes.PIECE), pieces.width)]
            following = build.add(build.index(axes.PIECE), build.integer(1))
            ends.append(build.multiply(following, pieces.width))
        rows, depth = self.stage.frame.rows, self.tiles.depth
        found = (
            skipping.bounds(totals, *rows, *depth, self.tiles.batch)
            if len(rows) == len(depth) == 1
            else ()
        )
        for bound in found:
            row = axes.LAST_ROW if bound.is_end == bound.grows_with_row else axes.FIRST_ROW
            layout = self._layout((rows, build.index(row)))
            edge, is_exact = (
                self._lower(layout, node) for node in (bound.edge, bound.margin.is_exact)
            )
            self.names |= {is_exact: "cannot_wrap", build.negation(is_exact): "may_wrap"}
            own = ends if bound.is_end else firsts
            own.append(build.where(bound.when, build.where(is_exact, edge, own[0]), own[0]))
        start = reduce(partial(build.apply, "maximum"), dict.fromkeys(firsts))
        end = reduce(partial(build.apply, "minimum"), dict.fromkeys(ends))
        self.names |= {start: "depth_start", end: "depth_end"}
        return start, end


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
