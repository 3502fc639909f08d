"""From a `Spec` to a `Function`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import product

from nuvecgen.codegen.elaborate import formulas, host, recovery
from nuvecgen.codegen.elaborate.calls import read_call
from nuvecgen.codegen.elaborate.lists import check_use
from nuvecgen.codegen.elaborate.native import read_native
from nuvecgen.codegen.elaborate.own_kernel import read_kernels
from nuvecgen.codegen.elaborate.promotion import kinds_of
from nuvecgen.codegen.elaborate.scope import Context, Scope, Value
from nuvecgen.codegen.elaborate.seeds import seeds_of
from nuvecgen.codegen.elaborate.signature import make_signature, read_arrangements
from nuvecgen.codegen.elaborate.size import check_nesting, check_size
from nuvecgen.codegen.elaborate.stable_forms import steadied
from nuvecgen.codegen.elaborate.views import read_views
from nuvecgen.codegen.errors import Faults, SpecError
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import TEXT, computed_as
from nuvecgen.codegen.graph.function import Callee, Definition, Function, Overload, Rules
from nuvecgen.codegen.graph.node import make
from nuvecgen.codegen.spec import limits
from nuvecgen.codegen.spec.library import Library
from nuvecgen.codegen.spec.model import Spec


@limits.deep_recursion()
def elaborate(spec: Spec, library: Library | None = None) -> Function:
    """Raises all the mistakes that it finds, with those that reading the spec found."""
    context, faults = Context(spec, library or Library(), read_call, steadied), Faults(spec.faults)
    scope = Scope(spec, context, {dim: (dim,) for dim in spec.dims}, doubtful={*spec.doubtful})
    if not spec.outputs:
        recovery.check_words(scope, faults)
        faults.check()
    try:
        check_size(spec, context.library)
    except SpecError as error:
        faults.add(error)
        faults.check()

    before, arrangements = len(faults), []
    host.read_arguments(scope, faults)
    with faults.kept():
        arrangements = read_arrangements(scope)
    is_sized = len(faults) == before
    overloads = _read_overloads(scope, faults)
    with faults.kept():
        signature = make_signature(context, arrangements) if is_sized else None
    with faults.kept():
        kernels = read_kernels(scope) if is_sized else {}
    faults.check()
    assert signature is not None
    signature = replace(signature, kernels=kernels)

    outputs = [node for overload in overloads for node in overload.outputs]
    check_use(outputs, context.lists, spec.formula_location)
    check_nesting(outputs, spec.formula_location)
    callees = tuple(
        Callee(s.name, s.is_builtin, s.surrogate, any(s.rules(is_complex=False)), s.kinks)
        for s in context.callees
    )
    seeds = seeds_of(signature, outputs, context.draws)
    return Function(replace(signature, views=read_views(scope), seeds=seeds), overloads, callees)


def _read_overloads(outer: Scope, faults: Faults) -> tuple[Overload, ...]:
    """A requirement that only some of them have is checked only for their kinds of dtype."""
    spec, context = outer.spec, outer.context
    overloads, asked, shared = [], [], context.requirements
    for kinds in product(*map(kinds_of, spec.dtypes.values())):
        context.requirements = list(shared)
        overload = _read_overload(outer, dict(zip(spec.dtypes, kinds, strict=True)), faults)
        if overload is None:
            # The other kinds would mostly repeat its mistakes in other words.
            return ()
        overloads.append(overload)
        asked.append(context.requirements)
    context.requirements = [step for step in asked[0] if all(step in own for own in asked)]
    for overload, own in zip(overloads, asked, strict=True):
        others = [
            build.apply("not_equal", make("kind", (), TEXT, name=variable), build.const(kind, TEXT))
            for variable, kind in overload.kinds.items()
            if len(kinds_of(spec.dtypes[variable])) > 1
        ]
        for step in own:
            if step not in context.requirements:
                context.require(build.any_of([*others, step.condition]), step.text)
    return tuple(overloads)


def _read_overload(outer: Scope, kinds: Mapping[str, str], faults: Faults) -> Overload | None:
    spec, context = outer.spec, outer.context
    types = {name: (computed_as(kind, name), name) for name, kind in kinds.items()}
    scope = replace(outer, types=types, values=dict(outer.values), doubtful={*outer.doubtful})
    context.names, context.advice, context.takes = {}, [], {}
    for tensor in spec.inputs:
        type, storage = scope.type_of(tensor.dtype)
        node, presence = build.tensor(tensor.name, tensor.dims, type), build.TRUE
        if tensor.default is not None:
            presence = build.given(tensor.name)
            node = build.where(presence, node, build.const(tensor.default, type))
        context.names[node] = tensor.name
        scope.values[tensor.name] = Value(node, node.dims, storage, presence=presence)

    with faults.kept():
        host.read_requirements(scope)
    rules = Rules()
    with faults.kept():
        _read_outputs(scope)
    scope.doubtful.update(t.name for t in spec.outputs if t.name not in scope.values)
    with faults.kept():
        rules = formulas.read_rules(scope)
    if faults:
        return None
    vjp, jvp = spec.rules(is_complex=scope.is_complex)
    mentioned = rule.mentions if (rule := vjp or jvp) else ()
    return Overload(
        kinds=kinds,
        outputs=tuple(scope.values[tensor.name].node for tensor in spec.outputs),
        differentiable=tuple(t.name for t in spec.tensors if formulas.is_differentiable(scope, t)),
        rules=rules,
        named_outputs=tuple(t.name for t in spec.outputs if t.name in mentioned),
        names=context.names,
        scope={name: Definition(value.node, value.dims) for name, value in scope.values.items()},
        advice=tuple(dict.fromkeys(context.advice)),
        takes=context.takes,
    )


def _read_outputs(scope: Scope) -> None:
    spec = scope.spec
    if spec.primitive:
        (output,) = spec.outputs
        operands = [scope.values[tensor.name].node for tensor in spec.inputs]
        node = build.apply(spec.name, *operands, type=scope.type_of(output.dtype)[0])
        scope.values[output.name] = Value(node, node.dims)
        scope.context.names[node] = output.name
    elif spec.native and not spec.faults:
        read_native(scope)
    elif spec.forward:
        formulas.read_forward(scope)
