"""Rewrites indexing into what kernels can do: read tensors at computed positions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence, Set

from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX
from nuvecgen.codegen.graph.node import BARRIERS, BATCH, SCATTERS, Names, Node, make, rewrite, walk
from nuvecgen.codegen.graph.products import product
from nuvecgen.codegen.schedule.plan import INNER, OUTER

_MOST_MOVED = 500


def at_positions(
    root: Node, at: Mapping[str, Node], names: Names | None = None, through: Collection[Node] = ()
) -> Node:
    """`take(root, at)`, pushed down to tensors and barriers so that nothing is stored for it. It
    goes on `through` some barriers."""

    def is_leaf(node: Node) -> bool:
        return node.op in ("input", "stored") or (node.op in BARRIERS and node not in through)

    def varies(node: Node) -> bool:
        return not node.dims.isdisjoint(at)

    def moved(node: Node) -> Node:
        return build.take(node, at) if is_leaf(node) else new[node]

    def rule(node: Node, args: list[Node]) -> Node:
        if node.op == "index":
            return at[node.name]
        args = [
            build.take(a, at) if is_leaf(a) else b for a, b in zip(node.args, args, strict=True)
        ]
        if node.op == "take":
            return build.take(node.args[0], {**at, **dict(zip(node.over, args[1:], strict=True))})
        return build.rebuild(node, args)

    new = rewrite([root], rule, names, within=lambda node: varies(node) and not is_leaf(node))
    return moved(root)


def unflatten(
    flat: Node, dims: Sequence[str], count: Callable[[Sequence[str]], Node]
) -> dict[str, Node]:
    """The position along each of `dims`, slowest first, of an index that runs over them all."""
    at = {}
    for dim in reversed(dims[1:]):
        at[dim] = make("remainder", (flat, count([dim])), INDEX)
        flat = make("quotient", (flat, count([dim])), INDEX)
    return at | dict.fromkeys(dims[:1], flat)


def push_down_takes(
    roots: Sequence[Node], names: Names, storable: Set[str] = frozenset()
) -> list[Node]:
    """Each `take` computes its operand anew, which a chain of them would multiply. So a large
    operand is stored, if all its dimensions are `storable`."""

    taken = {node.args[0] for node in walk(roots) if node.op == "take"} if storable else ()

    def pushed(node: Node, args: list[Node]) -> Node:
        if node.op == "take":
            return at_positions(args[0], dict(zip(node.over, args[1:], strict=True)), names)
        if node.op == "stack":
            return _select_by_index(node.name, args)
        return build.rebuild(node, args)

    def rule(node: Node, args: list[Node]) -> Node:
        value = pushed(node, args)
        is_stored = node in taken and value.dims <= storable and _is_large(value)
        return _stored(value) if is_stored else value

    new = rewrite(roots, rule, names)
    return [new[root] for root in roots]


def _is_large(operand: Node) -> bool:
    seen, pending = set[Node](), [operand]
    while pending and len(seen) <= _MOST_MOVED:
        node = pending.pop()
        if node not in seen and node.op not in BARRIERS and node.dims:
            seen.add(node)
            pending += node.args
    return len(seen) > _MOST_MOVED


def _stored(x: Node) -> Node:
    """The same values, behind a barrier."""
    at = {dim: build.index(dim) for dim in x.dims}
    return build.put("set", build.zero_like(x), x, x.dims, at)


def _select_by_index(dim: str, parts: Sequence[Node]) -> Node:
    result = parts[-1]
    for position in reversed(range(len(parts) - 1)):
        is_here = build.apply("equal", build.index(dim), build.integer(position))
        result = build.where(is_here, parts[position], result)
    return result


def without_full_covers(
    roots: Sequence[Node], sizes: Mapping[str, int], names: Names
) -> list[Node]:
    """A test for one position or another always holds, if a dimension has no more."""

    def rule(node: Node, args: list[Node]) -> Node:
        node = build.rebuild(node, args)
        (dim, *others), ways = [*node.dims] or [""], build.terms("or", node)
        if node.op == "or" and not others and 0 < sizes.get(dim, 0) <= len(ways):
            tests = (
                build.apply("equal", build.index(dim), build.integer(n)) for n in range(sizes[dim])
            )
            return build.TRUE if {*tests} <= {*ways} else node
        return node

    new = rewrite(roots, rule, names)
    return [new[root] for root in roots]


def peel(dims: Sequence[str]) -> tuple[str, ...]:
    return tuple(part for dim in dims for part in ((OUTER, INNER) if dim == BATCH else (dim,)))


def peel_batch(roots: Sequence[Node], names: Names) -> list[Node]:
    """Splits `...` in two, so that a kernel can step along its last axis without dividing."""
    width = build.size(INNER)

    def peeled(at: Mapping[str, Node]) -> dict[str, Node]:
        parts = {dim: position for dim, position in at.items() if dim != BATCH}
        if BATCH in at:
            parts[OUTER] = build.apply("floor_divide", at[BATCH], width)
            parts[INNER] = build.apply("mod", at[BATCH], width)
        return parts

    def rule(node: Node, args: list[Node]) -> Node:
        if node is build.index(BATCH):
            return build.add(build.multiply(build.index(OUTER), width), build.index(INNER))
        if node.op == "input":
            return build.tensor(node.name, peel(node.into), node.type)
        if node.op == "reduce":
            return build.reduce(node.name, args[0], peel(node.over))
        if node.op == "product":
            return product(args[0], args[1], peel(node.over), node.name)
        if node.op == "take":
            return build.take(args[0], peeled(dict(zip(node.over, args[1:], strict=True))))
        if node.op in SCATTERS:
            at = peeled(dict(zip(node.into, args[-len(node.into) :], strict=True)))
            if node.op == "put":
                return build.put(node.name, args[0], args[1], peel(node.over), at)
            return build.scatter(args[0], peel(node.over), at)
        return build.rebuild(node, args)

    new = rewrite(roots, rule, names)
    return [new[root] for root in roots]
