"""What to call a value of a kernel."""

from __future__ import annotations

from collections.abc import Mapping

from nuvecgen.codegen.emit.code import Code
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import INDEX
from nuvecgen.codegen.graph.node import Node, walk
from nuvecgen.codegen.kernel.axes import COL
from nuvecgen.codegen.kernel.binding import READS, wrapped_read
from nuvecgen.codegen.kernel.function import Kernel


def hint(node: Node, kernel: Kernel, scope: Mapping[Node, Code]) -> str:
    """A name, or nothing if only a number will do."""
    load = wrapped_read(node) or node
    if name := kernel.names.get(node):
        return name
    if load.op in READS:
        return kernel.names.get(load, load.name)
    if node.op == "fold":
        return "all_hold" if node.name == "all" else "total"
    if node.op == "offset":
        return f"{node.name}_{'offset' if COL in node.dims else 'row'}"
    if node.type == INDEX and node.op in ("add", "multiply"):
        leaves = walk([node], lambda n: n.args if n.op in ("add", "multiply") else ())
        strided = next((leaf for leaf in leaves if leaf.op in ("offset", "stride")), None)
        return f"{strided.name}_offset" if strided else "position"
    if node.type.kind == "bool":
        terms = {term.op for term in build.terms("and", node)}
        is_range = terms == {"greater_equal", "less"}
        return "mask" if "inside" in terms else "in_range" if is_range else "holds"
    operand = scope.get(node.args[0]) if len(node.args) == 1 else None
    return f"{node.op}_{operand.text}" if operand and operand.text.isidentifier() else ""
