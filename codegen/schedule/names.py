"""Names for the buffers, dimensions and reductions that the author did not name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from nuvecgen.codegen.graph.build import is_const
from nuvecgen.codegen.graph.node import BARRIERS, Names, Node, dim_name, walk


class UniqueNames:
    """Gives each hint as it is, or with the first number that makes it new."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)
        self._last: dict[str, int] = {}

    def new(self, hint: str) -> str:
        name, number = hint, self._last.get(hint, 1)
        while name in self.taken:
            number += 1
            name = f"{hint}_{number}"
        self.taken.add(name)
        self._last[hint] = number
        return name


def purposes(roots: Sequence[Node], names: Names) -> Names:
    """For each node, the name of a nearby value that it leads to."""
    leads_to = dict.fromkeys(roots, "row")
    for node in reversed(walk(roots)):
        leads_to |= dict.fromkeys(node.args, names.get(node) or leads_to[node])
    return leads_to


def reciprocal_name(node: Node, names: Names) -> str | None:
    if node.op != "divide" or not is_const(node.args[0], 1):
        return None
    divisor = next((names[own] for own in walk(node.args[1:])[::-1] if own in names), None)
    return divisor and f"inverse_{divisor}"


def barrier_names(roots: Sequence[Node], known: Names) -> Names:
    """Adds `sum_x` for the sum of x, or else `variance_sum` for one that leads to variance.

    Products that lead to one value are told apart by their operands.
    """
    purpose, names = purposes(roots, known), dict(known)
    unnamed = [node for node in walk(roots) if node.op in BARRIERS and node not in names]
    rivals = Counter(purpose[node] for node in unnamed if node.op == "product")
    for node in unnamed:
        kind = node.name if node.op == "reduce" else node.op
        operands = [names.get(arg, arg.name * (arg.op == "input")) for arg in node.args]
        if node.op == "reduce" and node.args[0] in names:
            names[node] = f"{kind}_{operands[0]}"
        elif kind == "sum" and (mask := _counted(node.args[0])) in names:
            names[node] = "_".join([names[mask], "along", *map(dim_name, node.over)]).lower()
        elif node.op == "product" and rivals[purpose[node]] > 1 and all(operands):
            names[node] = "_by_".join(operands)
        else:
            names[node] = f"{purpose[node]}_{kind}"
    return names


def _counted(term: Node) -> Node:
    """The condition whose true places a sum of this term counts, or else the term."""
    is_count = term.op == "where" and is_const(term.args[1], 1) and is_const(term.args[2], 0)
    return term.args[0] if is_count else term
