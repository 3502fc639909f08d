"""Prints `_prepare`, which checks a call and finds its sizes."""

from __future__ import annotations

from nuvecgen.codegen.emit.host_python import dict_of, literal, tuple_of
from nuvecgen.codegen.emit.triton.host_function import HostFunction
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.function import (
    Arrangement,
    Count,
    Param,
    Requirement,
    Signature,
    Split,
    View,
)


def print_prepare(signature: Signature) -> list[str]:
    function = HostFunction({t.name: f"inputs[{at}]" for at, t in enumerate(signature.inputs)})
    lines, name = function.lines, function.variable
    late = {step.target.name for step in signature.derived}
    checked = {
        param.name: _checked(param, name(param.name), is_optional=param.name in late)
        for param in signature.params
        if not param.is_axis
    }
    lines.append(f"call = _Call(op, inputs, {dict_of(checked)})")
    if choices := [param for param in signature.params if param.is_axis]:
        placed = (
            tuple_of([literal(p.name), literal(p.options[0]), name(p.name), str(p.kind == "axes")])
            for p in choices
        )
        keepdims = "keepdims" if signature.takes_keepdims else "False"
        lines.append(f"call.place(call.shapes, {keepdims}, {', '.join(placed)})")
    for pair in signature.same_width:
        sides = (f"call.dtype[{literal(d)}]" if d in signature.dtypes else literal(d) for d in pair)
        lines.append(f"_check_same_width({', '.join(sides)})")
    lines.append(f"call.read_shapes({', '.join(map(literal, signature.arranged))})")
    for step in signature.steps:
        if isinstance(step, Count):
            table = "params" if step.source in checked else "shapes"
            entries = f"call.{table}[{literal(step.source)}]"
            lines.append(f"_count(call, {literal(step.dim)}, {literal(step.source)}, {entries})")
        elif isinstance(step, Arrangement):
            lines.append(_arrangement(function, step))
        elif isinstance(step, Requirement):
            broken = function.code(build.negation(step.condition)).text
            lines += [f"if {broken}:", f"    raise call.unmet({literal(step.text)}, call.params)"]
        elif isinstance(step, Split):
            lines.append(f"call.split({literal(step.axis)})")
        elif step.rank:
            group = f"{literal(step.target.name)}, {literal(step.rank)}"
            lines.append(f"_define_group(call, {group}, {function.code(step.value).text})")
        elif step.target.op == "size":
            function.defining = step.target
            size, function.defining = function.code(step.value).text, None
            lines.append(f"call.define({literal(step.target.name)}, {size})")
        else:
            default = function.code(step.value).text
            slot = f"call.params[{literal(step.target.name)}]"
            lines += [f"if {slot} is None:", f"    {slot} = {default}"]
    lines += [f"call.forbid_stretch{literal(pair)}" for pair in signature.rigid_pairs]
    lines += [
        f"_check_fits(call, {literal(y)}, {literal(x)})" for y, x in signature.overwrites.items()
    ]
    if signature.views and not signature.joined:
        views = [_view(function, view) for view in signature.views]
        lines.append(f"call.views = {tuple_of(views)}")
    lines.append("return call")

    parameters = ["op", "inputs", *(name(param.name) for param in signature.params)]
    parameters += ["keepdims"] if signature.takes_keepdims else []
    return [f"def _prepare({', '.join(parameters)}):", *(f"    {line}" for line in lines)]


def _arrangement(function: HostFunction, step: Arrangement) -> str:
    ranks = {group: literal(rank) for group, rank in step.ranks.items()}
    places = {dim: function.code(place).text for dim, place in step.places.items()}
    arguments = ["call", literal(step.tensor), dict_of(ranks), dict_of(places)]
    arguments += [f"flexible={literal(step.flexible)}"] if step.flexible else []
    arguments += [f"shape={function.code(step.shape).text}"] if step.shape else []
    return f"_arrange({', '.join(arguments)})"


def _view(function: HostFunction, view: View) -> str:
    moves = {
        dim: tuple_of([*(function.code(n).text for n in (m.start, m.step)), literal(m.along)])
        for dim, m in view.moves.items()
    }
    return tuple_of([literal(view.output), literal(view.source), dict_of(moves)])


def _checked(param: Param, variable: str, *, is_optional: bool) -> str:
    if param.is_dtype:
        find = "_dtype_named" if param.kind == "dtype" else "_dtype_sized"
        return f"{find}({literal(param.name)}, {variable}, op.dtypes[{literal(param.options[0])}])"
    if param.kind in ("float", "int", "ints"):
        value = f"{literal(param.name)}, {variable}"
        check = f"_integers({value})" if param.kind == "ints" else f"_number({value}, {param.kind})"
        return f"None if {variable} is None else {check}" if is_optional else check
    choices = literal(param.options or (False, True))
    check = f"_choice({literal(param.name)}, {variable}, {choices})"
    return f"bool({check})" if param.kind == "bool" else check
