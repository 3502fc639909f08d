"""Lowers what every family shares: elementwise steps, loads and stores."""

from __future__ import annotations

from functools import partial, reduce

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.dtypes import INDEX, REAL, Type, as_stored
from nuvecgen.codegen.graph.node import Names, Node, make, rewrite
from nuvecgen.codegen.kernel.addressing import Addressing, Checked
from nuvecgen.codegen.kernel.axes import COL, FIRST_ROW, LAST_ROW, PIECE, ROW, inside
from nuvecgen.codegen.kernel.tree import Block, Store, under
from nuvecgen.codegen.schedule.plan import Plan, Stage, Write
from nuvecgen.codegen.schedule.spans import BLOCK_ROWS

_MOST_ROWS = 256
_EXTREMES = ("minimum", "maximum", "maximum", "minimum")
"""For the start and the end of where a test may hold, and of where it must."""


class Elements:
    def __init__(self, plan: Plan, stage: Stage, addressing: Addressing, names: Names) -> None:
        self.plan, self.stage, self.addressing, self.names = plan, stage, addressing, names
        self.need = needs((node, write.when) for write in stage.writes for node in write.nodes)
        self.lowered: dict[Node, Node] = {}
        self.finds_runs = False

    def element(self, node: Node, args: list[Node]) -> Node:
        match node.op:
            case "flag":
                return node
            case "index":
                return self.addressing.position(node.name)
            case "input":
                return self.load(node, node, {})
            case "take":
                return self.load(node, node.args[0], dict(zip(node.over, args, strict=True)))
            case "bitcast" if args[0].op == "load" and args[0].type == REAL:
                return build.rebuild(node, [self._unwidened(args[0], node.value)])
            case "coordinate":
                return make("remainder", (make("quotient", args[:2], INDEX), args[2]), INDEX)
            case "add" if flat := _rejoined(*args) or _rejoined(*args[::-1]):
                return flat
            case "spanned":
                return build.rebuild(node, [args[0], *map(self._of_tile, args[1:], _EXTREMES)])
            case "fold":
                return self._fold(node.name, args[0], node.over)
            case "flatten":
                return self._flatten(node, *args)
            case "greater_equal" if (
                build.is_const(args[1], 0) and args[0] in self.addressing.checked
            ):
                return self.addressing.checked[args[0]].is_inside
            case "greater_equal" if build.is_const(args[1], 0) and node.args[0].op == "index":
                return build.TRUE
        return build.rebuild(node, args)

    def _of_tile(self, bound: Node, extreme: str) -> Node:
        """A bound that each block of rows has, over all the blocks that a tile can reach."""
        first, last = map(build.index, (FIRST_ROW, LAST_ROW))
        steps = map(build.integer, range(BLOCK_ROWS, _MOST_ROWS, BLOCK_ROWS))
        rows = (first, *(build.apply("minimum", build.add(first, n), last) for n in steps), last)
        places = ({build.index(ROW): row, inside(ROW): build.TRUE} for row in rows)
        bounds = (build.substitute([bound], place)[0] for place in places)
        return reduce(partial(build.apply, extreme), dict.fromkeys(bounds))

    def _fold(self, kind: str, term: Node, over: tuple[str, ...]) -> Node:
        return make("fold", (term, self.plan.count(over)), term.type, name=kind, over=over)

    def _flatten(self, node: Node, position: Node, pitch: Node, shape: Node) -> Node:
        bounds = (
            build.apply("greater_equal", position, build.integer(0)),
            build.apply("less", position, shape),
        )
        is_inside = self._fold("all", build.all_of(bounds), node.over)
        flat = self._fold("sum", build.multiply(position, pitch), node.over)
        self.names |= {flat: node.name.lower(), is_inside: f"{node.name.lower()}_inside"}
        checked = build.where(is_inside, flat, build.integer(-1))
        self.addressing.checked[checked] = Checked(node.name, flat, is_inside)
        return checked

    def load(self, node: Node, tensor: Node, at: dict[str, Node]) -> Node:
        buffer = self.plan.buffers[tensor.name]
        offset = self.addressing.offset(buffer, at)
        mask = self.addressing.mask(buffer, offset, at)
        if buffer.name in self.stage.overwritten:
            # A thread past the end of the tensor would read what another is replacing.
            axes = (ROW, COL) if self.stage.is_tiled else (ROW,)
            mask = build.all_of([mask, *(self.addressing.extents[axis] for axis in axes)])
        load = make("load", (offset, mask), node.type, name=buffer.name)
        # Triton's compiler finds such runs by itself.
        if self.finds_runs and not at and (run := self.addressing.as_one_run(buffer)):
            is_run, start = run
            self.names[is_run] = f"{buffer.name}_is_packed"
            sides = ((start, is_run), (offset, build.negation(is_run)))
            loads = ((place, build.all_of([mask, holds])) for place, holds in sides)
            packed, scattered = (make("load", own, node.type, name=buffer.name) for own in loads)
            self.names |= {packed: f"{buffer.name}_packed", scattered: f"{buffer.name}_scattered"}
            load = build.where(is_run, packed, scattered)
        if node.op == "take":
            self.names[load] = self.plan.names.get(node, f"{buffer.name}_taken")
        is_given = build.given(buffer.name)
        is_implied = not buffer.is_optional and {*build.terms("and", buffer.when)} <= {
            *self.need.get(node, ()),
            *build.terms("and", self.stage.when),
        }
        if is_implied or is_given in self.need.get(node, ()):
            return load
        return build.where(is_given, load, build.const(0, node.type))

    def _unwidened(self, load: Node, dtype: str) -> Node:
        """Widening a NaN or narrowing it may change its bits."""
        if self.plan.buffers[load.name].dtype != dtype:
            return load
        return make("load", load.args, as_stored(dtype), name=load.name)

    def store(self, write: Write, axes: tuple[str, ...], only: Node = build.TRUE) -> Block:
        at = {dim: self.lowered[position] for dim, position in write.at.items()}
        offset = self.addressing.offset(write.buffer, at)
        exists = (self.addressing.extents[axis] for axis in axes)
        is_inside = self.addressing.mask(write.buffer, offset, at)
        mask = build.all_of([*exists, is_inside, self.lowered[write.only], only])
        if self.stage.joins_pieces and COL not in axes:
            mask = build.all_of([mask, build.apply("equal", build.index(PIECE), build.integer(0))])
        value = self.lowered[write.value]
        if len(self.stage.writes) == 1 and write.kind != "add" and not write.is_added:
            value, rounded = _unrounded(value, write.buffer.dtype), value
            if value is not rounded and rounded in self.names:
                self.names.setdefault(value, self.names[rounded])
        if (value.op, value.type, value.name) == ("bitcast", REAL, write.buffer.dtype):
            value = build.bitcast(value.args[0], value.value, value.name, as_stored(value.name))
        combine = "increment" if write.is_added else write.kind.removeprefix("store")
        return under(write.when, Store(write.buffer, value, offset, mask, combine))


def lowered_operands(node: Node) -> tuple[Node, ...]:
    """A flag arrives ready, and a `take` reads its tensor at other positions than the kernel's."""
    return () if node.op == "flag" else node.args[1:] if node.op == "take" else node.args


def _rejoined(whole: Node, rest: Node) -> Node | None:
    """The index that was taken apart, if these are its quotient times a size, and its remainder."""
    if rest.op != "remainder" or whole.op != "multiply":
        return None
    return (
        rest.args[0]
        if {*whole.args} == {make("quotient", rest.args, INDEX), rest.args[1]}
        else None
    )


def identity_of(identity: str, type: Type) -> Node:
    is_limit = identity in ("lowest", "highest")
    return build.limit(identity, type) if is_limit else build.const(int(identity), type)


def _unrounded(value: Node, dtype: str) -> Node:
    """A store rounds to nearest anyway."""

    def is_choice(node: Node) -> bool:
        return node.op == "where" and node.args[0].is_static

    def bare(node: Node) -> Node:
        return node.args[0] if (node.op, node.name, node.value) == ("round", dtype, None) else node

    def rule(node: Node, args: list[Node]) -> Node:
        sides = (
            new if is_choice(old) else bare(old) for old, new in zip(node.args, args, strict=True)
        )
        return build.where(*sides)

    return rewrite([value], rule, within=is_choice)[value] if is_choice(value) else bare(value)
