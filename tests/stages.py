"""Prints what each stage makes of the forward pass of a spec: `python tests/stages.py SPEC`."""

import sys
from dataclasses import fields
from pathlib import Path

from nuvecgen.codegen.compiler import plans
from nuvecgen.codegen.graph.node import walk
from nuvecgen.codegen.kernel.lower import for_threads, for_tiles
from nuvecgen.codegen.kernel.tree import Let, Store, body_of, operands_of
from nuvecgen.codegen.spec.library import PRIMITIVES, find


def graph(roots):
    numbers = {node: f"%{at}" for at, node in enumerate(walk(roots))}
    for node, number in numbers.items():
        operands = [_label(node), *(numbers[arg] for arg in node.args)]
        yield f"{number} [{', '.join(sorted(node.dims))}] = {' '.join(operands)}"


def launches(plan):
    for stage in plan.stages:
        writes = ", ".join(write.buffer.name for write in stage.writes)
        frame = f"rows {', '.join(stage.frame.rows)}; columns {', '.join(stage.frame.cols)}"
        yield f"{f'{stage.family} {stage.role}':12} {frame:24} writes {writes}"


def tree(kernel):
    named = {}

    def text(node):
        if node in named or node.op == "state":
            return named.get(node) or kernel.names[node]
        operands = ", ".join(map(text, kernel.operands(node)))
        return f"{_label(node)}({operands})" if operands else _label(node)

    def lines(block):
        for own in block:
            parts = [text(node) for node in operands_of(own)][: 2 if body_of(own) else None]
            if isinstance(own, Let):
                named[own.value] = f"%{len(named)}"
            head = getattr(own, fields(own)[0].name)
            if isinstance(own, Store) or not hasattr(head, "op"):
                parts.insert(
                    0, " ".join(head) if isinstance(head, tuple) else getattr(head, "name", head)
                )
            elif not body_of(own):
                parts.insert(0, text(head))
            yield f"{type(own).__name__} {', '.join(parts)}"
            yield from (f"  {line}" for line in lines(body_of(own)))

    return lines(kernel.body)


def _label(node):
    return str(node.value) if node.op == "const" else ":".join(filter(None, (node.op, node.name)))


def stages(path):
    _, (own, *_) = plans(find(path))
    sections = {"graph": graph(own.overload.outputs), "plan": launches(own.forward)}
    for alike in own.forward.kernels:
        for lower in (for_tiles, for_threads):
            title = f"{alike[0].family} {alike[0].role}".strip() + f", {lower.__name__}"
            sections[title] = tree(lower(own.forward, alike, PRIMITIVES))
    return "\n\n".join("\n".join([f"# {title}", *lines]) for title, lines in sections.items())


if __name__ == "__main__":
    print(stages(Path(sys.argv[1])))
