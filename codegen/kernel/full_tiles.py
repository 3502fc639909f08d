"""Splits a loop along the depth in two, so that tiles in which every mask holds go without them.

The body is written once. A test that such tiles pass becomes `test | is_full`, and a target runs
the body for each value of that constant.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.conditions import needs
from nuvecgen.codegen.graph.dtypes import BOOL
from nuvecgen.codegen.graph.node import Names, Node, make, rewrite, walk
from nuvecgen.codegen.kernel import axes
from nuvecgen.codegen.kernel.axes import COL, DEPTH, FEATURE, IS_FULL, ROW, inside
from nuvecgen.codegen.kernel.edges import Edge, edge_of, essential, name_exactness, narrowed
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.in_range import as_one_flag, holds_throughout
from nuvecgen.codegen.kernel.tree import (
    Block,
    Loop,
    Statement,
    descend,
    loops,
    operands_of,
    rewritten,
)

_IS_INTERIOR = make("inside", (), BOOL, name="tile")
"""Whether every row and column of the program's tile may be read."""
_MOST_EDGES = 12


def split_full_tiles(kernel: Kernel, statement: Statement) -> Block:
    tiles = kernel.stage.contraction
    if not isinstance(statement, Loop) or statement.axis != DEPTH or statement.full:
        return (statement,)
    if tiles is None or tiles.is_blocked:
        return (statement,)
    need = needs((n, when) for own, when in descend(statement.body) for n in operands_of(own))
    # A head's width seldom fills its tile, and a last tile of queries has the most to do.
    is_plain = not any(
        isinstance(own, Loop) and own.axis == FEATURE for own in loops(statement.body)
    )
    counts = dict.fromkeys((DEPTH, axes.DEPTH_T), kernel.plan.count(tiles.depth))
    counts |= {ROW: kernel.extents["rows"], COL: kernel.extents["cols"]}
    edges: dict[Node, Edge] = {}
    conditions: dict[Node, Node] = {}
    spans: dict[Node, Node] = {}
    ranges: dict[Node, tuple[Node, Node]] = {}
    for test in dict.fromkeys(test for node in need for test in _masks(node)):
        uses = [need[own] for own in (test, build.negation(test)) if own in need]
        when = build.all_of(term for use in uses[:1] for term in use if term in uses[-1])
        if test in (inside(ROW), inside(COL)):
            conditions |= {test: _IS_INTERIOR} if is_plain else {}
        elif test.op == "spanned":
            spans[test] = when
        elif test.dims <= {axes.MATRIX}:
            conditions[test] = build.where(when, test, build.TRUE)
        elif (edge := edge_of(test, when)) and (edge.step or is_plain) and len(edges) < _MOST_EDGES:
            edges[test] = edge
        elif is_plain and (holds := holds_throughout(test, counts)):
            ranges[test] = when, holds

    starts, ends, zero = [build.integer(0)], [kernel.plan.count(tiles.depth)], build.integer(0)
    holding = [*conditions.values(), as_one_flag(ranges.values())]
    for test, when in spans.items():
        starts.append(build.where(when, test.args[3], zero))
        ends.append(build.where(when, test.args[4], ends[0]))
    for edge in essential(edges.values(), kernel.plan, kernel.stage):
        terms = [name_exactness(edge, kernel.names)]
        if edge.step:
            own = starts if edge.step > 0 else ends
            own.append(build.where(edge.when, edge.position(is_loosest=False), own[0]))
        else:
            terms.append(
                build.apply("greater_equal", edge.across_tile(is_loosest=False).value(), zero)
            )
        holding.append(build.where(edge.when, build.all_of(terms), build.TRUE))
    start, end = narrowed(starts, ends, kernel.names, "full")
    can_be_full = build.all_of(holding)
    if can_be_full.op in ("and", "where"):
        kernel.names.setdefault(can_be_full, "can_be_full")
    end = build.where(can_be_full, end, zero)
    plain = {test: test for test in (*edges, *conditions, *spans, *ranges)}
    limits = {test: _narrowed(test, edge) for test, edge in edges.items()}
    body = _unmasked(statement.body, _relaxed(plain), _relaxed(plain | limits), kernel.names)
    steps = replace(statement, body=body, full=(start, end))
    return (replace(steps, axis=axes.PART, body=(steps,)),)


def _narrowed(test: Node, edge: Edge) -> Node:
    """Measured from the start of the tile, a position along the depth needs only 32 bits."""
    is_along = build.index(DEPTH) in walk([test]) and edge.step and COL not in test.dims
    return edge.as_limit() if is_along and edge.margin.is_exact is build.TRUE else test


def _relaxed(tests: Mapping[Node, Node]) -> dict[Node, Node]:
    relaxed = {test: make("or", (new, IS_FULL), BOOL) for test, new in tests.items()}
    for test, new in tests.items():
        opposite = make("and", (build.negation(new), build.negation(IS_FULL)), BOOL)
        relaxed.setdefault(build.negation(test), opposite)
    return relaxed


def _unmasked(
    body: Block, in_loads: Mapping[Node, Node], elsewhere: Mapping[Node, Node], names: Names
) -> Block:
    """Loads run steps ahead, and a mask that they shared would wait in registers."""
    kept = {node: name for node, name in names.items() if node not in in_loads}
    for test, new in in_loads.items():
        if test.op == "inside":
            kept[new] = f"{test.name}_mask"
        elif test in names and not test.dims.isdisjoint(axes.MOVED_BY[DEPTH]):
            kept[new] = names.pop(test)

    def in_mask(node: Node, args: list[Node]) -> Node:
        return node if _is_read_once(node) else in_loads.get(node) or build.rebuild(node, args)

    def rule(node: Node, args: list[Node]) -> Node:
        if _is_read_once(node):
            return node
        if node.op == "load":
            args[1] = rewrite(node.args[1:], in_mask)[node.args[1]]
        new = elsewhere.get(node) or build.rebuild(node, args)
        return _with_one_limit(new, kept) if new.op == "and" else new

    body = rewritten(body, rule, kept)
    names |= kept
    return body


def _is_read_once(node: Node) -> bool:
    """A position keeps its mask, or it would be loaded again at every step."""
    is_position = node.op == "load" and node.type.kind == "int"
    return is_position and node.dims.isdisjoint(axes.MOVED_BY[DEPTH])


def _with_one_limit(mask: Node, names: Names) -> Node:
    """Several limits on the depth are one comparison with the least."""
    limits, rest = [], []
    for term in build.terms("and", mask):
        is_gated = term.op == "where" and term.args[0].is_static and term.args[2] is build.TRUE
        when, test = term.args[:2] if is_gated else (build.TRUE, term)
        if test.op == "or" and test.args[0].op == "before" and test.args[1] is IS_FULL:
            limits.append((when, test.args[0].args[0]))
        else:
            rest.append(term)
    limits.sort(key=lambda pair: pair[0] is not build.TRUE)
    if len(limits) < 2 or limits[0][0] is not build.TRUE:
        return mask
    least = limits[0][1]
    for when, limit in limits[1:]:
        least = build.where(when, build.apply("minimum", least, limit), least)
    names.setdefault(least, "row_end")
    is_before = make("before", (least,), BOOL, into=(DEPTH,))
    return build.all_of([*rest, make("or", (is_before, IS_FULL), BOOL)])


def _masks(node: Node) -> Iterator[Node]:
    """The tests that must hold for a load to be made, or for a value to be chosen over a filler."""
    if node.op == "load" and not node.dims.isdisjoint(axes.MOVED_BY[DEPTH]):
        yield from _tests(node.args[1])
    elif node.op == "where" and not node.args[0].is_static and node.args[0].dims:
        condition, chosen, other = node.args
        is_moving = not node.dims.isdisjoint(axes.MOVED_BY[DEPTH])
        if is_moving and (other.dims < chosen.dims or chosen.dims < other.dims):
            yield from _tests(condition if other.dims < chosen.dims else build.negation(condition))


def _tests(condition: Node) -> Iterator[Node]:
    for term in (own for own in build.terms("and", condition) if not own.is_static):
        if term.op == "where" and term.args[0].is_static:
            yield from (test for side in term.args[1:] for test in _tests(side))
        elif term.op == "not" and len(ways := build.terms("or", term.args[0])) > 1:
            yield from _tests(build.all_of(map(build.negation, ways)))
        elif term.dims and len(ways := build.terms("or", term)) > 1:
            # Any one way will do, and one that moves with the rows is a diagonal.
            solved = (way for way in ways if (edge := edge_of(way, build.TRUE)) and edge.step)
            yield from sorted(solved, key=lambda way: ROW not in way.dims)[:1]
        else:
            yield term
