"""The node, and the two traversals on which every pass is built.

An op is either the name of a primitive of the registry, or one of these:

    const, param, size, given     scalars that the host knows
    flag                          a host condition that kernels are specialised on
    input, index                  a tensor; the positions along a dimension
    and, or, not, where           logic and selection
    convert, round                a change of type; rounding to a storage dtype
    bitcast                       the bits of the dtype in `value`, read as the dtype in `name`
    reduce, take, scatter, put, stack, recurrence, scan, argsort
    previous, final               carried state: see `graph.cycles`
    product                       a sum that the scheduler has seen to be a matrix product
    placed, picked                values to and from another layout: see `graph.placing`
    table                         positions that the scheduler stores ahead of a grouped product
    stored                        an operand of a product, which the scheduler has chosen to store
    spanned                       a test, and where along a sum it may hold and must: see `spans`
    limit                         the lowest or highest value of an integer type
    operand                       what a scan's combiner or a cycle's step is applied to
    shape, pitch, list, entry, pick, fold, coordinate, flatten          see `graph.lists`
    complex, real, imag, conjugate
    native                        one of the user's own primitives

These exist only until derivation ends:

    seed                          a tangent or cotangent
    stop_gradient                 its operand, with no derivative
    ruled                         a callee's result, then its inputs; it holds the written rules
    steadied                      a formula as written, then the stable form that derivatives use

Values broadcast by dimension name, so no node transposes or broadcasts. `dims` holds the
dimensions along which a value can vary, which may be fewer than its spec declares.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from nuvecgen.codegen.graph.dtypes import Type

BATCH = "..."
BATCH_NAME = "batch"
"""What code and options call `...`. A dimension starts with a capital, so none has this name."""
PART = "part"
"""The last dimension of a complex tensor, once it is seen as pairs of reals."""

_HOST_LEAVES = ("const", "param", "size", "given", "shape", "pitch", "entry", "crossed", "kind")
_LOGIC = ("and", "or", "not")
SCATTERS = ("scatter", "put")
SCANS = ("recurrence", "scan", "total")
CYCLES = ("previous", "final")
BARRIERS = ("reduce", "product", "argsort", "placed", "table", *SCATTERS, *SCANS, *CYCLES)
"""Ops whose result is not a function of their operands at the same position."""
_ON_DEVICE = (*BARRIERS, "stack", "round", "bitcast", "load", "thinned", "strided")


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """Equal nodes are one object, so repeated work is shared and `is` compares graphs."""

    op: str
    args: tuple[Node, ...]
    type: Type
    name: str
    over: tuple[str, ...]
    into: tuple[str, ...]
    value: Any
    dims: frozenset[str]
    is_host: bool
    """Depends on params and sizes alone."""
    is_static: bool
    """A condition that is settled before a kernel runs."""
    is_seeded: bool
    """Depends on a tangent or cotangent."""

    def __repr__(self) -> str:
        detail = self.value if self.op == "const" else self.name or ",".join(self.over)
        return f"<{self.op} {detail} [{','.join(sorted(self.dims))}]>"


Names = dict[Node, str]
"""What the author called each value. Passes carry names over to the nodes they make."""

_interned: WeakValueDictionary[Hashable, Node] = WeakValueDictionary()


def dim_name(dim: str) -> str:
    return BATCH_NAME if dim == BATCH else dim


def make(
    op: str,
    args: Sequence[Node],
    type: Type,
    *,
    name: str = "",
    over: Sequence[str] = (),
    into: Sequence[str] = (),
    value: Hashable = None,
) -> Node:
    """The one node with these parts. `graph.build` has the constructors that also simplify."""
    args, over, into = tuple(args), tuple(over), tuple(into)
    # repr tells -0.0 from 0.0 and makes NaN equal to itself.
    key = (op, args, type, name, over, into, repr(value) if op == "const" else value)
    node = _interned.get(key)
    if node is None:
        is_host = op in _HOST_LEAVES or (
            bool(args) and op not in _ON_DEVICE and all(arg.is_host for arg in args)
        )
        is_static = type.kind == "bool" and (
            op in ("const", "flag", "given") or (op in _LOGIC and all(a.is_static for a in args))
        )
        is_seeded = op == "seed" or any(arg.is_seeded for arg in args)
        dims = _dims(op, args, over, into)
        node = Node(op, args, type, name, over, into, value, dims, is_host, is_static, is_seeded)
        _interned[key] = node
    return node


def _dims(
    op: str, args: tuple[Node, ...], over: tuple[str, ...], into: tuple[str, ...]
) -> frozenset[str]:
    """`over` lists the dimensions that an op consumes, and `into` those that it brings."""
    if op == "take":
        return args[0].dims.difference(over).union(*(index.dims for index in args[1:]))
    if op == "ruled" or op in CYCLES:
        return frozenset(into)
    return frozenset[str]().union(*(arg.dims for arg in args)).difference(over).union(into)


def walk(
    roots: Iterable[Node], operands: Callable[[Node], Sequence[Node]] = lambda node: node.args
) -> list[Node]:
    """Every node that the roots reach, operands first, in an order that only the graph decides."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, is_expanded = stack.pop()
        if is_expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((operand, False) for operand in reversed(operands(node)))
    return order


def rewrite(
    roots: Iterable[Node],
    rule: Callable[[Node, list[Node]], Node],
    names: Names | None = None,
    within: Callable[[Node], bool] = lambda node: True,
) -> dict[Node, Node]:
    """Maps each node to `rule(node, new operands)`. Nodes outside `within` stay as they are."""
    new: dict[Node, Node] = {}
    for node in walk(roots, lambda node: node.args if within(node) else ()):
        new[node] = rule(node, [new[arg] for arg in node.args]) if within(node) else node
        if names is not None and node in names:
            names.setdefault(new[node], names[node])
    return new
