"""Warnings: what is valid in a spec, and seldom what its author meant."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Mapping

import yaml

from nuvecgen.codegen.errors import Location
from nuvecgen.codegen.spec.model import Spec
from nuvecgen.codegen.spec.source import Entry

_MODULES = frozenset({*sys.stdlib_module_names, "numpy", "torch", "triton"})

Suspicion = tuple[Location, str]


def warnings_for(spec: Spec) -> list[str]:
    """For a spec that has no mistake. In one that has, an unused name is often just a symptom."""
    if spec.is_builtin:
        return []
    found = [*spec.warnings, *_unused_arguments(spec), *_unused_steps(spec)]
    if spec.name in _MODULES:
        advice = (
            f"Keep the folder of {spec.name}.py off sys.path, and import it through its package."
        )
        found.append((spec.location, f"`{spec.name}` is also a Python module. {advice}"))
    return [location.show(f"warning: {message}") for location, message in sorted(found)]


def lost_text(entries: Mapping[str, Entry]) -> Iterator[Suspicion]:
    """Where YAML takes a part of one-line prose for syntax of its own."""
    for key in entries.keys() & {"doc", "kinks"}:
        node, source = entries[key].node, entries[key].source
        if not isinstance(node, yaml.ScalarNode):
            continue
        start, end, hint = node.start_mark.index, node.end_mark.index, f"Use `{key}: |`."
        if not node.style and (cut := re.compile(r" +#\S").match(source.content, end)):
            yield source.locate(cut.end() - 2), f"YAML drops the text from ` #` on. {hint}"
        escape = re.search(r"(?<!\\)\\([abefrtv_NLPx]|n[a-z]{1,7}\b)", entries[key].written)
        if node.style == '"' and escape:
            message = f"In double quotes, `{escape[0][:2]}` is an escape. {hint}"
            yield source.locate(start + escape.start()), message


def _read_names(spec: Spec) -> set[str]:
    names = {name for expression in spec.expressions for name in expression.mentions}
    names |= {name for kernel in spec.kernels.values() for name in kernel.mentions}
    return names | {spec.precision, *spec.ranks, *spec.overwrites.values()}


def _unused_arguments(spec: Spec) -> Iterator[Suspicion]:
    if spec.native:
        return
    read = _read_names(spec)
    used = [tensor for tensor in spec.inputs if tensor.name in read]
    # An input may be there for its shape or its dtype alone.
    known = {*spec.sizes, *(word for t in used for word in (t.dtype, *t.dims))}
    wanted = read | {word for t in spec.outputs for word in (t.dtype, *t.dims)}
    for tensor in spec.inputs:
        gives = {*tensor.dims, *{tensor.dtype} & spec.dtypes.keys()} - known
        if tensor not in used and gives.isdisjoint(wanted):
            yield tensor.location, f"The input `{tensor.name}` is never used."
    for entry in spec.params:
        if entry.param.is_value and entry.param.name not in read:
            yield entry.location, f"The param `{entry.param.name}` is never used."


def _unused_steps(spec: Spec) -> Iterator[Suspicion]:
    """One of several results of a call may be left unused, and so may a name such as `_`."""
    read = _read_names(spec) | {tensor.name for tensor in spec.outputs}
    read |= {prefix + t.name for prefix in ("grad_", "tangent_") for t in spec.tensors}
    for assignment in (own for formula in spec.formulas for own in formula.assignments):
        is_call = isinstance(assignment.value.tree, ast.Call)
        unused = [own for own in assignment.targets if own.id not in read and own.id[0] != "_"]
        for target in unused if not is_call or unused == [*assignment.targets] else ():
            yield assignment.value.locate(target), f"`{target.id}` is never used."
