"""A scan's combiner as a kernel of its own, so that each target's printer can spell it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from nuvecgen.codegen.emit.code import Code
from nuvecgen.codegen.emit.identifiers import ascii_name
from nuvecgen.codegen.emit.printer import Printer
from nuvecgen.codegen.graph.combiner import Combiner, operands
from nuvecgen.codegen.graph.node import Node
from nuvecgen.codegen.kernel.binding import bind
from nuvecgen.codegen.kernel.function import Kernel
from nuvecgen.codegen.kernel.tree import Call


@dataclass(frozen=True)
class Spelled:
    parameters: list[str]
    lines: list[str]
    results: list[Code]


def function_name(combiner: Combiner) -> str:
    """One op has a text for each choice of types."""
    types = dict.fromkeys(type.name.replace("real", "float") for type in combiner.types)
    return ascii_name("_".join([combiner.name, "of", *types]))


def spell(
    combiner: Combiner,
    kernel: Kernel,
    printer: Callable[[Kernel], Printer],
    name: Callable[[Node], str],
) -> Spelled:
    earlier, later = operands(combiner.types)
    function = bind(replace(kernel, body=(Call("return", combiner.bodies),), names={}))
    own = printer(function)
    own.scope |= {leaf: Code(name(leaf)) for leaf in (*earlier, *later)}
    own.block(function.body[:-1])
    results = list(map(own.code, combiner.bodies))
    return Spelled(list(map(name, (*earlier, *later))), own.lines(), results)
