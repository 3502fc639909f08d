"""Calls of the user's own primitives. This is the only way from native text into a graph."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress

from nuvecgen.codegen.elaborate import formulas
from nuvecgen.codegen.elaborate.scope import Context, Scope, Value
from nuvecgen.codegen.errors import Location, SpecError
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import REAL, Type, kind_of
from nuvecgen.codegen.graph.function import Linear, Tensor
from nuvecgen.codegen.graph.linearity import with_seeds
from nuvecgen.codegen.graph.node import BATCH, Node, make, walk
from nuvecgen.codegen.graph.primitive import NATIVE, Primitive
from nuvecgen.codegen.spec.library import Library
from nuvecgen.codegen.spec.model import Spec


@dataclass(frozen=True)
class NativeCall:
    """The value of a `native` node: what it takes to read the op's formulas at other operands."""

    primitive: Primitive
    spec: Spec
    top: Spec
    library: Library
    types: tuple[tuple[str, tuple[Type, str]], ...]

    def scope(self, node: Node, context: Context) -> Scope:
        """With the arguments and the names of `forward`, where the op has one."""
        dims = {BATCH: tuple(sorted(node.dims))}
        scope = Scope(self.spec, context, dims, dict(self.types), is_rule=True)
        for name, operand in zip(self.primitive.operands, node.args, strict=True):
            scope.values[name] = Value(operand)
        for tensor in self.spec.inputs:
            storage = scope.type_of(tensor.dtype)[1]
            scope.values[tensor.name] = Value(scope.values[tensor.name].node, node.dims, storage)
        if self.spec.forward:
            formulas.read_forward(scope)
        return scope


def read_native(scope: Scope) -> list[Value]:
    """Stands for `read_forward`, in a spec that has `native`."""
    spec, context = scope.spec, scope.context
    assert spec.native is not None
    check_allowed(scope, spec.native.location)
    for tensor in spec.inputs:
        _check_dtypes(scope, tensor)
    primitive, (output,) = spec.native.primitive, spec.outputs
    operands = [scope.values[name].node for name in primitive.operands]
    type, storage = scope.type_of(output.dtype)
    call = NativeCall(primitive, spec, context.top, context.library, tuple(scope.types.items()))
    node = make(NATIVE, operands, type, name=spec.name, value=call)

    meaning = _read_meaning(scope, operands) if spec.forward else None
    is_smooth = [formulas.is_differentiable(scope, t) for t in (output, *spec.inputs)]
    if is_smooth[0] and any(is_smooth[1:]) and not (spec.vjp or spec.jvp):
        if meaning is None:
            message = f"With no `forward`, this needs a `jvp` or a `vjp`: `tangent_{output.name} =`"
            raise SpecError(spec.native.location, f"{message} and its formula, or 0 for none.")
        node = make("steadied", (node, meaning), type)
    if spec is context.top:
        context.names[node] = output.name
    scope.values[output.name] = Value(node, scope.dims_of(output), storage)
    return [scope.values[output.name]]


def check_allowed(scope: Scope, location: Location) -> None:
    if not scope.context.library.allows_native:
        raise SpecError(
            location,
            f"`{scope.spec.name}` has native text, which is code that would run on this machine. "
            "If you trust it, pass --allow-native, or `allow_native=True` to `load`.",
        )


def native_rule(node: Node, scope: Scope) -> Linear | None:
    """Read only when it is needed, so that two primitives can each be the other's derivative."""
    (output,) = scope.spec.outputs
    scope.values[output.name] = replace(scope.values[scope.spec.inputs[0].name], node=node)
    rules = formulas.read_rules(scope)
    jvp = rules.jvp or (rules.vjp and _transposed(rules.vjp, node))
    params = [None] * len(scope.spec.params)
    return jvp and replace(jvp, seeds=(*jvp.seeds, *params))


def _transposed(vjp: Linear, node: Node) -> Linear:
    """An elementwise rule multiplies by a slope, whichever way it runs."""
    seeds = [g and build.seed(f"tangent {at}", node.dims) for at, g in enumerate(vjp.results)]
    total = None
    for gradient, seed in compress(zip(vjp.results, seeds, strict=True), seeds):
        (term,) = with_seeds([gradient], {vjp.seeds[0]: seed})
        total = build.add(total, term) if total and term else total or term
    return Linear(tuple(seeds), (total,), (node.dims,))


def _read_meaning(scope: Scope, operands: list[Node]) -> Node:
    (meaning,) = formulas.read_forward(scope)
    steps = {*walk([meaning.node], lambda node: () if node in operands else node.args)}
    if any(node.over or node.op in ("index", "size") for node in steps.difference(operands)):
        assert scope.spec.forward is not None
        raise SpecError(scope.spec.forward.location, "A native op's `forward` must be elementwise.")
    return meaning.node


def _check_dtypes(scope: Scope, tensor: Tensor) -> None:
    """Native text written for one width must not meet another."""
    top, type = scope.context.top, scope.type_of(tensor.dtype)[0]
    if scope.spec is top and type != REAL:
        return
    own = {dtype for t in (*top.inputs, *top.outputs) for dtype in top.choices(t.dtype)}
    if type == REAL:
        met = ["float64"] if own & {"float64", "complex128"} else []
    else:
        met = [dtype for dtype in top.choices(type.name) if kind_of(dtype) == type.kind]
    if unmet := [dtype for dtype in met if dtype not in scope.spec.choices(tensor.dtype)]:
        raise SpecError(
            top.location,
            f"`{top.name}` can compute in {unmet[0]}, which `{tensor.name}` of the native op "
            f"`{scope.spec.name}` does not take. Narrow `dtypes` here, or widen them there.",
        )
