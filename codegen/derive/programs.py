"""An overload's forward pass and its derivatives, each a plain graph from tensors to tensors."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from nuvecgen.codegen.derive.guards import apply_guards
from nuvecgen.codegen.derive.linearize import PrimitiveRule, linearize
from nuvecgen.codegen.derive.plain import plain
from nuvecgen.codegen.derive.shifts import idle_shifts
from nuvecgen.codegen.derive.sums import merge_phases, merge_sums
from nuvecgen.codegen.derive.tidy import tidy
from nuvecgen.codegen.derive.transpose import transpose
from nuvecgen.codegen.graph import build, cycles
from nuvecgen.codegen.graph.function import Linear, Overload, Rules, Signature
from nuvecgen.codegen.graph.node import Names, Node, walk
from nuvecgen.codegen.graph.program import Buffer, Formula, Program, Programs, Result
from nuvecgen.codegen.host.modes import seed_prefix

Simplify = Callable[[Sequence[Node], Collection[Node], Names], Sequence[Node]]
"""Rewrites linear graphs. It is given the forward pass's nodes, which it leaves as they are."""


def derive(
    signature: Signature,
    overload: Overload,
    primitive_rule: PrimitiveRule,
    simplify: Simplify = lambda roots, primal, names: roots,
    order: int = 1,
) -> Programs:
    deriver = _Deriver(signature, overload, primitive_rule, simplify)
    first = [deriver.step(deriver.op, mode) for mode in ("vjp", "jvp")]
    formulas = {step.mode: deriver.formula(step) for step in first}
    vjp, jvp = (deriver.program(step, formulas[step.mode]) for step in first)
    second = [
        deriver.step(deriver.as_subject(step), f"{step.mode}_{mode}")
        for step in (first if order == 2 else ())
        for mode in ("vjp", "jvp")
    ]
    programs = tuple(deriver.program(step, deriver.formula(step)) for step in second)
    return Programs(overload, deriver.forward(), vjp, jvp, formulas, programs)


@dataclass(frozen=True)
class _Subject:
    """What is differentiated: the op itself, or one of its first derivatives."""

    inputs: tuple[Buffer, ...]
    results: tuple[Result, ...]
    rules: Rules
    names: Names


@dataclass(frozen=True)
class _Step:
    """One differentiation, with every node that a further one would need still in place."""

    mode: str
    subject: _Subject
    linear: Linear
    names: Names

    @property
    def ends(self) -> tuple[Sequence[Buffer], Sequence[Buffer]]:
        """The tensors that the seeds belong to, and those that the results belong to."""
        inputs, outputs = self.subject.inputs, [result.buffer for result in self.subject.results]
        return (outputs, inputs) if self.mode.endswith("vjp") else (inputs, outputs)


class _Deriver:
    def __init__(
        self, signature: Signature, overload: Overload, rule: PrimitiveRule, simplify: Simplify
    ) -> None:
        self.overload, self.primitive_rule, self.simplify = overload, rule, simplify
        self.fixed_sizes = signature.fixed_sizes
        self.defaults = {t.name: t.default for t in signature.inputs if t.default is not None}
        inputs, outputs = (
            tuple(Buffer(t.name, t.dtype, t.dims, t.name, t.name in self.defaults) for t in tensors)
            for tensors in (signature.inputs, signature.outputs)
        )
        results = tuple(map(Result, outputs, overload.outputs))
        self.op = _Subject(inputs, results, overload.rules, overload.names)

        self.forward_names = dict(overload.names)
        self.written = plain(
            overload.outputs, self.fixed_sizes, self.forward_names, is_stable=False
        )
        stable = plain(overload.outputs, self.fixed_sizes, {}, is_stable=True)
        self.primal = set(walk(stable[output] for output in overload.outputs))
        # The forward pass has done these already, and in the written form.
        self.reductions = {stable[n]: self.written[n] for n in stable if n.op == "reduce"}
        self.steadied = {stable[n]: self.written[n] for n in stable if n.op == "steadied"}

    def forward(self) -> Program:
        results = tuple(replace(r, value=self.written[r.value]) for r in self.op.results)
        return Program("forward", self.op.inputs, results, self.forward_names)

    def step(self, subject: _Subject, mode: str) -> _Step:
        names, rules, prefix = dict(subject.names), subject.rules, seed_prefix(mode)
        if mode.endswith("vjp"):
            linear = rules.vjp or transpose(
                rules.jvp or self._linearize(subject, "tangent ", names, prefix),
                self._seeds(prefix, [result.buffer for result in subject.results]),
                names,
                prefix,
            )
        elif rules.vjp and not rules.jvp:
            linear = transpose(rules.vjp, self._seeds(prefix, subject.inputs), {})
        else:
            linear = rules.jvp or self._linearize(subject, prefix, names, prefix)
        return _Step(mode, subject, linear, names)

    def formula(self, step: _Step) -> Formula:
        names, results = dict(step.names), step.linear.results
        roots = [result for result in results if result]
        new = plain(roots, self.fixed_sizes, names, is_stable=True)
        values, knots = cycles.untied([new[root] for root in roots], names)
        values = merge_sums(tidy([*values, *cycles.roots_of(knots)], names), self.primal, names)
        # A step's values are all in registers, so its sums wait for nothing.
        values = values if knots else merge_phases(values, self.primal, names)
        if step.subject.rules == Rules():
            values = tidy(self.simplify(values, self.primal, names), names)
        knots = cycles.with_roots(knots, values[len(roots) :])
        values = cycles.tied(knots, values[: len(roots)], names)
        done = {root: value for root, value in zip(roots, values, strict=True) if value.is_seeded}
        results = tuple(result and done.get(result) for result in results)
        return Formula(replace(step.linear, results=results), names)

    def program(self, step: _Step, formula: Formula) -> Program:
        names = dict(formula.names)
        inputs, results = self._guarded(step, formula.linear, names)
        values = self._as_in_forward([result.value for result in results], names)
        results = tuple(replace(r, value=value) for r, value in zip(results, values, strict=True))
        names |= {result.value: result.buffer.name for result in results}
        return Program(step.mode, inputs, results, names)

    def _as_in_forward(self, roots: Sequence[Node], names: Names) -> list[Node]:
        """A comparison reads the written forms too, so that it falls as it did going forward."""
        tests = (node for node in walk(roots) if node.op in build.COMPARISONS and self.steadied)
        written = {test: build.substitute([test], self.steadied)[0] for test in tests}
        changed = {test: new for test, new in written.items() if new is not test}
        return build.substitute(roots, changed | self.reductions, names)

    def as_subject(self, step: _Step) -> _Subject:
        """A derivative as a function of the inputs and its seeds alone. Were it to read saved
        values, its own derivative would silently take them for constants."""
        names = dict(step.names)
        inputs, results = self._guarded(step, step.linear, names)
        total = [build.where(r.buffer.when, r.value, build.zero_like(r.value)) for r in results]
        results = tuple(replace(r, value=value) for r, value in zip(results, total, strict=True))
        return _Subject(inputs, results, Rules(), names)

    def _seeds(self, prefix: str, buffers: Sequence[Buffer]) -> tuple[Node | None, ...]:
        return tuple(
            build.seed(prefix + buffer.name, buffer.dims, self.overload.type_of(buffer.dtype))
            if buffer.like in self.overload.differentiable
            else None
            for buffer in buffers
        )

    def _linearize(self, subject: _Subject, prefix: str, names: Names, label: str) -> Linear:
        seeds = self._seeds(prefix, subject.inputs)
        outputs = [result.value for result in subject.results]
        tangents: dict[Node, Node | None] = dict.fromkeys(idle_shifts(outputs))
        for buffer, seed in zip(subject.inputs, seeds, strict=True):
            if seed:
                node = build.tensor(buffer.name, buffer.dims, seed.type)
                tangents[node] = seed
            if seed and buffer.name in self.defaults and sum(map(bool, seeds)) > 1:
                # An absent input has no tangent either, so one condition covers both.
                default = build.const(self.defaults[buffer.name], seed.type)
                tangents[build.where(build.given(buffer.name), node, default)] = seed
        results = linearize(outputs, tangents, self.primitive_rule, names, label)
        return Linear(seeds, (*results,), tuple(frozenset(r.buffer.dims) for r in subject.results))

    def _guarded(
        self, step: _Step, linear: Linear, names: Names
    ) -> tuple[tuple[Buffer, ...], tuple[Result, ...]]:
        """The inputs and results of a program in which the seeds are tensors."""
        sources, targets = step.ends
        seeds = {seed: source for source, seed in zip(sources, linear.seeds, strict=True) if seed}
        # With no seed at all nothing is launched, so a lone seed is always there.
        is_optional = len(seeds) > 1
        guarded = apply_guards(linear.results, seeds if is_optional else (), names)
        found = {target: pair for target, pair in zip(targets, guarded, strict=True) if pair}

        results = []
        any_seed = {build.given(seed.name) for seed in seeds}
        is_selectable = step.mode != "jvp" and len(found) > 1
        for target, (value, exists) in found.items():
            terms = build.terms("and", exists)
            exists = build.all_of(t for t in terms if {*build.terms("or", t)} != any_seed)
            name = seed_prefix(step.mode) + target.name
            buffer = replace(target, name=name, is_optional=is_selectable, when=exists)
            results.append(Result(buffer, value))
        buffers = tuple(
            replace(source, name=seed.name, is_optional=is_optional, when=build.TRUE)
            for seed, source in seeds.items()
        )
        return step.subject.inputs + buffers, tuple(results)
