"""Finds the first or the last few places of a long order without sorting the row.

The best k elements lie in the k blocks whose own best are best. So one pass finds each block's
best, and only those and the chosen blocks are sorted: about twice the square root of k rows.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, INDEX, REAL
from nuvecgen.codegen.graph.host import HOST_OPS
from nuvecgen.codegen.graph.margins import Margin, weights_of
from nuvecgen.codegen.graph.node import Node, make, walk
from nuvecgen.codegen.host.tile_sizes import TILE_COLUMNS
from nuvecgen.codegen.schedule.cutter import Cutter
from nuvecgen.codegen.schedule.indexing import at_positions, unflatten

# A row has at least this many elements for each that is wanted. Blocks are then at least 16 wide.
_LEAST_RATIO, _NARROWEST = 64, 16
_ZERO, _ONE = build.integer(0), build.integer(1)
_NAN = build.const(float("nan"), REAL)


@dataclass(frozen=True)
class _Read:
    take: Node
    is_from_end: bool
    rank: Node
    """How far its position lies from that end."""
    nearest: Node
    farthest: Node


def select_before_sorting(cutter: Cutter) -> None:
    roots = [write.value for write in cutter.pending]
    users = defaultdict(list)
    for node in walk(roots):
        for order in (arg for arg in node.args if arg.op == "argsort" and arg not in roots):
            users[order].append(node)
    # Later ones go first, so that no replacement changes those that are left.
    for order in (node for node in reversed(walk(roots)) if node in users):
        reads = [own for user in users[order] if (own := _read(user, order, cutter))]
        if len(reads) == len(users[order]):
            ends = ([own for own in reads if own.is_from_end == end] for end in (False, True))
            found = [_selected(cutter, order, own) for own in ends if own]
            cutter.replace({take: new for own in found for take, new in own.items()})


def _read(take: Node, order: Node, cutter: Cutter) -> _Read | None:
    """If it takes evenly spaced places, whose range the host knows."""
    at = build.positions(take) if take.op == "take" and take.args[0] is order else {}
    if order.name not in at:
        return None
    size, position = cutter.count([order.name]), at[order.name]
    is_clamped = build.clamped(build.unclamped(position), size) is position
    weights = weights_of(build.unclamped(position) if is_clamped else position)
    moving = {term: weight for term, weight in weights.items() if not term.is_host}
    if any(term.op != "index" or term.name == order.name for term in moving):
        return None
    is_negative = is_clamped and all(weight <= 0 for weight in weights.values())
    is_from_end = is_negative or weights.get(size) == 1
    if is_from_end:
        weights = Counter({term: -weight for term, weight in weights.items()})
        weights.update({size: int(not is_negative), _ONE: -1})
    rank = Margin({term: weight for term, weight in weights.items() if weight}, build.TRUE)
    ends = [rank, rank]
    for term in moving:
        rises = rank.weights[term] > 0
        ends = [own.at(term.name, is_last=rises == bool(far)) for far, own in enumerate(ends)]
    nearest, farthest = build.substitute([own.value() for own in ends], cutter.fixed_sizes)
    is_known = all(not n.args or n.op in HOST_OPS for n in walk([nearest, farthest]))
    return _Read(take, is_from_end, rank.value(), nearest, farthest) if is_known else None


def _selected(cutter: Cutter, order: Node, reads: Sequence[_Read]) -> dict[Node, Node]:
    size, is_from_end = cutter.count([order.name]), reads[0].is_from_end
    farthest = reduce(partial(build.apply, "maximum"), dict.fromkeys(r.farthest for r in reads))
    wanted = build.add(build.apply("maximum", farthest, _ZERO), _ONE)
    conditions = [
        build.apply("greater", size, build.integer(TILE_COLUMNS)),
        build.apply("less_equal", build.multiply(wanted, build.integer(_LEAST_RATIO)), size),
        *(build.apply("greater_equal", own.nearest, _ZERO) for own in reads),
    ]
    if (are_few := build.all_of(conditions)) is build.FALSE:
        return {}
    are_few = make("flag", (are_few,), BOOL, name="selects")
    best, dim = _best(cutter, order, wanted, is_from_end=is_from_end)
    found = {}
    for own in reads:
        at = build.positions(own.take)
        del at[order.name]
        last = build.subtract(build.size(dim), _ONE)
        at[dim] = build.subtract(last, own.rank) if is_from_end else own.rank
        found[own.take] = build.where(are_few, at_positions(best, at, cutter.names), own.take)
    return found


def _best(cutter: Cutter, order: Node, wanted: Node, *, is_from_end: bool) -> tuple[Node, str]:
    """The positions of some candidates in their order, and the dimension that counts them."""
    (keys,), dim, names = order.args, order.name, cutter.names
    keys = build.convert(keys, INDEX) if keys.type == BOOL else keys
    size, narrowest = cutter.count([dim]), build.integer(_NARROWEST)
    ratio = build.convert(build.apply("floor_divide", size, wanted), REAL)
    root = build.convert(build.apply("sqrt", ratio), INDEX)
    width = build.multiply(build.ceil_divide(build.add(root, _ONE), narrowest), narrowest)
    width = build.apply("minimum", width, build.integer(TILE_COLUMNS))
    within = cutter.new_dim("block_width", width, after=dim)
    width = build.size(within)
    blocks = cutter.new_dim("key_blocks", build.ceil_divide(size, width), after=dim)
    cutter.narrow.add(within)
    chosen = cutter.new_dim("chosen_blocks", wanted, after=dim)
    candidates = cutter.new_dim("candidates", build.multiply(wanted, width), after=dim)

    def position(block: Node, place: Node) -> Node:
        """Spare places lie at the end that is not wanted, where they lose every tie."""
        spare = build.subtract(build.multiply(build.size(blocks), width), size)
        flat = build.add(build.multiply(block, width), place)
        return build.subtract(flat, spare) if is_from_end else flat

    def key(at: Node) -> Node:
        worst = build.limit("lowest" if is_from_end else "highest", keys.type)
        worst = _NAN if keys.type == REAL and not is_from_end else worst
        return build.where(build.in_range(at, dim), at_positions(keys, {dim: at}, names), worst)

    element = key(position(build.index(blocks), build.index(within)))
    extreme = build.reduce("max", element, [within]) if is_from_end else _least(element, within)
    block_order = build.argsort(extreme, blocks)
    first = build.subtract(build.size(blocks), wanted) if is_from_end else _ZERO
    winners = build.take(block_order, {blocks: build.add(build.index(chosen), first)})
    # Candidates keep the order that they had in the row, so that ties fall as in a whole sort.
    winner_order = build.argsort(winners, chosen)
    parts = unflatten(build.index(candidates), (chosen, within), cutter.count)
    turn = build.take(winner_order, {chosen: parts[chosen]})
    origin = position(at_positions(winners, {chosen: turn}), parts[within])
    candidate_order = build.argsort(key(origin), candidates)
    names |= {extreme: "block_best", block_order: "block_order", winner_order: "chosen_order"}
    names |= {origin: "origin", candidate_order: "candidate_order"}
    return at_positions(origin, {candidates: candidate_order}, names), candidates


def _least(x: Node, dim: str) -> Node:
    """NaN sorts last, where `min` would let it win."""
    if x.type != REAL:
        return build.reduce("min", x, [dim])
    is_number = build.apply("equal", x, x)
    least = build.reduce("min", build.where(is_number, x, build.limit("highest", REAL)), [dim])
    return build.where(build.anywhere(is_number, [dim]), least, _NAN)
