"""Builds the tree of a launch that carries states: a launch over rows, inside a loop over steps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import CYCLES, Node, make, walk
from nuvecgen.codegen.graph.primitive import Primitives
from nuvecgen.codegen.graph.program import Buffer
from nuvecgen.codegen.kernel.accumulator import PER_ELEMENT, PER_ROW
from nuvecgen.codegen.kernel.axes import COL, ROW, STEP, inside, sure_axes
from nuvecgen.codegen.kernel.elements import lowered_operands
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.rows import RowLowering
from nuvecgen.codegen.kernel.tree import Block, Call, Loop, Start, Statement, Store, Update, under
from nuvecgen.codegen.schedule import steps
from nuvecgen.codegen.schedule.plan import Plan, Stage, Write

_ZERO, _ONE, _TWO = map(build.integer, range(3))


@dataclass(frozen=True)
class _State:
    """A state of a cycle, or a sum along the steps."""

    end: Node
    before: Node
    initial: Node
    update: Node
    name: str
    when: Node = build.TRUE


def lower_steps(plan: Plan, stage: Stage, primitives: Primitives, *, on_tiles: bool) -> Kernel:
    return _Steps(plan, stage, primitives, on_tiles).kernel()


class _Steps(RowLowering):
    def kernel(self) -> Kernel:
        assert self.stage.steps is not None
        dim, writes = self.stage.steps.dim, self.stage.writes
        states, count = self._states(dim), self.plan.count([dim])
        spares = (name and self.plan.buffers[name] for name in self.stage.steps.spares)
        self.spares = {own: spare for own, spare in zip(states, spares, strict=False) if spare}
        """Where rows are too wide for registers, a step reads one side and writes the other."""
        carried = [(node, own.when) for own in states for node in (own.initial, own.update)]
        uses = [*carried, *((node, write.when) for write in writes for node in write.nodes)]
        self.need = needs(uses)
        self.variables = {own: self._variable_of(own) for own in states if own not in self.spares}
        for own in states:
            self.lowered[own.before] = self._read(own, build.index(STEP))
            self.lowered[own.end] = self._read(own, count)
        self._lower_all([node for node, _ in uses])

        each = [write for write in writes if dim in write.buffer.dims]
        wide = [own for own in states if self._is_per_element(own)]
        narrow = [own for own in states if own not in wide]
        (wide_sums, wide_updates), (sums, updates) = self._updates(wide), self._updates(narrow)
        stores, row_stores = self._stores(each)
        if self.on_tiles and not self.stage.is_looped:
            body = (*stores, *row_stores, *wide_sums, *sums, *wide_updates, *updates)
        else:
            values = [w.value for w in each if not w.is_per_row(self.stage.frame)]
            last = self.passes_for([*values, *(own.update for own in wide)])
            passes = self._passes(stores, (*wide_sums, *wide_updates), last)
            body = (*passes, *row_stores, *sums, *updates)
        stores, row_stores = self._stores(write for write in writes if write not in each)
        loop = Loop(STEP, _ZERO, count, (*body, *self._wait()))
        after = (*self._pass(stores, is_over_pieces=False), *row_stores)
        return Kernel(self.plan, self.stage, (*self._start(states), loop, *after), self.names)

    def _states(self, dim: str) -> list[_State]:
        nodes, names = walk(write.value for write in self.stage.writes), self.plan.names
        states = []
        for node in cycles.leaders(nodes):
            ends, befores = (cycles.family(node, op) for op in CYCLES[::-1])
            parts = zip(
                ends, befores, cycles.initials(node), steps.updates(node, names), strict=True
            )
            states += [_State(*own, steps.label(own[0], names)) for own in parts]
        for total in (node for node in nodes if node.op == "reduce" and steps.is_end(node, dim)):
            so_far = make("operand", (), REAL, value=total)
            update, when = build.add(so_far, total.args[0]), build.all_of(self.need[total])
            states.append(_State(total, so_far, build.ZERO, update, names[total], when))
        return states

    def _lower_all(self, roots: Sequence[Node]) -> None:
        known = {*self.lowered}
        self.passes |= dict.fromkeys(known, 0)
        nodes = walk(roots, lambda node: () if node in known else lowered_operands(node))
        self.lower_in_turn(node for node in nodes if node not in known)

    def _is_per_element(self, state: _State) -> bool:
        return not state.end.dims.isdisjoint(self.stage.frame.cols)

    def _variable_of(self, state: _State) -> Node:
        shape = PER_ELEMENT if self._is_per_element(state) else PER_ROW
        return self._state(f"{state.name}_so_far", state.end.type, state.end, shape)

    def _place(self, spare: Buffer, step: Node) -> tuple[Node, Node]:
        offset = self.addressing.offset(
            spare, {spare.dims[0]: make("remainder", (step, _TWO), step.type)}
        )
        return offset, build.all_of([inside(ROW), inside(COL)])

    def _read(self, state: _State, step: Node) -> Node:
        """Its value after this many steps."""
        if spare := self.spares.get(state):
            return make("load", self._place(spare, step), state.end.type, name=spare.name)
        variable = self.variables[state]
        if STEP in step.dims:
            return variable
        return make("settled", (variable,), variable.type, over=(STEP,))

    def _write(self, state: _State, node: Node, step: Node) -> Statement:
        value = self.lowered[node]
        if spare := self.spares.get(state):
            return Store(spare, value, *self._place(spare, step))
        variable = self.variables[state]
        shape = variable.dims - {STEP}
        # Triton's loops keep each variable's shape and type. Another state's old value is copied.
        is_alike = value.type == REAL and sure_axes(value) >= shape
        if value.op == "state" or (self.on_tiles and not is_alike):
            value = make("spread", (value,), value.type, into=sorted(shape))
        return Update(variable, value)

    def _updates(self, states: Sequence[_State]) -> tuple[Block, Block]:
        """Those of the sums, which read the old states; and those of the states, all at once."""
        following = build.add(build.index(STEP), _ONE)
        blocks: dict[bool, Block] = {True: (), False: ()}
        for own in states:
            blocks[own.end.op == "reduce"] += under(
                own.when, self._write(own, own.update, following)
            )
        return blocks[True], blocks[False]

    def _start(self, states: Sequence[_State]) -> Block:
        starts: list[Statement] = []
        fills: list[Statement] = []
        for own in states:
            is_filled = self._is_per_element(own) and not (self.on_tiles and own in self.variables)
            first = build.zero_like(own.end) if is_filled else self.lowered[own.initial]
            if own in self.variables:
                shape = PER_ELEMENT if self._is_per_element(own) else PER_ROW
                starts.append(Start(self.variables[own], first, shape))
            if is_filled and (own in self.spares or own.initial is not first):
                fills.append(self._write(own, own.initial, _ZERO))
        return *starts, *self._pass(tuple(fills), is_over_pieces=False), *self._wait()

    def _wait(self) -> Block:
        """A thread of Triton's may read what another stored. One of Metal's keeps its columns."""
        return (Call("barrier", ()),) if self.spares and self.on_tiles else ()

    def _stores(self, writes: Iterable[Write]) -> tuple[Block, Block]:
        stores: Block = ()
        row_stores: Block = ()
        for write in writes:
            if write.is_per_row(self.stage.frame):
                row_stores += self.store(write, (ROW,))
            else:
                stores += self.store(write, (ROW, COL))
        return stores, row_stores
