"""An op as graphs: its signature, and its formulas for each kind of dtype."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product

from nuvecgen.codegen.errors import Location
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import (
    TEXT,
    Type,
    choices_of,
    computed_as,
    itemsize,
    kind_of,
    narrowed_to,
    variable_in,
)
from nuvecgen.codegen.graph.node import BATCH, Names, Node
from nuvecgen.codegen.graph.own_kernel import OwnKernel

Number = bool | int | float

PRECISIONS = ("ieee", "tf32", "tf32x3", "bf16x3", "bf16x6")
FULL_PRECISION = build.const(PRECISIONS[0], TEXT)


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    """A dtype, a type variable, or `real(T)` for the dtype of T's parts."""
    axes: tuple[str, ...]
    """Each is a dimension, `...`, or a product such as `P*D`."""
    location: Location
    default: Number | None = None
    places: tuple[tuple[str, str], ...] = ()
    """Each axis that has an `@`, and the text after it."""
    flexible: tuple[str, ...] = ()
    """The dimensions along which it may have size 1, and is then broadcast."""
    is_list: bool = False
    """The caller passes any number of tensors, and formulas see one of them."""

    @property
    def is_placed(self) -> bool:
        return bool(self.places)

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(dim for axis in self.axes for dim in axis.split("*"))

    def __str__(self) -> str:
        default = "" if self.default is None else f" = {self.default}"
        places = {axis: f" @ {place}" for axis, place in self.places}
        axes = (axis + "?" * (axis in self.flexible) + places.get(axis, "") for axis in self.axes)
        declared = f"{self.dtype}[{', '.join(axes)}]{default}"
        return f"{self.name}: list[{declared}]" if self.is_list else f"{self.name}: {declared}"


def may_all_be_numbers(inputs: tuple[Tensor, ...]) -> bool:
    """Whether they are all scalars or optional, so that a call may have no tensor at all."""
    return not any(t.is_list or (t.axes and t.default is None) for t in inputs)


@dataclass(frozen=True)
class Param:
    name: str
    kind: str
    """float, int, ints, bool, choice, axis, axes, dtype or itemsize."""
    options: tuple[str, ...] = ()
    """The choices, the dimension of an axis param or a list, or the type variable that is set."""
    has_default: bool = False
    default: Number | str | tuple[int, ...] | None = None
    """A default that depends on dimensions is None here, and a `Derived` step of the signature."""
    is_static: bool = False
    """Triton kernels are compiled for each of its values."""

    @property
    def is_axis(self) -> bool:
        return self.kind in ("axis", "axes")

    @property
    def is_dtype(self) -> bool:
        """It sets a type variable: to a dtype, or to the one that has so many bytes."""
        return self.kind in ("dtype", "itemsize")

    @property
    def is_value(self) -> bool:
        """Formulas can compute with it."""
        return not (self.is_axis or self.is_dtype)


@dataclass(frozen=True)
class Derived:
    """A size or a default param that the host computes."""

    target: Node
    value: Node
    rank: str = ""
    """For a group, whose value is its shape: the list dimension that counts its axes."""


@dataclass(frozen=True)
class Split:
    """An axis such as `P*D`: the host infers one factor, or checks them all."""

    axis: str


@dataclass(frozen=True)
class Requirement:
    condition: Node
    text: str


@dataclass(frozen=True)
class Count:
    """A list dimension is the length of a list param, or the rank of an input."""

    source: str
    dim: str


@dataclass(frozen=True)
class Arrangement:
    """The host finds which axes of a tensor each dimension has, and then reads its shape."""

    tensor: str
    ranks: Mapping[str, str]
    """Its groups, each with the list dimension that counts its axes."""
    places: Mapping[str, Node]
    flexible: tuple[str, ...]
    shape: Node | None
    """That of an output, if the spec gives it whole."""


@dataclass(frozen=True)
class Move:
    """A dimension of an input, read at `start + step * index(along)`. For lists, axis by axis."""

    start: Node
    step: Node
    along: str
    """Empty where it is read at `start` alone."""


@dataclass(frozen=True)
class View:
    """An output that strides can describe, so that a host need not copy it."""

    output: str
    source: str
    moves: Mapping[str, Move]


Step = Derived | Split | Requirement | Count | Arrangement


@dataclass(frozen=True)
class Signature:
    name: str
    doc: str
    inputs: tuple[Tensor, ...]
    params: tuple[Param, ...]
    outputs: tuple[Tensor, ...]
    dtypes: Mapping[str, tuple[str, ...]]
    """The dtypes that each type variable may be."""
    steps: tuple[Step, ...]
    """What the host works out and checks once it has read the inputs' shapes, in order."""
    same_width: tuple[tuple[str, str], ...] = ()
    """The dtypes or type variables between which a formula reinterprets bits."""
    ranks: Mapping[str, str] = field(default_factory=dict)
    """Each named group of axes, and the list dimension that counts them."""
    lists: tuple[str, ...] = ()
    """The dimensions that lists have, and no tensor."""
    views: tuple[View, ...] = ()
    precision: Node = FULL_PRECISION
    """How float32 matrices are multiplied: a word, or a choice param."""
    joined: str = ""
    """The dimension along which the results for the members of list inputs are laid end to end."""
    overwrites: Mapping[str, str] = field(default_factory=dict)
    """Each output that is written into the memory of an input, and that input."""
    seeds: tuple[str, ...] | None = None
    """If it draws random numbers: the inputs and params that decide them, and nothing else."""
    kernels: Mapping[str, OwnKernel] = field(default_factory=dict)
    """By target, the author's own forward kernel."""

    def choices(self, dtype: str) -> tuple[str, ...]:
        return choices_of(dtype, self.dtypes)

    def allows(self, chosen: Mapping[str, str]) -> bool:
        """Whether the type variables can have these dtypes in one call."""
        widths = ({itemsize(chosen.get(side, side)) for side in pair} for pair in self.same_width)
        return all(len(own) == 1 for own in widths)

    def nearest_allowed(self, chosen: Mapping[str, str]) -> dict[str, str]:
        """`chosen`, with as few dtypes as possible changed for others of their kinds."""
        if self.allows(chosen):
            return dict(chosen)
        alike = ([d for d in self.dtypes[v] if kind_of(d) == kind_of(chosen[v])] for v in chosen)
        others = (dict(zip(chosen, dtypes, strict=True)) for dtypes in product(*alike))
        return max(
            filter(self.allows, others),
            key=lambda other: [other[variable] == chosen[variable] for variable in chosen],
            default=dict(chosen),
        )

    def dtype_arguments(self, chosen: Mapping[str, str]) -> dict[str, str | int]:
        """The params that give the type variables these dtypes."""
        dtypes = {param: chosen[param.options[0]] for param in self.params if param.is_dtype}
        return {p.name: d if p.kind == "dtype" else itemsize(d) for p, d in dtypes.items()}

    @property
    def groups(self) -> tuple[str, ...]:
        """The dimensions that stand for any number of axes."""
        chosen = (param.options[0] for param in self.params if param.kind == "axes")
        return (BATCH, *chosen, *self.ranks)

    @property
    def arranged(self) -> list[str]:
        return [step.tensor for step in self.steps if isinstance(step, Arrangement)]

    @property
    def rigid_pairs(self) -> list[tuple[str, str]]:
        """Each input with named dimensions, and an integer input that may not stretch its `...`."""
        batched = [tensor for tensor in self.inputs if BATCH in tensor.axes]
        integers = [t for t in batched if {*map(kind_of, self.choices(t.dtype))} == {"int"}]
        return [(t.name, i.name) for t in batched for i in integers if t.dims[1:] and t is not i]

    @property
    def stretchable(self) -> list[str]:
        """The inputs that another input can broadcast."""
        batched = [tensor.name for tensor in self.inputs if BATCH in tensor.axes]
        return [
            name
            for name in batched
            if any(other != name and (name, other) not in self.rigid_pairs for other in batched)
        ] + [tensor.name for tensor in self.inputs if tensor.flexible]

    def first_keyword_only(self) -> int | None:
        """The position of the first argument with no default that follows one with a default."""
        defaults = [t.default is not None for t in self.inputs] + [
            p.has_default for p in self.params
        ]
        return next((at for at, has in enumerate(defaults) if not has and any(defaults[:at])), None)

    @property
    def takes_keepdims(self) -> bool:
        placed = {param.options[0] for param in self.params if param.is_axis}
        return any(BATCH in tensor.axes and placed - {*tensor.dims} for tensor in self.outputs)

    @property
    def has_each(self) -> bool:
        """Whether it takes lists that are not joined, and so gives a list for each output."""
        return not self.joined and any(tensor.is_list for tensor in self.inputs)

    @property
    def takes_device(self) -> bool:
        return not self.overwrites and may_all_be_numbers(self.inputs)

    @property
    def derived(self) -> list[Derived]:
        return [step for step in self.steps if isinstance(step, Derived)]

    @property
    def required(self) -> list[Node]:
        """The conditions that every call must meet."""
        return [step.condition for step in self.steps if isinstance(step, Requirement)]

    @property
    def fixed_sizes(self) -> dict[str, int]:
        return {
            step.target.name: step.value.value
            for step in self.derived
            if step.target.op == "size" and step.value.op == "const"
        }


@dataclass(frozen=True)
class Linear:
    """A linear map: graphs in which the seeds are the variables."""

    seeds: tuple[Node | None, ...]
    results: tuple[Node | None, ...]
    """None is a zero that no tensor needs to hold."""
    dims: tuple[frozenset[str], ...]
    """What each result is declared with."""
    names: Names = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Rules:
    """Written derivative rules, with one entry per input or output in declaration order."""

    jvp: Linear | None = None
    vjp: Linear | None = None
    owner: str = field(default="", compare=False)
    """The op that they were written for."""


@dataclass(frozen=True)
class Advice:
    """A part of a formula that overflows or cancels, and the pattern that it fits."""

    node: Node
    written: str
    stable: str


@dataclass(frozen=True)
class Definition:
    """What a name means once `forward` has been read."""

    node: Node
    dims: frozenset[str]
    """As declared, which may be more than the node varies along."""


@dataclass(frozen=True)
class Overload:
    """The formulas, typed for one kind (bool, int, float or complex) of each type variable."""

    kinds: Mapping[str, str]
    outputs: tuple[Node, ...]
    differentiable: tuple[str, ...]
    """The names of the inputs and outputs that carry derivatives."""
    rules: Rules
    named_outputs: tuple[str, ...]
    """The outputs that the rule which serves the VJP mentions."""
    names: Names
    scope: Mapping[str, Definition]
    advice: tuple[Advice, ...]
    takes: Mapping[Node, str]
    """Each `take` as it was written, for errors that come from a later stage."""

    def serves(self, dtypes: Mapping[str, str]) -> bool:
        """Whether it is the one for a call whose type variables have these dtypes."""
        return all(kind_of(dtypes[variable]) == kind for variable, kind in self.kinds.items())

    def type_of(self, dtype: str) -> Type:
        whole = variable_in(dtype)
        return narrowed_to(dtype, computed_as(self.kinds.get(whole) or kind_of(whole), whole))


@dataclass(frozen=True)
class Callee:
    name: str
    is_builtin: bool
    is_surrogate: bool
    has_rules: bool
    kinks: str


@dataclass(frozen=True)
class Function:
    signature: Signature
    overloads: tuple[Overload, ...]
    callees: tuple[Callee, ...]
    """The ops with a formula of their own that `forward` calls, directly or not."""
