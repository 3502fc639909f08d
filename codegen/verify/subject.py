"""What is checked: one overload of a spec, its programs and what they differentiate."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from nuvecgen.codegen.derive.programs import Simplify, derive
from nuvecgen.codegen.elaborate.primitives import primitive_rule
from nuvecgen.codegen.errors import NeedsRule
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import TEXT
from nuvecgen.codegen.graph.function import (
    Function,
    Linear,
    Overload,
    Rules,
    Signature,
    Tensor,
)
from nuvecgen.codegen.graph.node import Names, Node, make, walk
from nuvecgen.codegen.graph.program import Programs
from nuvecgen.codegen.run.evaluator import Array
from nuvecgen.codegen.simplify.regions import simplify
from nuvecgen.codegen.spec.formula import Formula
from nuvecgen.codegen.spec.model import Spec
from nuvecgen.codegen.verify.conditions import collisions
from nuvecgen.codegen.verify.trials import Roots, TrialEvaluator, Trials, flat

MODES = ("vjp", "jvp")


def _unchanged(roots: Sequence[Node], primal: Collection[Node], names: Names) -> Sequence[Node]:
    return roots


@dataclass(frozen=True, eq=False)
class Subject:
    spec: Spec
    signature: Signature
    overload: Overload
    surrogates: frozenset[Node] = frozenset()
    """The calls whose written rule is meant to differ from the true derivative."""
    simplify: Simplify = _unchanged
    has_written_rules: bool = False
    """Whether it has any, or calls an op that has and is no built-in."""

    @cached_property
    def programs(self) -> Programs:
        return derive(self.signature, self.overload, primitive_rule, self.simplify)

    @cached_property
    def derived(self) -> Programs | None:
        """The same without the spec's own rules, unless it cannot do without, like a primitive."""
        if self.spec.primitive or self.spec.native:
            return None
        try:
            return derive(self.signature, replace(self.overload, rules=Rules()), primitive_rule)
        except NeedsRule:
            return None

    @cached_property
    def collisions(self) -> list[Node]:
        return collisions(self.overload.outputs)

    @cached_property
    def formulas(self) -> list[Node]:
        """What the author wrote: the outputs, and the results of the rules."""
        rules = filter(None, map(self.rule, MODES))
        return [*self.overload.outputs, *(r for rule in rules for r in rule.results if r)]

    def cost(self, sizes: Mapping[str, int]) -> int:
        """How many values one trial computes."""
        return sum(math.prod(sizes[dim] for dim in node.dims) for node in walk(self.formulas))

    def admits(self, trials: Trials) -> Array:
        """Which trials meet the requirements, and leave no result open."""
        faults = [build.negation(build.all_of(self.signature.required)), *self.collisions]
        # Trials share their sizes, and differ in which optional inputs they give.
        faults += [
            build.apply("not_equal", step.target, step.value)
            for step in self.signature.derived
            if step.target.op == "size" and not step.rank
            if any(node.op == "given" for node in walk([step.value]))
        ]
        values = TrialEvaluator(trials).trace(faults)
        return np.asarray(~np.hstack([flat(values[fault]) for fault in faults]).any(1))

    @property
    def inputs(self) -> list[Tensor]:
        """Those that carry derivatives."""
        return [t for t in self.signature.inputs if t.name in self.overload.differentiable]

    @property
    def outputs(self) -> list[Tensor]:
        """Those that carry derivatives."""
        return [t for t in self.signature.outputs if t.name in self.overload.differentiable]

    @property
    def forward(self) -> Roots:
        pairs = zip(self.signature.outputs, self.overload.outputs, strict=True)
        return {tensor.name: (node, tensor.dims) for tensor, node in pairs}

    def wherever_defined(self) -> Subject:
        """A built-in takes any call, so its rule must hold outside the `domain` of its inputs."""
        if not self.spec.is_builtin:
            return self
        tensors = {tensor.name for tensor in self.signature.inputs}
        domain = {name: ends for name, ends in self.spec.domain.items() if name not in tensors}
        return replace(self, spec=replace(self.spec, domain=domain))

    def sources(self, mode: str) -> list[Tensor]:
        return self.outputs if mode == "vjp" else self.inputs

    def targets(self, mode: str) -> list[Tensor]:
        return self.inputs if mode == "vjp" else self.outputs

    def kind(self, tensor: Tensor) -> str:
        return self.overload.type_of(tensor.dtype).kind

    def rule(self, mode: str) -> Linear | None:
        return self.overload.rules.vjp if mode == "vjp" else self.overload.rules.jvp

    def written(self, mode: str) -> Formula | None:
        """The text of the rule."""
        tensors = (*self.signature.inputs, *self.signature.outputs)
        vjp, jvp = self.spec.rules(is_complex="complex" in map(self.kind, tensors))
        return (vjp if mode == "vjp" else jvp) if self.rule(mode) else None

    def derivative(self, mode: str, programs: Programs | None = None) -> Roots:
        """Each target's derivative, which is zero where it does not exist or has no input."""
        programs = programs or self.programs
        results = (programs.vjp if mode == "vjp" else programs.jvp).results
        by_tensor = {result.buffer.like: result for result in results}
        roots = {}
        for tensor in self.targets(mode):
            node = zero = build.const(0, self.overload.type_of(tensor.dtype))
            if result := by_tensor.get(tensor.name):
                is_passed = build.TRUE if tensor.default is None else build.given(tensor.name)
                node = build.where(
                    build.all_of([result.buffer.when, is_passed]), result.value, zero
                )
            roots[tensor.name] = (node, tensor.dims)
        return roots


def read_subjects(spec: Spec, function: Function) -> Iterator[Subject]:
    owners = {callee.name for callee in function.callees if callee.is_surrogate}
    calls_rules = any(callee.has_rules and not callee.is_builtin for callee in function.callees)
    reachable = [own for own in function.overloads if _can_be_called(function.signature, own)]
    for overload in reachable or function.overloads:
        calls = (node for node in walk(overload.outputs) if node.op == "ruled")
        surrogates = frozenset(call for call in calls if call.value[0].owner in owners)
        as_shipped = partial(simplify, function.signature, overload)
        has_rules = calls_rules or overload.rules != Rules()
        yield Subject(spec, function.signature, overload, surrogates, as_shipped, has_rules)


def _can_be_called(signature: Signature, overload: Overload) -> bool:
    """`require` may rule out a combination of kinds altogether."""
    kinds = {
        make("kind", (), TEXT, name=variable): build.const(kind, TEXT)
        for variable, kind in overload.kinds.items()
    }
    return build.FALSE not in build.substitute(signature.required, kinds)
