"""A spec as it was written, checked for form and not yet for meaning."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from nuvecgen.codegen.errors import Faults, Location, SpecError
from nuvecgen.codegen.graph.dtypes import choices_of
from nuvecgen.codegen.graph.function import Param, Tensor
from nuvecgen.codegen.graph.own_kernel import Taken
from nuvecgen.codegen.graph.primitive import Primitive
from nuvecgen.codegen.spec.formula import Expression, Formula
from nuvecgen.codegen.spec.source import Text


@dataclass(frozen=True)
class ParamSpec:
    param: Param
    location: Location
    formula: Expression | None
    """The default of a float or int param."""
    text: str


@dataclass(frozen=True)
class ComplexSpec:
    """What differs where a tensor is complex."""

    forward: Formula | None = None
    """A primitive in terms of real and imaginary parts."""
    vjp: Formula | None = None
    jvp: Formula | None = None


@dataclass(frozen=True)
class NativeSpec:
    primitive: Primitive
    location: Location


@dataclass(frozen=True)
class KernelSpec:
    """The keys of an `OwnKernel`, with its formulas still unread."""

    source: Text
    location: Location
    helpers: str
    grid: tuple[Expression, ...]
    threadgroup: tuple[Expression, ...]
    options: Mapping[str, Expression]
    constants: Mapping[str, Expression]
    scratch: tuple[Tensor, ...]
    initial: Mapping[str, float | str]
    atomic: tuple[str, ...]
    takes: Mapping[str, Taken] = field(default_factory=dict)

    @property
    def mentions(self) -> set[str]:
        formulas = (*self.grid, *self.options.values(), *self.constants.values())
        names = {name for formula in formulas for name in formula.mentions}
        return names | {own.of for own in self.takes.values()}


@dataclass(frozen=True)
class ExampleSpec:
    shapes: Mapping[str, tuple[int, ...]]
    params: Mapping[str, Any]
    location: Location


@dataclass(frozen=True, eq=False)
class Spec:
    name: str
    path: Path
    location: Location
    is_builtin: bool
    doc: str = ""
    dtypes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    inputs: tuple[Tensor, ...] = ()
    params: tuple[ParamSpec, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    sizes: Mapping[str, Expression] = field(default_factory=dict)
    shapes: Mapping[str, Expression] = field(default_factory=dict)
    """The outputs whose whole shape is given under `sizes`."""
    ranks: Mapping[str, str] = field(default_factory=dict)
    """For a group of axes, or for an input, the list dimension that counts its axes."""
    places: Mapping[str, Mapping[str, Expression]] = field(default_factory=dict)
    """By tensor and axis, what follows `@`."""
    views: tuple[str, ...] = ()
    precision: str = ""
    """A word, or the name of a choice param. Empty for full precision."""
    require: tuple[Expression, ...] = ()
    forward: Formula | None = None
    primitive: Primitive | None = None
    """Stands in place of `forward`, which if given only says what the primitive means."""
    vjp: Formula | None = None
    jvp: Formula | None = None
    complex: ComplexSpec = field(default_factory=ComplexSpec)
    no_grad: tuple[str, ...] = ()
    domain: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    surrogate: bool = False
    kinks: str = ""
    """What the derivative is where the mathematics leaves it open."""
    is_standalone: bool = False
    """Its formulas call built-ins only, whatever else is in its folder or its build."""
    native: NativeSpec | None = None
    """What `primitive` is to the registry, for one of the user's own."""
    kernels: Mapping[str, KernelSpec] = field(default_factory=dict)
    """By target, a whole kernel that runs in place of `forward`, unless a formula calls the op."""
    examples: tuple[ExampleSpec, ...] = ()
    joined: str = ""
    overwrites: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[tuple[Location, str], ...] = ()
    faults: tuple[SpecError, ...] = ()
    """Its mistakes so far. With any, it serves only to find more of them."""
    doubtful: frozenset[str] = frozenset()
    """The names whose declarations those mistakes may have spoiled."""

    def checked(self) -> Spec:
        Faults(self.faults).check()
        return self

    @property
    def formula_location(self) -> Location:
        """For a fault of the formula as a whole."""
        return self.forward.location if self.forward else self.location

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (*self.inputs, *self.outputs)

    @cached_property
    def dims(self) -> tuple[str, ...]:
        declared = [dim for tensor in self.tensors for dim in tensor.dims]
        return tuple(dict.fromkeys([*declared, *self.sizes, *self.groups, *self.lists]))

    @property
    def formulas(self) -> list[Formula]:
        rules = (self.vjp, self.jvp, self.complex.vjp, self.complex.jvp)
        return list(filter(None, (self.forward, *rules)))

    @property
    def expressions(self) -> list[Expression]:
        """Every one that it holds, those that the host computes first."""
        found = [*self.sizes.values(), *self.shapes.values(), *self.require]
        found += [place for own in self.places.values() for place in own.values()]
        found += [entry.formula for entry in self.params if entry.formula]
        return found + [own.value for formula in self.formulas for own in formula.assignments]

    @property
    def groups(self) -> dict[str, str]:
        inputs = {tensor.name for tensor in self.inputs}
        return {name: rank for name, rank in self.ranks.items() if name not in inputs}

    @property
    def lists(self) -> tuple[str, ...]:
        counted = (entry.param.options[0] for entry in self.params if entry.param.kind == "ints")
        return tuple(dict.fromkeys([*counted, *self.ranks.values()]))

    def is_arranged(self, tensor: Tensor) -> bool:
        """Whether it takes more than its declaration to tell which axis is which."""
        has_groups = any(dim in self.ranks for dim in tensor.dims)
        return has_groups or bool(tensor.places or tensor.flexible) or tensor.name in self.shapes

    def choices(self, dtype: str) -> tuple[str, ...]:
        return choices_of(dtype, self.dtypes)

    def rules(self, *, is_complex: bool) -> tuple[Formula | None, Formula | None]:
        """The written VJP and JVP that apply."""
        source = self.complex if is_complex and (self.complex.vjp or self.complex.jvp) else self
        return source.vjp, source.jvp

    def __str__(self) -> str:
        arguments = [*map(str, self.inputs), *(f"{p.param.name}: {p.text}" for p in self.params)]
        return f"{self.name}({', '.join(arguments)}) -> {', '.join(map(str, self.outputs))}"
