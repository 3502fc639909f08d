"""Builds the tree of a launch over rows: loads, masks, accumulators and passes over the columns."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import reduce

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX, REAL, Type
from nuvecgen.codegen.graph.node import Names, Node, make, walk
from nuvecgen.codegen.graph.primitive import Primitives
from nuvecgen.codegen.kernel import one_pass
from nuvecgen.codegen.kernel.accumulator import PER_ELEMENT, PER_ROW, Accumulator, starts, updates
from nuvecgen.codegen.kernel.addressing import Addressing, frame_runs
from nuvecgen.codegen.kernel.axes import COL, LANE, PIECE, ROW, STEP, STRIP, inside
from nuvecgen.codegen.kernel.elements import Elements, identity_of, lowered_operands
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.tree import Block, Collective, Loop, Start, Statement, Store, under
from nuvecgen.codegen.schedule.followers import as_follower
from nuvecgen.codegen.schedule.plan import Plan, Stage, Write
from nuvecgen.codegen.schedule.residency import is_above_usual, raisable_limit
from nuvecgen.codegen.schedule.scans import CARRIED, siblings


def lower_rows(plan: Plan, stage: Stage, primitives: Primitives, *, on_tiles: bool) -> Kernel:
    return RowLowering(plan, stage, primitives, on_tiles).kernel()


class RowLowering(Elements):
    def __init__(self, plan: Plan, stage: Stage, primitives: Primitives, on_tiles: bool) -> None:
        names: Names = {}
        super().__init__(
            plan, stage, Addressing(plan, stage, names, frame_runs(plan, stage)), names
        )
        self.primitives, self.on_tiles = primitives, on_tiles
        self.finds_runs = not on_tiles
        self.collectives: dict[Hashable, Collective] = {}
        self.meetings: list[Statement] = []
        self.earlier_pieces: list[Statement] = []
        self.carries: list[Statement] = []
        self.reverse = next((n.args[-1] for n in self.need if n.op in CARRIED), build.FALSE)
        self.passes: dict[Node, int] = {}
        """How many passes over the columns must end before each value is known."""
        self.accumulators: defaultdict[int, list[Accumulator]] = defaultdict(list)
        self.leaders: dict[Node, tuple[Accumulator, Node]] = {}
        """For each reduction that a sum may follow: its value so far, and what that takes in."""
        followers = filter(None, map(as_follower, self.need))
        self.followed = {follower.leader for follower in followers}
        self.roles = Counter[Hashable]()
        self.is_tight = bool(on_tiles and stage.strips and raisable_limit(plan, stage))
        """At its widest, a row and its running sums leave few registers to spare."""

    def kernel(self) -> Kernel:
        roots = (node for write in self.stage.writes for node in write.nodes)
        self.lower_in_turn(walk(roots, lowered_operands))
        stores: Block = ()
        row_stores: Block = ()
        strip_stores: Block = ()
        carried = []
        for write in self.stage.writes:
            if write.kind in ("partial", "row partial"):
                accumulator, store = self._partial(write)
                carried.append(accumulator)
                strip_stores += under(write.when, store)
            elif not self.stage.is_tiled and write.is_per_row(self.stage.frame):
                row_stores += self.store(write, (ROW,))
            else:
                stores += self.store(write, (ROW, COL))

        per_element = (w.value for w in self.stage.writes if not w.is_per_row(self.stage.frame))
        passes = self._passes(stores, updates(carried), self.passes_for(per_element))
        body = (*self.carries, *passes, *row_stores)
        if strips := self.stage.strips:
            strip = Loop(ROW, build.integer(0), self.plan.count(strips.frame.rows), body)
            body = (*starts(carried), strip, *strip_stores)
        return Kernel(
            self.plan, self.stage, body, self.names, frozenset(self.addressing.own_offsets)
        )

    def lower_in_turn(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self.passes[node] = self.passes_for(lowered_operands(node))
            self.lowered[node] = self._lower(node)
            if node in self.plan.names:
                self.names.setdefault(self.lowered[node], self.plan.names[node])

    def passes_for(self, values: Iterable[Node]) -> int:
        return max((self.passes[value] for value in values), default=0)

    def _passes(self, stores: Block, partial_sums: Block, last: int) -> Iterator[Statement]:
        """`last` counts the passes that the stores and the partial sums wait for."""
        if self.earlier_pieces:
            yield from self._pass(tuple(self.earlier_pieces), is_over_pieces=True)
        if self.meetings:
            yield from self._pass((*self.meetings, *stores), is_over_pieces=False)
            return
        # The stores join the last pass if they need nothing from it.
        last = len(self.accumulators) if self.stage.joins_pieces else last
        count = max(len(self.accumulators), last + 1 if stores or partial_sums else 0)
        for number in range(count):
            own, is_last = self.accumulators[number], number == count - 1
            # Stores come first: they read the accumulators as they were.
            body = (*stores, *updates(own), *partial_sums) if is_last else updates(own)
            if self.is_tight:
                # What only the partial sums need is then free before the row is reduced.
                body = (*partial_sums, *stores)
            yield from starts(own)
            is_over_pieces = self.stage.joins_pieces and not (is_last and stores)
            yield from self._pass(body, is_over_pieces=is_over_pieces)

    def _pass(self, body: Block, *, is_over_pieces: bool) -> Block:
        if not body or (self.on_tiles and not self.stage.is_looped):
            return body
        return (Loop(COL, *self._bounds(is_over_pieces), body, self.reverse),)

    def _bounds(self, is_over_pieces: bool) -> tuple[Node, Node]:
        zero, pieces, cols = (
            build.integer(0),
            self.stage.pieces,
            self.plan.count(self.stage.frame.cols),
        )
        if pieces is None:
            return zero, cols
        piece, count = build.index(PIECE), build.size(pieces.dim)
        following = build.add(piece, build.integer(1))
        if is_over_pieces and self.earlier_pieces:
            start = build.where(self.reverse, following, zero)
            end = build.where(self.reverse, count, piece)
            self.names |= {start: "first_piece", end: "end_piece", following: "next_piece"}
            return start, end
        if is_over_pieces:
            return zero, count
        start = build.multiply(piece, pieces.width)
        end = build.apply("minimum", build.multiply(following, pieces.width), cols)
        self.names |= {start: "start", end: "end"}
        return start, end

    def _lower(self, node: Node) -> Node:
        args = [self.lowered[arg] for arg in lowered_operands(node)]
        match node.op:
            case "reduce":
                return self._reduce(node, args[0])
            case "scan" | "total":
                scan = self._scan(node, args[:-1])
                slot: int = node.value[1]
                return (scan.results if node.op == "scan" else scan.carries)[slot]
            case "sorted":
                return self._sort(args[0]).results[int(node.value)]
            case "search":
                key, start, length, *rest = args
                buffer = self.plan.buffers[node.args[0].name]
                offset = self.addressing.offset(buffer, {node.name: start})
                load = next(n for n in walk([key]) if n.op == "load")
                length = build.where(load.args[1], length, build.integer(0))
                return make("search", (offset, length, key, *rest), INDEX, name=buffer.name)
            case "input" if self.is_tight:
                return self._for_each_row(self.element(node, args))
        return self.element(node, args)

    def _for_each_row(self, value: Node) -> Node:
        """The widest rows need the registers, so a weight comes from the cache for each."""
        if COL not in value.dims or ROW in value.dims:
            return value
        load = next(node for node in walk([value]) if node.op == "load")
        again = make("load", load.args, load.type, name=load.name, into=(ROW,))
        (reloaded,) = build.substitute([value], {load: again})
        self.names |= {value: f"{load.name}_held", reloaded: f"{load.name}_reloaded"}
        return build.where(is_above_usual(self.plan, self.stage), reloaded, value)

    def _sort(self, keys: Node) -> Collective:
        if keys not in self.collectives:
            masked = build.where(inside(COL), keys, _last_key(keys.type))
            results = (
                self._shared("keys", keys.type, "keys"),
                self._shared("order", INDEX, "order"),
            )
            self.collectives[keys] = Collective((masked,), results)
            self.meetings.append(self.collectives[keys])
        return self.collectives[keys]

    def _scan(self, node: Node, values: Sequence[Node]) -> Collective:
        family, own = siblings(node, "scan"), node.value[0]
        if family[0] in self.collectives:
            return self.collectives[family[0]]
        used = [self.need[n] for n in (*family, *siblings(node, "total")) if n in self.need]
        when = build.all_of(term for term in used[0] if all(term in need for need in used))
        label = self.plan.names.get(node, "scan")
        labels = [label if slot == node.value[1] else f"v{slot}" for slot in range(len(family))]
        slots = [*enumerate(zip(labels, own.types, strict=True))]
        carries = tuple(self._state(f"{name}_so_far", t, (own, at)) for at, (name, t) in slots)
        self.carries += map(Start, carries, own.identities, [PER_ROW] * len(carries))

        def collective(terms: Sequence[Node], suffix: str) -> Collective:
            masked = map(build.where, [inside(COL)] * len(terms), terms, own.identities)
            results = (self._shared(name + suffix, t, (own, at, suffix)) for at, (name, t) in slots)
            return Collective(tuple(masked), tuple(results), own, carries, self.reverse)

        if self.stage.piece_totals:
            totals = [self.stage.piece_totals[value] for value in family]
            self.need |= dict.fromkeys(totals, tuple(build.terms("and", when)))
            loads = [self.load(total, total, {}) for total in totals]
            self.earlier_pieces += under(when, collective(loads, "_past"))
        self.collectives[family[0]] = collective(values, "")
        self.meetings += under(when, self.collectives[family[0]])
        return self.collectives[family[0]]

    def _shared(self, name: str, type: Type, role: Hashable) -> Node:
        return self._variable("shared", name, type, role, (COL, ROW))

    def _state(
        self, name: str, type: Type, role: Hashable, dims: tuple[str, ...] = (LANE, ROW)
    ) -> Node:
        return self._variable("state", name, type, role, dims)

    def _variable(
        self, op: str, name: str, type: Type, role: Hashable, dims: tuple[str, ...]
    ) -> Node:
        """A role settles how it starts. Launches that share a kernel share those of one role."""
        self.roles[role] += 1
        dims += (STEP,) * bool(self.stage.steps)
        variable = make(op, (), type, into=dims, value=(role, self.roles[role]))
        self.names[variable] = name
        return variable

    def _reduce(self, node: Node, operand: Node) -> Node:
        primitive = self.primitives[node.name]
        identity = identity_of(primitive.identity, node.type)
        if self.on_tiles and self.stage.family == "row":
            masked = build.where(inside(COL), operand, identity)
            return make("reduce", (masked,), node.type, name=node.name, over=(COL,))

        label = self.plan.names.get(node, node.name).removeprefix("piece_")
        when = build.all_of(self.need[node])
        if self.on_tiles and node in self.followed and not self.stage.is_tall:
            masked = build.where(inside(COL), operand, identity)
            return self._lead(node, masked, when)
        running = self._follow(node, label) if self.stage.family == "loop" else None
        if running is None:
            state = self._state(f"lane_{label}", node.type, (label, node.name))
            update = build.apply(primitive.combine, state, operand)
            self.leaders[node] = Accumulator(state, identity, update), operand
            running = one_pass.Running({state: (identity, update)}, state, {})
        self.names |= running.names
        self.accumulators[self.passes[node]][:0] = [
            Accumulator(
                state,
                initial,
                _masked(state, update, running),
                when,
                PER_ROW if state in running.per_row else PER_ELEMENT,
            )
            for state, (initial, update) in running.updates.items()
        ]
        self.passes[node] += 1
        terms = filter(None, (running.term, running.rest))
        totals = (make("reduce", (t,), node.type, name=node.name, over=(LANE,)) for t in terms)
        return reduce(build.add, totals)

    def _lead(self, node: Node, masked: Node, when: Node) -> Node:
        """Reduces each tile as it comes, so that a follower can use the row's value so far."""
        label, initial = self.plan.names.get(node, node.name), masked.args[2]
        combine = self.primitives[node.name].combine
        state = self._state(f"{label}_so_far", REAL, (label, node.name, "so far"))
        # It has `lane` so that it stays inside the loop.
        tile = make("rough", (masked,), REAL, name=node.name, over=(COL,), into=(LANE,))
        update = build.apply(combine, state, tile)
        self.names |= {masked: "masked", tile: f"tile_{label}", update: f"new_{label}"}
        added = [Accumulator(state, initial, update, when, PER_ROW)]
        self.leaders[node] = added[0], masked
        if node.name == "max":
            # Only the lanes' own maxima keep NaN.
            state = self._state(f"lane_{label}", REAL, (label, node.name))
            added.append(Accumulator(state, initial, build.apply(combine, state, masked), when))
        self.accumulators[self.passes[node]][:0] = added
        self.passes[node] += 1
        return make("reduce", (state,), REAL, name=node.name, over=(LANE,))

    def _follow(self, node: Node, label: str) -> one_pass.Running | None:
        follower = as_follower(node)
        if follower is None or follower.leader not in self.leaders:
            return None
        number = self.passes[follower.leader] - 1
        weight = follower.weight
        if self.passes[follower.center] != number + 1:
            return None
        if weight and self.passes.get(weight, 0) > number:
            return None
        self.passes[node] = number
        element, center = self.lowered[follower.element], self.lowered[follower.center]

        def new_state(name: str) -> Node:
            return self._state(f"lane_{label if name == 'sum' else name}", REAL, (label, name))

        leader, taken = self.leaders[follower.leader]
        if weight:
            weight = self.lowered.get(weight, weight)
            total = new_state("sum")
            return one_pass.exponentials(taken, center, weight, follower.power, leader, total)
        if leader.shape == PER_ROW:
            return one_pass.tile_squares(element, center, leader, new_state)
        return one_pass.running_squares(element, center, new_state)

    def _partial(self, write: Write) -> tuple[Accumulator, Store]:
        assert self.stage.strips is not None
        is_whole = self.stage.strips.tiles in write.buffer.dims
        name = write.buffer.name.replace("_partial", "_sum")
        total = state = self._state(name, REAL, name, (LANE if is_whole else COL, ROW))
        is_first = build.apply("equal", build.index(COL), build.integer(0))
        columns = is_first if write.kind == "row partial" else inside(COL)
        counted = build.all_of([inside(ROW), columns if is_whole else build.TRUE])
        update = build.add(state, build.where(counted, self.lowered[write.value], build.ZERO))
        offset = self.addressing.offset(write.buffer, {})
        mask = self.addressing.mask(write.buffer, offset, {})
        if is_whole:
            total = make("reduce", (total,), REAL, name="sum", over=(LANE,))
        if self.on_tiles:
            total = make("reduce", (total,), REAL, name="sum", over=(ROW,))
        else:
            mask = build.all_of([inside(STRIP), mask])
        self.names.setdefault(total, write.buffer.name)
        accumulator = Accumulator(state, build.ZERO, update, write.when)
        return accumulator, Store(write.buffer, total, offset, mask)


def _masked(state: Node, update: Node, running: one_pass.Running) -> Node:
    """Lanes past the end of the row keep their state."""
    if running.is_masked:
        return update
    if update.op == "add" and update.args[0] is state and update not in running.names:
        return build.add(
            state, build.where(inside(COL), update.args[1], build.const(0, state.type))
        )
    return build.where(inside(COL), update, state)


def _last_key(type: Type) -> Node:
    return build.const(math.nan, REAL) if type == REAL else build.limit("highest", type)
