"""Rewrites complex values as pairs of reals, so that no later pass knows of complex numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from nuvecgen.codegen.derive.plain import plain
from nuvecgen.codegen.derive.scans import reduced_states, without_recurrences
from nuvecgen.codegen.derive.tidy import signed
from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.combiner import Combiner, operands, scan
from nuvecgen.codegen.graph.cycles import Knot
from nuvecgen.codegen.graph.dtypes import COMPLEX, REAL
from nuvecgen.codegen.graph.node import PART, Names, Node, make, rewrite
from nuvecgen.codegen.graph.program import Buffer, Program, Programs, Result, roots_of

PrimitiveFormula = Callable[[Node, Names], Node | None]

_PARTS = (build.real, build.imag)


def in_pairs(programs: Programs, formula: PrimitiveFormula) -> Programs:
    def buffer(own: Buffer) -> Buffer:
        is_complex = programs.overload.type_of(own.dtype) == COMPLEX
        return replace(own, dims=(*own.dims, PART)) if is_complex else own

    tensors = (*programs.forward.inputs, *(result.buffer for result in programs.forward.results))
    carried = reduced_states(roots_of(programs.forward), [frozenset(own.dims) for own in tensors])
    carried = {dims for dims in carried if dims.isdisjoint(programs.covered)}

    def program(own: Program) -> Program:
        names, values = dict(own.names), [result.value for result in own.results]
        values = without_recurrences(values, names, carried)
        if any(node.type == COMPLEX for node in cycles.with_steps(values)):
            values = _lowered(values, formula, names)
        values = [
            build.stack(PART, [part(z) for part in _PARTS]) if z.type == COMPLEX else z
            for z in values
        ]
        results = (Result(buffer(r.buffer), z) for r, z in zip(own.results, values, strict=True))
        return Program(own.mode, tuple(map(buffer, own.inputs)), tuple(results), names)

    forward, vjp, jvp, *second = map(
        program, (programs.forward, programs.vjp, programs.jvp, *programs.second)
    )
    return replace(programs, forward=forward, vjp=vjp, jvp=jvp, second=tuple(second))


def _lowered(roots: Sequence[Node], formula: PrimitiveFormula, names: Names) -> list[Node]:
    """Afterwards a complex node is a root, and a constant or made of its two parts."""
    done: set[Node] = set()

    def lower(roots: Sequence[Node]) -> list[Node]:
        new = rewrite(roots, rule, names, within=lambda node: node not in done)
        return [new[root] for root in roots]

    def rule(node: Node, args: list[Node]) -> Node:
        is_complex_scan = node.op == "scan" and COMPLEX in node.value[0].types
        if node.op == "previous":
            value: Node | None = _cycle_by_parts(node, args, lower, names)
        else:
            value = _scan_by_parts(node, args, lower) if is_complex_scan else _by_parts(node, args)
        if value is None:
            expansion = formula(make(node.op, args, node.type), names)
            assert expansion is not None, f"`{node.op}` has no complex formula."
            (value,) = lower([plain([expansion], {}, names, is_stable=False)[expansion]])
        name = node.name if node.op == "input" else names.get(node)
        if value.op == "complex" and name:
            for part, suffix in zip(value.args, ("_real", "_imag"), strict=True):
                names.setdefault(part, name + suffix)
        done.update((value, *(value.args if value.op == "complex" else ())))
        return value

    return lower(roots)


def _by_parts(node: Node, args: list[Node]) -> Node | None:
    """The node on lowered operands, unless it takes the registry's formula."""
    if node.op == "multiply" and node.type == REAL:
        return signed(node, args)
    is_complex = any(part.type == COMPLEX for part in (node, *args))
    if not is_complex or node.op in ("const", "complex", "real", "imag"):
        return build.rebuild(node, args)
    match node.op:
        case "input":
            pairs = build.tensor(node.name, (*node.into, PART), REAL)
            return build.from_parts(
                *(build.take(pairs, {PART: build.integer(at)}) for at in (0, 1))
            )
        case "conjugate":
            return build.from_parts(build.real(args[0]), build.negative(build.imag(args[0])))
        case "where" | "take" | "scatter" | "put" | "stack" | "reduce":
            sides = ([part(a) if a.type == COMPLEX else a for a in args] for part in _PARTS)
            real = replace(node, type=REAL)
            return build.from_parts(*(build.rebuild(real, own) for own in sides))
        case "multiply" | "divide":
            # A real factor has no zero part to multiply into an infinity.
            z, scale = args[::-1] if node.op == "multiply" and build.is_real(args[0]) else args
            if build.is_real(scale):
                real, imag = (build.apply(node.op, part(z), build.real(scale)) for part in _PARTS)
                return build.from_parts(real, build.ZERO if build.is_real(z) else imag)
    return None


def _scan_by_parts(
    node: Node, args: list[Node], lower: Callable[[Sequence[Node]], list[Node]]
) -> Node:
    """Each complex value of the combiner becomes two real ones."""
    whole, slot = node.value

    def split(values: Sequence[Node]) -> tuple[Node, ...]:
        return tuple(part for z in values for part in _split(z))

    def paired(parts: Sequence[Node]) -> list[Node]:
        rest = iter(parts)
        return [
            build.from_parts(next(rest), next(rest)) if type == COMPLEX else next(rest)
            for type in whole.types
        ]

    identities = split(whole.identities)
    bodies = lower(whole.join(*map(paired, operands([part.type for part in identities]))))
    parts = Combiner(f"{whole.name}_complex", split(bodies), identities)
    found: Node = paired(scan(parts, split(args[:-1]), node.name, args[-1]))[slot]
    return found


def _cycle_by_parts(
    node: Node, args: list[Node], lower: Callable[[Sequence[Node]], list[Node]], names: Names
) -> Node:
    """Each complex state becomes two real ones."""
    node, states = build.rebuild(node, args), []
    for slot, own in enumerate(cycles.family(node)):
        type, count = (REAL, 2) if own.type == COMPLEX else (own.type, 1)
        parts = [
            cycles.placeholder(f"{slot} {n}", own.dims, type, is_seeded=False) for n in range(count)
        ]
        states.append(build.from_parts(*parts) if own.type == COMPLEX else parts[0])
    updates = lower(cycles.updates(node, states, names))
    knots = [
        Knot(state, update, initial, node.name, args[-1])
        for own in zip(states, updates, cycles.initials(node), strict=True)
        for state, update, initial in zip(*map(_split, own), strict=True)
    ]
    return cycles.tied(knots, [states[node.value[1]]], names)[0]


def _split(z: Node) -> list[Node]:
    return [part(z) for part in _PARTS] if z.type == COMPLEX else [z]
