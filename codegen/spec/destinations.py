"""Reads the keys that say where outputs go: `joined` and `overwrites`."""

from __future__ import annotations

from dataclasses import replace

from nuvecgen.codegen.errors import SpecError, suggestion
from nuvecgen.codegen.graph.function import Tensor
from nuvecgen.codegen.spec.declarations import parse_dimension
from nuvecgen.codegen.spec.model import Spec
from nuvecgen.codegen.spec.source import Entry, Text


def read_joined(spec: Spec, entry: Entry | None, overwrites: bool) -> str:
    """Lists that are overwritten need no joining, and then each output is a list."""
    is_each = overwrites and entry is None and any(tensor.is_list for tensor in spec.inputs)
    lists = [tensor for tensor in spec.tensors if tensor.is_list]
    for tensor in lists:
        if (tensor in spec.outputs and not is_each) or tensor.default is not None:
            raise SpecError(tensor.location, "Only an input with no default can be a list.")
        if entry is None and not is_each:
            message = (
                "Add `joined: N` to join the results along N, or `overwrites` to keep them apart."
            )
            raise SpecError(tensor.location, f"`{tensor.name}` is a list. {message}")
    if entry is None:
        return ""
    text = entry.text("a dimension")
    if not lists:
        raise text.error("`joined` needs an input that is a list, such as `xs: list[T[..., N]]`.")
    dim = parse_dimension(text)
    several = (p.param.options[0] for p in spec.params if p.param.kind == "axes")
    for tensor in spec.outputs:
        if dim not in tensor.axes or dim in (*several, *spec.groups):
            raise text.error(f"`{dim}` must be one whole axis of `{tensor}`.")
    return dim


def read_overwrites(spec: Spec, items: list[tuple[Text, Entry]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, entry in items:
        text = entry.text("the name of an input").normalized()
        output, target = _named(key, spec.outputs, "output"), _named(text, spec.inputs, "input")
        if spec.views or spec.joined:
            raise key.error("An op with `views` or `joined` cannot overwrite an input.")
        if not target.is_list and any(tensor.is_list for tensor in spec.inputs):
            raise text.error(f"Every member would overwrite `{target.name}`. Make it a list too.")
        output = replace(output, is_list=target.is_list)
        if target.name in found.values():
            raise text.error("An input that is already taken cannot be overwritten.")
        # Hosts run all of an op's outputs in place, or none.
        if target.default is not None and len(items) > 1:
            raise text.error("An optional input must be the only one that is overwritten.")
        if str(output).partition(":")[2] != str(replace(target, default=None)).partition(":")[2]:
            raise text.error(f"`{output}` cannot overwrite `{target}`. Declare them alike.")
        found[output.name] = target.name
    return found


def _named(text: Text, tensors: tuple[Tensor, ...], side: str) -> Tensor:
    by_name = {tensor.name: tensor for tensor in tensors}
    if text.value not in by_name:
        raise text.error(f"`{text.value}` is not an {side}.{suggestion(text.value, [*by_name])}")
    return by_name[text.value]
