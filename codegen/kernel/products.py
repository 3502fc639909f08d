"""Builds the tree of a launch of tiled products: passes along the depth, and what follows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.dtypes import REAL, Type
from nuvecgen.codegen.graph.node import Names, Node, make, walk
from nuvecgen.codegen.graph.primitive import Primitives
from nuvecgen.codegen.graph.products import factors, is_linear_in
from nuvecgen.codegen.kernel import axes
from nuvecgen.codegen.kernel.accumulator import PER_ELEMENT, PER_ROW, Accumulator, starts, updates
from nuvecgen.codegen.kernel.axes import COL, DEPTH, DEPTH_T, FEATURE, HOLDS, LANE, ROW
from nuvecgen.codegen.kernel.elements import Elements, identity_of, lowered_operands
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.one_pass import OnlineSoftmax
from nuvecgen.codegen.kernel.ranges import is_bounded
from nuvecgen.codegen.kernel.shared_operands import with_shared_operands
from nuvecgen.codegen.kernel.skipping import (
    depth_range,
    favours_later_rows,
    needed_edges,
    needed_spans,
    with_one_mask,
)
from nuvecgen.codegen.kernel.tile_views import Side, TileViews, masked
from nuvecgen.codegen.kernel.tree import Block, Loop, Start, Statement, Update, under
from nuvecgen.codegen.schedule.contraction import sides
from nuvecgen.codegen.schedule.followers import Follower, exponentials_in
from nuvecgen.codegen.schedule.plan import Plan, Stage
from nuvecgen.codegen.schedule.products import is_inner

_ZERO = build.integer(0)


def lower_products(plan: Plan, stage: Stage, primitives: Primitives) -> Kernel:
    plan = replace(plan, names=dict(plan.names))
    return _Products(plan, with_one_mask(stage, plan.names), primitives).kernel()


class _Products:
    def __init__(self, plan: Plan, stage: Stage, primitives: Primitives) -> None:
        assert stage.contraction is not None
        self.plan, self.stage, self.primitives = plan, stage, primitives
        self.tiles = stage.contraction
        self.names: Names = {}
        self.views = TileViews(plan, stage, self.names)
        self.rows: Side = stage.frame.rows, ROW
        self.left = self.views.view(self.rows, (self.tiles.depth, DEPTH))
        self.passes: dict[Node, int] = {}
        """How many passes must end before each value is known."""
        self.totals: defaultdict[int, list[Node]] = defaultdict(list)
        self.accumulators: defaultdict[int, list[Accumulator]] = defaultdict(list)
        self.running: dict[Node, Accumulator] = {}
        self.steps: dict[Node, tuple[Start, Block]] = {}
        """For each tile that one step of a pass makes and uses up: its variable, and its sums."""
        self.labels = Counter[str]()
        self.is_upward = False

    def kernel(self) -> Kernel:
        writes, frame, finished = self.stage.writes, self.stage.frame, self.views.finished
        for node in walk((n for write in writes for n in write.nodes), lowered_operands):
            self.passes[node] = max((self.passes[arg] for arg in lowered_operands(node)), default=0)
            if is_inner(node):
                finished[node] = self._inner(node)
            elif node.op == "product" and self.tiles.is_blocked:
                finished[node] = self._block(node)
            elif node.op in ("reduce", "product"):
                finished[node] = self._total(node)
            if node in finished:
                self.names.setdefault(finished[node], self.plan.names[node])

        body = [statement for number in sorted(self.totals) for statement in self._pass(number)]
        if self.tiles.is_blocked and not self.totals:
            blocks = ((tile, self.left.need[node]) for node, tile in finished.items())
            body += self._steps((tile, build.all_of(need)) for tile, need in blocks)
        # Every tile of a row has the row's values, and the first stores them.
        is_first = build.apply("equal", build.index(axes.FIRST_COL), _ZERO)
        for write in writes:
            result = self._result(write.buffer.dims)
            for node in write.nodes:
                self.views.lower(result, node)
            if write.is_per_row(frame):
                body += result.store(write, (ROW,), is_first if frame.cols else build.TRUE)
            else:
                body += result.store(write, (ROW, COL))
        return Kernel(self.plan, self.stage, tuple(body), self.names, is_upward=self.is_upward)

    def _columns(self, dims: Collection[str]) -> Side:
        frame = self.stage.frame
        is_other = any(dim in dims for dim in frame.other_cols)
        return frame.other_cols if is_other else frame.cols, COL

    def _result(self, dims: Collection[str]) -> Elements:
        return self.views.view(self.rows, self._columns(dims))

    def _pass(self, number: int) -> Block:
        own = self.accumulators[number]
        body = (*self._steps((each.update, each.when) for each in own), *updates(own))
        laps = self.plan.count(self.tiles.laps)
        if self.tiles.is_blocked:
            return *starts(own), Loop(axes.LAP, _ZERO, laps, body)
        needed = needed_edges(self.totals[number], self.views, self.left)
        self.is_upward = favours_later_rows(needed)
        steps = with_shared_operands(body, needed, self.views)
        spans = needed_spans(self.totals[number], self.views, self.left)
        return *starts(own), Loop(DEPTH, *depth_range(needed, spans, self.views), steps, laps=laps)

    def _steps(self, uses: Iterable[tuple[Node, Node]]) -> Iterator[Statement]:
        need = needs(uses)
        for tile, (start, sums) in self.steps.items():
            if tile in need:
                yield start
                yield from under(build.all_of(need[tile]), *sums)

    def _inner(self, node: Node) -> Node:
        """Where one tile spans the features, the left operand is read once for the whole pass, and
        the right one may be a tile that another product reads too."""
        batch, over = self.tiles.batch, (*self.tiles.laps, *self.tiles.depth)
        pair = sides(node, (*batch, *self.stage.frame.rows), (*batch, *over))
        assert pair is not None
        state = self._state(self.plan.names[node], REAL, (ROW, DEPTH, FEATURE))
        bounded = self._are_bounded(node, ())

        def update(axis: str) -> Update:
            left, right = (
                self.views.operand(self.views.view(side, (node.over, axis)), value, axis)
                for value, side in zip(pair, (self.rows, (self.tiles.depth, DEPTH_T)), strict=True)
            )
            args, over = (left, right, state), (axis, DEPTH_T)
            dot = make(
                "dot", args, REAL, name="transposed", over=over, into=(FEATURE,), value=bounded
            )
            return Update(state, dot)

        held = update(COL if node.over in self.stage.frame.column_sets else axes.CHANNEL)
        loop = Loop(FEATURE, _ZERO, self.plan.count(node.over), (update(FEATURE),))
        tile = make("settled", (state,), REAL, over=(FEATURE,))
        start = Start(state, build.ZERO, (ROW, DEPTH))
        self.steps[tile] = start, (*under(HOLDS, held), *under(build.negation(HOLDS), loop))
        return tile

    def _block(self, node: Node) -> Node:
        state = self._state(self.plan.names[node], REAL, (ROW, COL, axes.LAP, LANE))
        tile = make("settled", (state,), REAL, over=(LANE,))
        update = Update(state, self._dot(node, state, {}))
        loop = Loop(DEPTH, _ZERO, self.plan.count(node.over), (update,))
        self.steps[tile] = Start(state, build.ZERO, PER_ELEMENT), (loop,)
        return tile

    def _sides(self, product: Node) -> tuple[Node, Node]:
        fixed, cols = (*self.tiles.batch, *self.tiles.laps), self._columns(product.dims)[0]
        pair = sides(product, (*fixed, *self.stage.frame.rows), (*fixed, *cols))
        assert pair is not None
        return pair

    def _dot(self, product: Node, start: Node, given: dict[Node, Node]) -> Node:
        term, other = self._sides(product)
        is_own = self.tiles.is_blocked and {*product.over} != {*self.tiles.depth}
        depth = product.over if is_own else self.tiles.depth
        view = self.views.view((depth, DEPTH_T), self._columns(product.dims))
        rows = self.views.view(self.rows, (depth, DEPTH))
        left = self.views.operand(rows, term, DEPTH, given or None)
        right = self.views.operand(view, other, DEPTH_T)
        bounded = self._are_bounded(product, given)
        return make("dot", (left, right, start), REAL, over=(DEPTH, DEPTH_T), value=bounded)

    def _are_bounded(self, product: Node, weights: Collection[Node]) -> bool:
        return all(is_bounded(operand, self.plan.buffers, weights) for operand in product.args)

    def _total(self, node: Node) -> Node:
        name, is_product = self.plan.names[node], node.op == "product"
        term = self._sides(node)[0] if is_product else node.args[0]
        shape = PER_ELEMENT if is_product or self.tiles.is_blocked else PER_ROW
        state = self._state(f"{name}_so_far", node.type, (*shape, LANE))
        start, given, total = state, {}, make("settled", (state,), node.type, over=(LANE,))
        if follower := self._follower(node, term):
            self.passes[node] = self.passes[follower.leader] - 1
            weight, decay, correction = self._rescaling(follower)
            start, given = build.multiply(state, decay), {follower.power: weight}
            self.names.setdefault(weight, self.plan.names.get(follower.power, "weight"))
            total = build.multiply(total, correction)

        identity = build.ZERO
        if is_product:
            update = self._dot(node, start, given)
        elif self.tiles.is_blocked:
            update = build.add(state, self.views.lower(self._result(()), _scales_first(term)))
        else:
            primitive = self.primitives[node.name]
            identity = identity_of(primitive.identity, node.type)
            value = self.views.lower(self.left, term, given or None)
            tile = self._padded(value, identity)
            if self.tiles.is_by_vectors:
                # Each lane has its own sum, and they meet once.
                shape = (ROW, DEPTH)
                total = make("reduce", (state,), node.type, name=node.name, over=(LANE,))
            else:
                tile = make(
                    "reduce", (tile,), node.type, name=node.name, over=(DEPTH,), into=(LANE,)
                )
                self.names.setdefault(tile, f"tile_{name}")
            update = build.apply(primitive.combine, start, tile)
        when = build.all_of(self.left.need[node])
        self.running[node] = Accumulator(state, identity, update, when, shape)
        self.accumulators[self.passes[node]].insert(0, self.running[node])
        self.totals[self.passes[node]].append(node)
        self.passes[node] += 1
        return total

    def _padded(self, value: Node, filler: Node) -> Node:
        if value in self.views.padded:
            return value
        tile = masked(self.left.addressing.extents[DEPTH], value, filler)
        if value in self.names and value.op == "where" and value not in tile.args:
            self.names.setdefault(tile, self.names[value])
        return tile

    def _follower(self, total: Node, term: Node) -> Follower | None:
        """A sum that waits for a maximum only through a factor `exp(x - peak)` shares its pass."""
        if total.op == "reduce" and total.name != "sum":
            return None
        for own in exponentials_in(term, total.over):
            others = (
                self.passes.get(n, 0) for n in factors(term, total.over) if n is not own.power
            )
            number = self.passes.get(own.leader, 0)
            if (
                own.leader in self.running
                and max(others, default=0) < number == self.passes[own.center]
            ):
                return own
        return None

    def _rescaling(self, follower: Follower) -> tuple[Node, Node, Node]:
        """A term against the maximum so far, the decay of earlier terms, and a last correction."""
        peak = self.running[follower.leader]
        element, center = (
            self.views.lower(self.left, n) for n in (follower.element, follower.center)
        )
        softmax = OnlineSoftmax(
            peak, self._padded(element, peak.initial), follower.power, self.names
        )
        self.views.padded.add(softmax.power)
        correction = softmax.correction(self.views.finished[follower.leader], center)
        new = f"new_{self.names[peak.state].removesuffix('_so_far')}"
        self.names |= {peak.update: new, correction: "correction"}
        return softmax.power, softmax.decay, correction

    def _state(self, name: str, type: Type, dims: tuple[str, ...]) -> Node:
        """The launches that share a kernel then share their variables too."""
        self.labels[name] += 1
        state = make("state", (), type, into=dims, value=(name, self.labels[name]))
        self.names[state] = name
        return state


def _scales_first(term: Node) -> Node:
    """A block's scales are multiplied with each other, once for all the sums that share them."""
    parts = walk([term], lambda node: node.args if node.op == "multiply" else ())
    sums = [node for node in parts if node.op == "product"]
    scales = [node for node in parts if node.op not in ("multiply", "product")]
    if len(sums) != 1 or not is_linear_in(term, sums[0]) or sums[0] in walk(scales):
        return term
    return build.multiply(sums[0], build.substitute([term], {sums[0]: build.const(1, REAL)})[0])
