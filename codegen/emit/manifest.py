"""The host's side of an op as JSON: its interface, and the expressions that a host evaluates."""

from __future__ import annotations

import json
import math
from typing import Any

from nuvecgen.codegen.emit.text import WIDTH
from nuvecgen.codegen.graph.function import (
    Arrangement,
    Count,
    Derived,
    Param,
    Signature,
    Split,
    Step,
    Tensor,
    View,
)
from nuvecgen.codegen.graph.node import Node

Json = Any


def expression(node: Node) -> Json:
    """A number, a boolean, a string, or a list that starts with an operator."""
    if node.op == "const":
        return _constant(node.value)
    if node.op == "stride":
        return [node.op, node.name, node.value]
    if not node.args:
        return [node.op, node.name] if node.name else [node.op]
    operands = list(map(expression, node.args))
    if node.op in ("list", "fold"):
        return [f"{node.name}_of" if node.name else "list", *node.over, *operands]
    if node.op == "convert" and (node.args[0].type.kind, node.type.kind) == ("float", "int"):
        return ["truncate", *operands]
    return operands[0] if node.op in ("convert", "flag") else [node.op, *operands]


def interface(signature: Signature) -> dict[str, Json]:
    return {
        "op": signature.name,
        "dtypes": {variable: list(dtypes) for variable, dtypes in signature.dtypes.items()},
        "inputs": list(map(_tensor, signature.inputs)),
        "params": list(map(_param, signature.params)),
        "keepdims": signature.takes_keepdims,
        "outputs": list(map(_tensor, signature.outputs)),
        "never_stretched": [{"input": name, "by": by} for name, by in signature.rigid_pairs],
        "steps": list(map(step, signature.steps)),
        **({"same_width": list(map(list, signature.same_width))} if signature.same_width else {}),
        **({"views": list(map(_view, signature.views))} if signature.views else {}),
        **({"joined": signature.joined} if signature.joined else {}),
        **({"overwrites": dict(signature.overwrites)} if signature.overwrites else {}),
        **({} if signature.seeds is None else {"seeds": list(signature.seeds)}),
        **({"device": True} if signature.takes_device else {}),
    }


def step(step: Step) -> Json:
    if isinstance(step, Count):
        return {"count": step.source, "rank": step.dim}
    if isinstance(step, Arrangement):
        places = {dim: expression(place) for dim, place in step.places.items()}
        entry = {"arrange": step.tensor, "ranks": dict(step.ranks), "places": places}
        entry |= {"flexible": list(step.flexible)} if step.flexible else {}
        return entry | ({"shape": expression(step.shape)} if step.shape else {})
    if isinstance(step, Derived) and step.rank:
        return {"group": step.target.name, "rank": step.rank, "value": expression(step.value)}
    if isinstance(step, Derived):
        return {step.target.op: step.target.name, "value": expression(step.value)}
    if isinstance(step, Split):
        return {"split": step.axis}
    return {"require": expression(step.condition), "text": step.text}


def dumps(value: Json, indent: int = 0, used: int = 0) -> str:
    """JSON with each value on one line where it fits, which keeps expressions readable."""
    flat = json.dumps(value, allow_nan=False)
    if not isinstance(value, dict | list) or indent + used + len(flat) < WIDTH:
        return flat
    keys = (
        [f"{json.dumps(key)}: " for key in value] if isinstance(value, dict) else [""] * len(value)
    )
    items = value.values() if isinstance(value, dict) else value
    lines = (
        " " * (indent + 2) + key + dumps(item, indent + 2, len(key))
        for key, item in zip(keys, items, strict=True)
    )
    return "\n".join([flat[0], ",\n".join(lines), " " * indent + flat[-1]])


def _constant(value: object) -> Json:
    return ["float", str(value)] if isinstance(value, float) and not math.isfinite(value) else value


def _view(view: View) -> Json:
    moves = {
        dim: {"start": expression(move.start), "step": expression(move.step), "along": move.along}
        for dim, move in view.moves.items()
    }
    return {"output": view.output, "input": view.source, "moves": moves}


def _tensor(tensor: Tensor) -> Json:
    entry: Json = {"name": tensor.name, "dtype": tensor.dtype, "shape": list(tensor.axes)}
    entry |= {"list": True} if tensor.is_list else {}
    return entry if tensor.default is None else entry | {"default": _constant(tensor.default)}


def _param(param: Param) -> Json:
    entry: dict[str, Json] = {"name": param.name, "kind": param.kind}
    if param.is_dtype:
        entry["variable"] = param.options[0]
    elif param.kind == "ints":
        entry["rank"] = param.options[0]
    elif param.options:
        entry |= {"dim": param.options[0]} if param.is_axis else {"choices": list(param.options)}
    if param.has_default:
        default = param.default
        entry["default"] = list(default) if isinstance(default, tuple) else _constant(default)
    return entry
