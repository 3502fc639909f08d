"""Prints the kernel that runs an elementwise one on many members of a list in one launch."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple

from nuvecgen.codegen.emit import text
from nuvecgen.codegen.emit.description import Compiled
from nuvecgen.codegen.emit.host_python import literal
from nuvecgen.codegen.emit.triton.kernels import KernelText
from nuvecgen.codegen.graph.node import PART
from nuvecgen.codegen.schedule.plan import INNER


class MembersKernel(NamedTuple):
    text: str
    declared: str
    """Its name, and those of the tensors that it takes."""


def print_members(compiled: Compiled, forward: Sequence[KernelText]) -> MembersKernel | None:
    """Each program moves its member's pointers back, so that its own tile falls within them."""
    signature = compiled.signature
    if not (signature.has_each and len(forward) == 1 and _is_elementwise(compiled, forward[0])):
        return None
    (own,) = forward
    arguments, tensors = own.arguments, {t.name: t for t in (*signature.inputs, *signature.outputs)}
    member, start, starts, end, ends = (
        arguments.identifiers.get(("members", word), word)
        for word in ("member", "start", "starts", "end", "ends")
    )
    buffers = [buffer.name for buffer in (*arguments.inputs, *arguments.outputs)]
    sources = [signature.overwrites.get(name, name) for name in buffers]
    pointers, body = {}, []
    for name in dict.fromkeys(sources):
        pointers[name] = pointer = arguments.pointer(name)
        if tensors[name].is_list or tensors[name].axes:
            pointers[name] = arguments.identifiers.get(("pointers", name), f"{name}_ptrs")
            moved = f" - {start}" * bool(tensors[name].axes)
            body.append(f"{pointer} = _of_member({pointers[name]}, {member}){moved}")

    (definition,) = ast.parse(own.text).body
    assert isinstance(definition, ast.FunctionDef)
    rest = definition.args.args[len(buffers) :]
    passed = [*map(arguments.pointer, sources)]
    passed += [end if arg.arg == arguments.cols else arg.arg for arg in rest]
    kept = [ast.unparse(arg) for arg in rest if arg.arg != arguments.cols]
    lines = [
        '"""Many members, as one long row in which each starts a new tile."""',
        f"{member} = _find_member({starts}, COLS)",
        f"{start}, {end} = _of_member({starts}, {member}), _of_member({ends}, {member})",
        *body,
        f"{own.name}({', '.join(passed)})",
    ]
    name, parameters = f"{own.name}_members", [*pointers.values(), starts, ends, *kept]
    printed = text.render(
        "triton/kernel.py.jinja",
        decorator=own.content[0],
        name=name,
        parameters=parameters,
        body=lines,
    )
    return MembersKernel(printed, f"({name}, {literal((*pointers,))})")


def _is_elementwise(compiled: Compiled, text: KernelText) -> bool:
    """Whether a member's elements may be taken as one row, whatever its shape."""
    signature, plan, stage = compiled.signature, text.kernel.plan, text.kernel.stage
    axes = signature.outputs[0].axes
    is_alike = all(t.axes == axes for t in signature.outputs) and all(
        not t.axes or (t.is_list and t.axes == axes) for t in signature.inputs
    )
    is_plain = not any(param.is_axis for param in signature.params) and not plan.scratch
    is_plain &= all(PART not in buffer.dims and buffer.like for buffer in plan.buffers.values())
    return (
        bool(axes and is_alike and is_plain)
        and {*axes} <= {*compiled.independent}
        and (stage.family, stage.is_needless_in_place) == ("pointwise", False)
        and stage.frame.cols in (axes[-1:], (INNER,))
    )
