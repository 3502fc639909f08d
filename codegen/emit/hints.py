"""What to call a value of a kernel that its author did not name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from nuvecgen.codegen.emit.arguments import CONDITION_WORDS
from nuvecgen.codegen.emit.code import Code
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import BOOL, INDEX
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.kernel.axes import COL, DEPTH_T, FEATURE, PIECE, ROW, TILE_AXES, inside
from nuvecgen.codegen.kernel.binding import READS, wrapped_read
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.tree import Store, Update, descend, operands_of

_LONGEST = 32
_STRIDED = ("offset", "stride", "strided")
_NOUNS = {"add": "sum", "subtract": "difference", "multiply": "term", "divide": "ratio"}
_NOUNS |= {"where": "choice", "shift_left": "shifted", "shift_right": "shifted", "convert": "cast"}
_NOUNS |= dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), "bits")


class Hints:
    def __init__(self, kernel: Kernel) -> None:
        self.names = kernel.names
        self.purposes: dict[Node, str] = {}
        """For each value, the name of a nearby one that it leads to."""
        for statement, _ in reversed([*descend(kernel.body)]):
            if isinstance(statement, Store):
                self.purposes |= dict.fromkeys(operands_of(statement), statement.buffer.name)
            elif isinstance(statement, Update):
                name = self.names.get(statement.state, "total").removesuffix("_so_far")
                self.purposes[statement.value] = name.removeprefix("lane_")
        self.of_runs: set[Node] = set()
        """The values that a run of neighbours shares."""
        for node in kernel.nodes:
            if node.op == "thinned" or not self.of_runs.isdisjoint(_within_a_run(node)):
                self.of_runs.add(node)
        for node in reversed(kernel.nodes):
            own = node.name if node.op in (*READS, "run") else self.names.get(node)
            self.purposes |= dict.fromkeys(node.args, own or self.purposes.get(node, "value"))

    def of(self, node: Node, scope: Mapping[Node, Code]) -> list[str]:
        """The best first."""
        read, purpose = wrapped_read(node) or node, self.purposes.get(node, "value")
        if read.op in READS:
            name = self.names.get(node) or self.names.get(read, read.name)
            return [*_either_way(name, node), *_for(read.name, purpose)]
        if name := self.names.get(node, ""):
            if node in self.of_runs and not name.startswith("run_"):
                return [f"run_{name}", f"{purpose.removeprefix('run_')}_{name}"]
            return [*_either_way(name, node), *(_for(name, purpose) if node.args else ())]
        if is_address(node):
            return _address(node, purpose)
        labels = [_label(arg, scope) for arg in node.args]
        found = [*(_conditions if node.type == BOOL else _values)(node, labels, purpose)]
        return [hint for hint in found if len(hint) <= _LONGEST] or [found[-1].rpartition("_")[2]]


def condition_hints(kernel: Kernel) -> dict[Node, str]:
    """A static `or` that several values wait for is called after the first of them with a name."""
    waiting = defaultdict(list)
    for node in (node for node in kernel.nodes if node.args and not node.is_static):
        for term in kernel.need[node]:
            if term.op == "or" and any(part.op == "given" for part in walk([term])):
                waiting[term].append(kernel.names.get(node, ""))
    hints: dict[Node, str] = {}
    for term, names in waiting.items():
        # Inputs have conditions of their own.
        values = (name for name in names if name and name not in kernel.plan.buffers)
        ranked = sorted(values, key=lambda name: not name.startswith(("grad", "tangent")))
        own = (f"has_{name.removesuffix('_so_far').removeprefix('lane_')}" for name in ranked)
        hints[term] = next((hint for hint in own if hint not in hints.values()), "has_terms")
    return hints


def is_address(node: Node) -> bool:
    return node.op in ("offset", "strided") or (
        node.type == INDEX and node.op in ("add", "multiply")
    )


def _for(name: str, purpose: str) -> list[str]:
    """What tells two values of one name apart, if that says anything."""
    says_more = purpose != "value" and name not in purpose and purpose not in name
    return [f"{name}_for_{purpose}"] if says_more and len(name + purpose) <= _LONGEST // 2 else []


def _within_a_run(node: Node) -> tuple[Node, ...]:
    return () if node.op == "repeated" else node.args


def _either_way(name: str, node: Node) -> list[str]:
    """A product may need one value both as it is and transposed."""
    if FEATURE in node.dims:
        return [name, f"{name}_part"]
    return [name, f"{name}_t"] if DEPTH_T in node.dims else [name]


def _label(node: Node, scope: Mapping[Node, Code]) -> str:
    if node.op == "const":
        return {0: "zero", 1: "one"}.get(node.value, "")
    return scope[node].text if node in scope and scope[node].text.isidentifier() else ""


def _address(node: Node, purpose: str) -> list[str]:
    leaves = walk([node], lambda n: n.args if n.op in ("add", "multiply") else ())
    buffer = next((leaf.name for leaf in leaves if leaf.op in _STRIDED), None)
    axes = sorted(node.dims & TILE_AXES)
    part = "base" if not axes else "offset" if axes[1:] or axes == [COL] else axes[0]
    part = PIECE if PIECE in node.dims and not buffer else part
    own = _either_way(f"{buffer or purpose}_{part}", node)
    # Several buffers that lie alike share one offset, which is then none's own.
    return own if buffer else ["offset" if part == "offset" else f"{part}_offset", *own]


def _conditions(node: Node, labels: list[str], purpose: str) -> Iterator[str]:
    terms = build.terms("and", node)
    if node.op in CONDITION_WORDS and all(labels):
        yield f"{labels[0]}_{CONDITION_WORDS[node.op]}_{labels[1]}"
    elif len(labels) == 1 and labels[0]:
        yield f"not_{labels[0]}" if node.op == "not" else f"{labels[0]}_{node.op}"
    elif {*terms} == {inside(ROW), inside(COL)}:
        yield "inside"
    elif {term.op for term in terms} == {"inside", "builtin"}:
        yield "is_writer"
    elif {term.op for term in terms} == {"greater_equal", "less"}:
        yield from ("in_range", f"{purpose}_in_range")
    is_mask = node.op == "and" or any(term.op == "inside" for term in (*terms, *node.args))
    yield from _either_way(f"{purpose}_{'mask' if is_mask else 'test'}", node)


def _values(node: Node, labels: list[str], purpose: str) -> Iterator[str]:
    if node.op == "fold":
        yield "total"
    elif node.op == "where" and node.args[2].op == "const" and labels[1]:
        label = labels[1].removesuffix("_choice")
        yield label.replace("_masked", "_padded") if "_masked" in label else f"{label}_masked"
    elif node.op == "repeated":
        yield from (f"{own.name}_repeated" for own in walk([node])[::-1] if own.op == "load")
    elif node.op == "reduce" and labels[0].startswith("lane_"):
        yield labels[0].removeprefix("lane_")
    elif len(labels) == 1 and labels[0]:
        yield f"{labels[0]}_cast" if node.op == "convert" else f"{node.op}_{labels[0]}"
    yield f"{purpose}_{node.name if node.op == 'reduce' else _NOUNS.get(node.op, node.op)}"
