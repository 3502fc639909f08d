"""What a kernel takes from its host, and what each argument is called."""

from __future__ import annotations

from nuvecgen.codegen.emit.identifiers import Identifiers
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL
from nuvecgen.codegen.graph.node import Node, dim_name, walk
from nuvecgen.codegen.kernel.function import Kernel

CONDITION_WORDS = {
    "equal": "is",
    "not_equal": "is_not",
    "less": "below",
    "less_equal": "at_most",
    "greater": "above",
    "greater_equal": "at_least",
}


class Arguments:
    def __init__(self, kernel: Kernel, identifiers: Identifiers) -> None:
        self.identifiers = identifiers
        self.inputs, self.outputs = kernel.inputs, kernel.outputs
        self.strided = [b for b in (*self.inputs, *self.outputs) if b in kernel.plan.strided]

        cols = kernel.extents["cols"]
        is_named = cols.op == "size" and cols.name[0].isupper()
        self.cols = identifiers.get(cols, cols.name) if is_named else "cols"
        self.extents = {self.cols if n == "cols" else n: own for n, own in kernel.extents.items()}
        """The sizes that the kernel's grid needs, by their names in the kernel."""
        self.bound = {node: name for name, node in self.extents.items() if node.op != "const"}

        leaves = [node for node in kernel.nodes if node not in self.bound]
        self.groups = list(dict.fromkeys(node.value[1] for node in leaves if node.op == "offset"))
        self.sizes = [node for node in leaves if node.op == "size"]
        self.ints = [node for node in leaves if node.op == "param" and node.type != REAL]
        self.floats = [node for node in leaves if node.op == "param" and node.type == REAL]
        self.flags = [node for node in leaves if node.op in ("flag", "given")]
        for node in (*self.ints, *self.floats, *self.sizes):
            self.bound[node] = identifiers.get(node, dim_name(node.name))

    def pointer(self, buffer: str) -> str:
        return self.identifiers.get(("pointer", buffer), f"{buffer}_ptr")

    def strides(self, buffer: str) -> str:
        return self.identifiers.get(("strides", buffer), f"{buffer}_strides")

    def axes(self, group: str) -> str:
        return self.identifiers.get(("axes", group), f"{dim_name(group)}_axes")


def flag_hint(flag: Node) -> str:
    """A name such as `has_bias` or `cap_above_0`."""
    if flag.op == "given":
        return f"has_{flag.name}"
    if not flag.is_static:
        return "run"
    if flag.name:
        return flag.name
    condition = flag.args[0]
    if condition.op == "param":
        return condition.name
    sides = [arg.args[0] if arg.op == "convert" else arg for arg in condition.args]
    if condition.op not in CONDITION_WORDS or any(side.args for side in sides):
        names = dict.fromkeys(dim_name(n.name) for n in walk([flag]) if n.op in ("param", "size"))
        is_exact = condition.op == "equal" and sides[0].op == "mod"
        return "_".join([*[*names][:2], "divides" if is_exact else "condition"])
    if condition.op in ("greater", "not_equal") and build.is_const(sides[1], 0):
        return f"use_{dim_name(sides[0].name)}"
    left, right = (
        dim_name(side.name) or str(side.value).removesuffix(".0").replace("-", "minus_")
        for side in sides
    )
    name = f"{left}_{CONDITION_WORDS[condition.op]}_{right}"
    return name if name[0].isalpha() else f"is_{name}"
