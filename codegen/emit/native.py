"""Fits the user's own primitives to a target, and keeps their helpers apart from the rest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from nuvecgen.codegen.derive.plain import plain
from nuvecgen.codegen.elaborate.primitives import primitive_formula
from nuvecgen.codegen.emit.python_source import python_snippets
from nuvecgen.codegen.emit.snippets import metal_snippets
from nuvecgen.codegen.emit.triton.linking import exported
from nuvecgen.codegen.errors import Location, SpecError
from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.node import Names, Node, rewrite
from nuvecgen.codegen.graph.primitive import NATIVE
from nuvecgen.codegen.graph.program import Program, Programs
from nuvecgen.codegen.spec.library import registry_helpers
from nuvecgen.codegen.spec.model import Spec


def natives_in(overloads: Iterable[Programs]) -> list[Spec]:
    programs = (p for own in overloads for p in (own.forward, own.vjp, own.jvp, *own.second))
    nodes = cycles.with_steps(result.value for program in programs for result in program.results)
    return list(dict.fromkeys(node.value.spec for node in nodes if node.op == NATIVE))


def unspelled(natives: Iterable[Spec], target: str) -> list[Spec]:
    return [s for s in natives if s.native and target not in s.native.primitive.spellings]


def fitted(programs: Programs, target: str) -> Programs:
    """With `forward` in place of each primitive that has no spelling for this target."""

    def program(own: Program) -> Program:
        names = dict(own.names)
        values = as_formulas([result.value for result in own.results], names, target)
        results = (replace(result, value=values[result.value]) for result in own.results)
        return replace(own, results=tuple(results), names=names)

    forward, vjp, jvp, *second = map(
        program, (programs.forward, programs.vjp, programs.jvp, *programs.second)
    )
    return replace(programs, forward=forward, vjp=vjp, jvp=jvp, second=tuple(second))


def as_formulas(roots: Sequence[Node], names: Names, target: str = "") -> dict[Node, Node]:
    """Writes out the primitives that have a `forward`, but for those that `target` spells."""

    def in_step(updates: list[Node]) -> list[Node]:
        return [*map(as_formulas(updates, names, target).__getitem__, updates)]

    def rule(node: Node, args: list[Node]) -> Node:
        node = build.rebuild(node, args)
        if node.op == "previous":
            return cycles.with_new_step(node, in_step, names)
        is_wanted = node.op == NATIVE and target not in node.value.primitive.spellings
        formula = primitive_formula(node, names) if is_wanted else None
        if formula is None:
            return node
        bare = plain([formula], {}, names, is_stable=False, kept=args)[formula]
        return rewrite([bare], rule, names, within=lambda part: part not in args)[bare]

    return rewrite(roots, rule, names)


def helpers_for(natives: Sequence[Spec], target: str) -> str:
    """All that a file's kernels may draw on."""
    return "\n\n".join([registry_helpers(target), *(_helpers(own, target)[0] for own in natives)])


def _helpers(spec: Spec, target: str) -> tuple[str, Location]:
    if spec.native:
        return spec.native.primitive.helpers.get(target, ""), spec.native.location
    return spec.kernels[target].helpers, spec.kernels[target].location


def check_helpers(natives: Sequence[Spec], target: str, file: str) -> None:
    """Of two helpers with one name, Python would silently use the later for both."""
    read = metal_snippets if target == "metal" else python_snippets
    defined = [snippet.name for snippet in read(file)] if natives else []
    defined += exported() if target == "triton" else ()
    for helpers, location in (_helpers(spec, target) for spec in natives):
        own = [snippet.name for snippet in read(helpers)]
        for name in own:
            if defined.count(name) > own.count(name):
                message = f"The {target} file has another `{name}`. Rename this op's helper."
                raise SpecError(location, message)
