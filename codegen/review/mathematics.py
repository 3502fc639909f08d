"""What an op takes and computes, in the words that the terminal and the site share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from nuvecgen.codegen.compiler import formulas
from nuvecgen.codegen.derive.plain import plain
from nuvecgen.codegen.emit.derivatives.formulas import Formulas, Rule
from nuvecgen.codegen.errors import counted
from nuvecgen.codegen.graph.cost import Cost, cost_of
from nuvecgen.codegen.graph.function import Function
from nuvecgen.codegen.spec.library import Library
from nuvecgen.codegen.spec.model import Spec

TITLES = {"forward": "Forward", "vjp": "VJP", "jvp": "JVP"}

_ORIGINS = {
    "written": "Written in the spec",
    "derived": "Derived from forward",
    "transposed": "Transpose of the written rule",
    "inlined": "Written, with your callees inlined",
    "primitive": "A primitive of each target",
}


@dataclass(frozen=True)
class Equations:
    title: str
    text: str
    origin: str
    cost: Cost

    @property
    def facts(self) -> list[str]:
        work = f"{counted(self.cost.operations, 'operation')} per element"
        phases = [counted(self.cost.phases, "reduction phase")] if self.cost.phases else []
        return [_ORIGINS[self.origin], work, *phases]


@dataclass(frozen=True)
class Mathematics:
    forward: Equations
    rules: tuple[Equations, ...]
    """The VJP and the JVP. Empty for an op with no derivative."""
    complex_rules: tuple[Equations, ...]
    """Empty where `rules` serve complex tensors too."""
    kinks: tuple[str, ...]


def signature_rows(spec: Spec) -> dict[str, list[str]]:
    native = spec.native.primitive.spellings if spec.native else {}
    rows = {
        "inputs": list(map(str, spec.inputs)),
        "params": [f"{entry.param.name}: {entry.text}" for entry in spec.params],
        "outputs": list(map(str, spec.outputs)),
        "dtypes": [f"{variable}: {', '.join(own)}" for variable, own in spec.dtypes.items()],
        "ranks": [f"{name}: {rank}" for name, rank in spec.ranks.items()],
        "sizes": [f"{name}: {size}" for name, size in (*spec.sizes.items(), *spec.shapes.items())],
        "require": list(map(str, spec.require)),
        "views": list(spec.views),
        "no_grad": list(spec.no_grad),
        "native": [f"{target}: {text}" for target, own in native.items() for text in own.values()]
        + [f"{target}: a whole kernel" for target in spec.kernels],
    }
    return {key: lines for key, lines in rows.items() if lines}


def mathematics(
    spec: Spec, library: Library, function: Function, dtypes: Mapping[str, str]
) -> Mathematics:
    """`dtypes` picks the overload whose forward operations are counted."""
    written = formulas(spec, library)
    outputs = next(overload for overload in function.overloads if overload.serves(dtypes)).outputs
    fixed = function.signature.fixed_sizes
    bare = plain(outputs, fixed, {}, is_stable=False)
    cost = cost_of((bare[output] for output in outputs), small=fixed)
    is_surrogate = spec.surrogate or any(callee.is_surrogate for callee in function.callees)
    caveat = ["A surrogate: the rule is meant to differ from the true derivative."]
    return Mathematics(
        Equations(TITLES["forward"], written.forward, _forward_origin(spec, written), cost),
        _rules(written.rules, ""),
        _rules(written.complex_rules, "Complex "),
        (*written.kinks, *(caveat if is_surrogate and written.rules else ())),
    )


def _forward_origin(spec: Spec, written: Formulas) -> str:
    is_primitive = spec.primitive or not spec.forward
    return "primitive" if is_primitive else "inlined" if written.is_inlined else "written"


def _rules(rules: Mapping[str, Rule], prefix: str) -> tuple[Equations, ...]:
    return tuple(
        Equations(prefix + TITLES[mode], rule.text, rule.origin, rule.cost)
        for mode, rule in rules.items()
    )
