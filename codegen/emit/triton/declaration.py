"""Prints `_declare`, which tells the runtime about the op and its launchers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from nuvecgen.codegen.emit.description import Compiled
from nuvecgen.codegen.emit.host_python import dict_of, literal, tuple_of
from nuvecgen.codegen.emit.triton import shards
from nuvecgen.codegen.graph.function import Arrangement, Count, Tensor
from nuvecgen.codegen.graph.node import BATCH
from nuvecgen.codegen.schedule.plan import INNER, OUTER, Plan, Plans


def launcher_name(compiled: Compiled, plans: Plans, plan: Plan) -> str:
    return f"_{plan.mode}{compiled.suffix(plans)}"


def print_declaration(compiled: Compiled, members: Mapping[str, str]) -> list[str]:
    """`members` has the kernel for many members of a list, by the launcher that it stands for."""
    signature = compiled.signature
    kinds = {param.name: param.kind for param in signature.params}
    chosen = {p.name: p.options[0] for p in signature.params if p.is_axis or p.is_dtype}
    dtypes = {v: tuple_of(f"torch.{d}" for d in own) for v, own in signature.dtypes.items()}
    overloads = (
        f"{literal((*plans.overload.kinds.values(),))}: {_overload(compiled, plans, members)}"
        for plans in compiled.overloads
    )
    is_arranged = any(isinstance(step, Arrangement | Count) for step in signature.steps)
    optional = {
        "params": kinds | {"keepdims": "bool"} if signature.takes_keepdims else kinds,
        "chosen": chosen,
        "defaults": {t.name: t.default for t in signature.inputs if t.default is not None},
        "independent": compiled.independent,
        "is_arranged": is_arranged and BATCH in compiled.independent,
        "order": 2 if compiled.overloads[0].second else None,
        "lists": tuple(tensor.name for tensor in signature.inputs if tensor.is_list),
        "joined": signature.joined,
        "overwrites": signature.overwrites,
    }
    arguments = [
        literal(signature.name),
        "_prepare",
        f"inputs={_tensors(signature.inputs)}",
        f"outputs={_tensors(signature.outputs)}",
        f"dtypes={dict_of(dtypes)}",
        f"overloads={{{', '.join(overloads)}}}",
        *_keywords(optional),
        *([] if signature.seeds is None else [f"seeds={literal(signature.seeds)}"]),
    ]
    return ["def _declare():", f"    return {_class(compiled)}({', '.join(arguments)})"]


def _class(compiled: Compiled) -> str:
    signature = compiled.signature
    if signature.joined:
        return "_ListOp"
    if signature.has_each:
        return "_EachOp"
    if signature.takes_device:
        return "_DeviceOp"
    if any(map(compiled.sharded_of, compiled.overloads)):
        return "_HeadOp"
    return "_InPlaceOp" if signature.overwrites else "_Op"


def _overload(compiled: Compiled, plans: Plans, members: Mapping[str, str]) -> str:
    tensors = (*compiled.signature.inputs, *compiled.signature.outputs)
    launchers = [launcher_name(compiled, plans, p) if p.outputs else "None" for p in plans.all]
    while launchers[-1] == "None":
        launchers.pop()
    statistics = {
        buffer.name: (
            buffer.dtype,
            *(BATCH if d == OUTER else d for d in buffer.dims if d != INNER),
        )
        for buffer in plans.forward.outputs
        if not buffer.like
    }
    constant = tuple(t.name for t in tensors if t.name not in plans.overload.differentiable)
    facts = _keywords({"statistics": statistics, "saved": plans.saved, "constant": constant})
    if launchers[0] in members:
        facts.append(f"members={members[launchers[0]]}")
    if sharded := compiled.sharded_of(plans):
        facts.append(f"sharded={shards.declared(sharded, compiled.suffix(plans))}")
    return f"_Overload({', '.join([*launchers, *facts])})"


def _tensors(tensors: Iterable[Tensor]) -> str:
    return literal({tensor.name: (tensor.dtype, *tensor.axes) for tensor in tensors})


def _keywords(values: Mapping[str, object]) -> list[str]:
    """Those that differ from the runtime's defaults, which are all empty."""
    return [f"{name}={literal(value)}" for name, value in values.items() if value]
