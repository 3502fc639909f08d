"""Works out, once, the order in which the host can find every size and default."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from nuvecgen.codegen.elaborate import host
from nuvecgen.codegen.elaborate.computable import check_computable
from nuvecgen.codegen.elaborate.scope import Context, Scope
from nuvecgen.codegen.errors import SpecError
from nuvecgen.codegen.graph import build
from nuvecgen.codegen.graph.dtypes import TEXT
from nuvecgen.codegen.graph.function import (
    PRECISIONS,
    Arrangement,
    Count,
    Derived,
    Param,
    Requirement,
    Signature,
    Split,
    Step,
)
from nuvecgen.codegen.graph.node import BATCH, Node, walk
from nuvecgen.codegen.spec.model import Spec


def make_signature(context: Context, arrangements: list[Arrangement]) -> Signature:
    spec, defaults = context.top, context.defaults
    # Those that forms and callees brought have not been checked yet.
    for requirement in context.requirements:
        check_computable(requirement.condition, spec.location)
    by_name = {param.name: value for param, value in defaults.items()}
    derived = [
        Derived(build.size(dim), size, spec.groups.get(dim, ""))
        for dim, size in context.sizes.items()
    ]
    derived += [Derived(param, value) for param, value in defaults.items() if value.op != "const"]
    return Signature(
        name=spec.name,
        doc=spec.doc,
        inputs=spec.inputs,
        params=tuple(_with_default(p.param, by_name.get(p.param.name)) for p in spec.params),
        outputs=spec.outputs,
        dtypes=spec.dtypes,
        steps=_order(spec, context.requirements, derived, arrangements),
        ranks=spec.groups,
        lists=spec.lists,
        precision=_precision(spec),
        joined=spec.joined,
        overwrites=spec.overwrites,
        same_width=tuple(context.same_width),
    )


def _precision(spec: Spec) -> Node:
    if any(
        entry.param.name == spec.precision and entry.param.kind == "choice" for entry in spec.params
    ):
        return build.param(spec.precision, TEXT)
    return build.const(spec.precision or PRECISIONS[0], TEXT)


def read_arrangements(scope: Scope) -> list[Arrangement]:
    spec, found = scope.spec, []
    for tensor in filter(spec.is_arranged, spec.tensors):
        ranks = {dim: spec.groups[dim] for dim in tensor.axes if dim in spec.groups}
        places = {
            dim: host.integers(scope, place, ranks[dim])
            if dim in ranks
            else host.scalar(scope, place, "int")
            for dim, place in spec.places[tensor.name].items()
        }
        written = spec.shapes.get(tensor.name)
        shape = host.integers(scope, written) if written else None
        found.append(Arrangement(tensor.name, ranks, places, tensor.flexible, shape))
    return found


def _with_default(param: Param, value: Node | None) -> Param:
    return replace(param, default=value.value) if value and value.op == "const" else param


def _order(
    spec: Spec,
    requirements: list[Requirement],
    derived: list[Derived],
    arrangements: list[Arrangement],
) -> tuple[Step, ...]:
    """A requirement comes as early as it can, since it may protect a size from a bad param."""
    tensors = {tensor.name: tensor for tensor in spec.tensors}
    inputs = {tensor.name for tensor in spec.inputs}
    required = [tensor for tensor in spec.inputs if tensor.default is None]
    known = {axis for tensor in required if not spec.is_arranged(tensor) for axis in tensor.axes}
    # With all of its tensors left out, `...` has no axes.
    if not any(BATCH in tensor.axes for tensor in filter(spec.is_arranged, spec.tensors)):
        known |= {axis for tensor in spec.inputs for axis in tensor.axes if axis == BATCH}
    unset = {step.target.name for step in derived if step.target.op == "param"}
    known |= {entry.param.name for entry in spec.params} - unset
    products = (axis for tensor in tensors.values() for axis in tensor.axes if "*" in axis)
    counts = [Count(name, rank) for name, rank in spec.ranks.items() if name in tensors]
    counts += [
        Count(e.param.name, e.param.options[0]) for e in spec.params if e.param.kind == "ints"
    ]
    splits = map(Split, dict.fromkeys(products))
    pending: list[Step] = [*counts, *requirements, *derived, *arrangements, *splits]
    # Were a size to come first, a wrong length would be blamed on the wrong argument.
    pending.sort(key=lambda step: not (isinstance(step, Derived) and step.value.op == "const"))

    def has_shape(step: Arrangement) -> bool:
        return step.shape is not None or tensors[step.tensor] in required

    def is_ready(step: Step, known: set[str]) -> bool:
        if isinstance(step, Split):
            return len(set(step.axis.split("*")) - known) <= (step.axis in known)
        if isinstance(step, Count):
            return step.source in known or step.source in tensors
        if isinstance(step, Derived):
            return _mentioned([_unless_brought(spec, step)]) <= known
        if isinstance(step, Requirement):
            return _mentioned([step.condition]) <= known
        free = [d for d, rank in step.ranks.items() if rank not in known and d not in step.places]
        free += [BATCH] * (
            BATCH in tensors[step.tensor].axes and (has_shape(step) or BATCH not in known)
        )
        needed = _mentioned(filter(None, (*step.places.values(), step.shape)))
        return len(free) <= has_shape(step) and {*needed, *step.flexible} <= known

    def next_step() -> Step | None:
        """The size of `...` is not final while an input that can stretch it is unread."""
        unread = [s for s in pending if isinstance(s, Arrangement) and s.tensor in inputs]
        final = known - {dim for s in unread for dim in tensors[s.tensor].axes if dim == BATCH}
        ready = chain(
            (s for s in pending if is_ready(s, known if isinstance(s, Arrangement) else final)),
            (s for s in pending if is_ready(s, known)),
            (s for s in unread if is_ready(s, known.union(s.flexible))),
        )
        return next(ready, None)

    def settled(step: Step) -> list[str]:
        if isinstance(step, Arrangement):
            return [*step.ranks.values(), *(tensors[step.tensor].axes if has_shape(step) else ())]
        if isinstance(step, Derived):
            return [step.target.name, step.rank]
        if isinstance(step, Split):
            return step.axis.split("*")
        return [step.dim] if isinstance(step, Count) else []

    # A size that only broadcast inputs have is the largest of theirs, once nothing else can set it.
    steps, loose = [], set[str]()
    while (step := next_step()) or not loose <= known:
        if step is None:
            known |= loose
            continue
        pending.remove(step)
        steps.append(step)
        flexible = step.flexible if isinstance(step, Arrangement) else ()
        for dim in settled(step):
            (loose if dim in flexible else known).add(dim)

    for step in pending:
        if isinstance(step, Derived) and step.target.name in spec.sizes:
            message = f"`{step.target.name}` depends on itself, or on a size that nothing fixes."
            raise SpecError(spec.sizes[step.target.name].locate(), message)
    for step in pending:
        if isinstance(step, Arrangement):
            raise SpecError(
                tensors[step.tensor].location,
                f"Nothing tells which axes of `{step.tensor}` are which. Its shape can settle the "
                "rank of one group, or of `...`. Params and other inputs must settle the rest.",
            )
    for tensor in spec.tensors:
        if unknown := [dim for dim in tensor.dims if dim not in known]:
            raise SpecError(
                tensor.location,
                f"Nothing fixes `{unknown[0]}` in `{tensor.name}`. Give it to an input that is "
                f"not optional, or add `sizes: {{{unknown[0]}: 2}}`.",
            )
    for entry in spec.params:
        if entry.param.name not in known:
            raise SpecError(entry.location, f"The default of `{entry.param.name}` needs itself.")
    if unknown := [dim for dim in spec.dims if dim not in known]:
        raise SpecError(spec.location, f"Nothing fixes `{unknown[0]}`.")
    return tuple(steps)


def _unless_brought(spec: Spec, step: Derived) -> Node:
    """What is left of `N if given(x) else B` to compute, where `N` is an axis of `x`."""
    value = step.value
    if value.op == "where" and value.args[1] is step.target:
        owners = (t for t in spec.inputs if step.target.name in t.axes and not spec.is_arranged(t))
        if any(value.args[0] is build.given(tensor.name) for tensor in owners):
            return value.args[2]
    return value


def _mentioned(roots: Iterable[Node]) -> set[str]:
    nodes = walk(roots)
    leaves = (node for node in nodes if node.op in ("size", "param", "shape", "pitch", "entry"))
    return {*(leaf.name for leaf in leaves), *(dim for node in nodes for dim in node.over)}
