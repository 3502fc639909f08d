"""An op's formulas as text: `forward`, and each derivative with where it came from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from nuvecgen.codegen.derive.linearize import applied_rules
from nuvecgen.codegen.derive.plain import plain
from nuvecgen.codegen.elaborate.primitives import primitive_formula
from nuvecgen.codegen.emit.derivatives.assignments import assignments
from nuvecgen.codegen.emit.derivatives.syntax import Speller
from nuvecgen.codegen.emit.native import as_formulas
from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.cost import Cost, cost_of
from nuvecgen.codegen.graph.function import Definition, Function, Overload, Rules, Signature
from nuvecgen.codegen.graph.node import Names, Node, rewrite, walk
from nuvecgen.codegen.graph.program import Programs
from nuvecgen.codegen.host.modes import seed_prefix
from nuvecgen.codegen.spec.library import PRIMITIVES, builtin
from nuvecgen.codegen.spec.model import Spec


@dataclass(frozen=True)
class Rule:
    text: str
    origin: str
    """written; derived, from `forward`; or transposed, from the other rule."""
    cost: Cost


@dataclass(frozen=True)
class Formulas:
    forward: str
    is_inlined: bool
    """`forward` has the formulas of the user's other specs in place of calls to them."""
    rules: Mapping[str, Rule]
    """Under `vjp` and `jvp`. Empty for an op with no derivative."""
    complex_rules: Mapping[str, Rule]
    """The same for complex tensors, where the op takes real ones too and the text differs."""
    kinks: tuple[str, ...]


def speller_for(spec: Spec, signature: Signature, kinds: Mapping[str, str]) -> Speller:
    sized = (step.target.name for step in signature.derived if step.target.op == "size")
    variables = [variable for variable, kind in kinds.items() if kind == "complex"]
    unsigned = [variable for variable, own in spec.dtypes.items() if "uint64" in own]
    return Speller([*spec.dims, *sized], signature.fixed_sizes, variables, unsigned)


def write_out(spec: Spec, function: Function, overloads: Sequence[Programs]) -> Formulas:
    # A formula for floats serves the overloads that have integers in some places too.
    real = [programs for programs in overloads if not _is_complex(function, programs.overload)]
    shown = [*real[-1:], *([] if overloads[-1] in real else overloads[-1:])]
    is_inlined = not all(callee.is_builtin for callee in function.callees)
    writers = [_Writer(spec, function, programs) for programs in shown]
    forwards = [writer.forward(is_inlined=is_inlined) for writer in writers]
    # The rules must keep to the names of the one `forward` that is printed.
    is_shared = not is_inlined or forwards[0] == forwards[-1]
    if not is_shared:
        writers[-1].scope = dict(writers[-1].arguments)
    rules = [writer.rules() for writer in writers]
    texts = [[rule.text for rule in own.values()] for own in rules]
    complex_rules = rules[-1] if texts[0] != texts[-1] else {}
    kinks = writers[0].kinks() if rules[0] else ()
    return Formulas(forwards[0], is_inlined, rules[0], complex_rules, kinks)


def _is_complex(function: Function, overload: Overload) -> bool:
    tensors = (*function.signature.inputs, *function.signature.outputs)
    return any(overload.type_of(tensor.dtype).kind == "complex" for tensor in tensors)


class _Writer:
    def __init__(self, spec: Spec, function: Function, programs: Programs) -> None:
        self.spec, self.function, self.programs = spec, function, programs
        self.signature, self.overload = function.signature, programs.overload
        self.speller = speller_for(spec, self.signature, self.overload.kinds)
        self.scope = dict(self.overload.scope)
        given = [t.name for t in spec.inputs] + [entry.param.name for entry in spec.params]
        self.arguments = {name: self.scope[name] for name in given if name in self.scope}
        tensors = (*spec.inputs, *spec.outputs)
        prefixes = ("", "grad_", "tangent_")
        self.reserved = {*self.speller.order, *(p + t.name for p in prefixes for t in tensors)}
        self.is_verbatim = True

    def forward(self, *, is_inlined: bool) -> str:
        spec = self.spec
        if spec.primitive or not spec.forward:
            operands = ", ".join(tensor.name for tensor in spec.inputs)
            return f"{spec.outputs[0].name} = {spec.name}({operands})"
        if not is_inlined:
            return spec.forward.text

        def rule(node: Node, args: list[Node]) -> Node:
            if node.op == "previous":
                return _in_step(build.rebuild(node, args), rule, names)
            return args[0] if node.op in ("ruled", "steadied") else _plain(node, args, names)

        names = dict(self.overload.names)
        new = rewrite(self.overload.outputs, rule, names)
        results = {t.name: new[y] for t, y in zip(spec.outputs, self.overload.outputs, strict=True)}
        known = {definition.node: name for name, definition in self.arguments.items()}
        taken = {*self.reserved, *self.arguments}
        lines, defined = assignments(results, self.speller, known, names, taken)
        origin = {printed: node for node, printed in new.items()}
        # A name may stand for an integer where its node is a float, so only floats' carry over.
        self.scope = self.arguments | {
            name: Definition(origin.get(node, node), node.dims)
            if name not in results
            else self.scope[name]
            for name, node in defined.items()
            if node.op != "convert"
        }
        self.reserved |= defined.keys()
        self.is_verbatim = False
        return "\n".join(lines)

    def rules(self) -> dict[str, Rule]:
        sides = (self.spec.inputs, self.spec.outputs)
        if not all(any(t.name in self.overload.differentiable for t in side) for side in sides):
            return {}
        vjp, jvp = self.spec.rules(is_complex=_is_complex(self.function, self.overload))
        rules = {}
        for mode, written in (("vjp", vjp), ("jvp", jvp)):
            origin = "written" if written else "transposed" if vjp or jvp else "derived"
            rules[mode] = self._rule(mode, origin, written.text if written else None)
        return rules

    def kinks(self) -> tuple[str, ...]:
        notes = {self.spec.name: self.spec.kinks}
        if self.overload.rules == Rules():
            callees = {callee.name: callee for callee in self.function.callees}
            notes |= {name: c.kinks for name, c in callees.items() if c.kinks and not c.has_rules}
            for name in applied_rules(self.overload.outputs):
                if name in callees or name in PRIMITIVES:
                    notes[name] = (callees.get(name) or builtin(name)).kinks
                elif name == "where":
                    notes[name] = "The derivative is the chosen side's, on the boundary too."
        own = self.spec.name
        lines = tuple(note if op == own else f"{op}: {note}" for op, note in notes.items() if note)
        is_smooth = self.overload.rules == Rules() or self.spec.is_builtin
        return lines or ("There are none." if is_smooth else "The written rule decides.",)

    def _rule(self, mode: str, origin: str, written: str | None) -> Rule:
        formula = self.programs.formulas[mode]
        names = dict(formula.names)
        roots = [result for result in formula.linear.results if result]
        known = self._known()
        new = rewrite(roots, lambda node, args: _spelled_out(node, args, names), names)
        saved = self._saved(known) if mode == "vjp" else ()
        cost = cost_of((new[root] for root in roots), saved, self.signature.fixed_sizes)
        if written and self.is_verbatim and all(new[root] is root for root in roots):
            return Rule(written, origin, cost)

        targets = self.spec.inputs if mode == "vjp" else self.spec.outputs
        results = {
            seed_prefix(mode) + tensor.name: result and new[result]
            for tensor, result in zip(targets, formula.linear.results, strict=True)
            if tensor.name in self.overload.differentiable
        }
        lines, _ = assignments(results, self.speller, known, names, {*self.reserved, *self.scope})
        return Rule("\n".join(lines), origin, cost)

    def _saved(self, known: Mapping[Node, str]) -> set[Node]:
        def is_reduction(node: Node) -> bool:
            return node.op == "reduce"

        named = (node for node, name in known.items() if name in self.overload.named_outputs)
        outputs = (node for node in named if any(map(is_reduction, walk([node]))))
        return {*filter(is_reduction, walk(known)), *outputs}

    def _known(self) -> dict[Node, str]:
        """A name declared with more dimensions than it varies along would be summed over them."""
        nodes = [definition.node for definition in self.scope.values()]
        new = plain(nodes, self.signature.fixed_sizes, {}, is_stable=True)
        written = as_formulas([new[node] for node in nodes], {})
        known: dict[Node, str] = {}
        for name, definition in self.scope.items():
            node = written[new[definition.node]]
            if node.dims == definition.dims and node.op != "const":
                known.setdefault(node, name)
        return known


def _in_step(node: Node, rule: Callable[[Node, list[Node]], Node], names: Names) -> Node:
    def change(updates: list[Node]) -> list[Node]:
        return [*map(rewrite(updates, rule, names).__getitem__, updates)]

    return cycles.with_new_step(node, change, names)


def _plain(node: Node, args: list[Node], names: Names) -> Node:
    """The user's own primitives give way to their formulas, so the text needs no native code."""
    node = build.rebuild(node, args)
    return as_formulas([node], names)[node] if node.op == "native" else node


def _spelled_out(node: Node, args: list[Node], names: Names) -> Node:
    """A reviewer needs the mathematics of a primitive that only serves a derivative."""
    node = _plain(node, args, names)
    if node.op == "previous":
        return _in_step(node, partial(_spelled_out, names=names), names)
    has_formula = node.op in PRIMITIVES and builtin(node.op).forward is not None
    return (primitive_formula(node, names) if has_formula else None) or node
