"""The part of a Triton file that is common to all ops, cut down to what one op needs."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache

from nuvecgen.codegen.emit import snippets, text
from nuvecgen.codegen.emit.description import Compiled
from nuvecgen.codegen.emit.host_python import dict_of, literal
from nuvecgen.codegen.graph.function import Arrangement, Count, Signature
from nuvecgen.codegen.graph.node import BATCH
from nuvecgen.codegen.graph.program import operands
from nuvecgen.codegen.host import dims, groups, joining, overwriting, seeds, views
from nuvecgen.codegen.schedule.plan import INNER, OUTER, TILE_COLUMNS, Plans

_TEMPLATES = ("tensors", "call", "autograd", "second", "vmap", "sharding", "entry")
_SPECIAL_ENTRIES = ("lists", "in_place", "device")
# PyTorch allows an operator 64, and ours start with a mode, what is wanted, and the tensors.
_MOST_ARGUMENTS = 61
_AUTOCAST_DTYPES = {"float16", "bfloat16", "float32"}

# Each kind of param in an operator's schema. All may be None, which is for our own checks to judge.
_SCHEMA_TYPES = {
    "float": "float",
    "int": "SymInt",
    "bool": "bool",
    "choice": "str",
    "axis": "int",
    "axes": "int[1]",
    "ints": "SymInt[1]",
    "dtype": "str",
    "itemsize": "int",
}


@dataclass(frozen=True)
class _Needs:
    has_derivatives: bool
    has_second: bool
    has_statistics: bool
    has_twins: bool
    has_one_output: bool
    has_views: bool
    draws: bool
    seed_params: tuple[tuple[int, str], ...]
    """The position and name of each."""
    serve: str
    """The function that checks a whole call and runs it."""
    fresh_outputs: int
    """How many outputs overwrite no input."""
    promotes: bool
    """Autocast can hand it dtypes that its signature refuses."""
    folds: str
    """Where vmap puts its samples: in a `new` axis of `...`, an `existing` axis, or nowhere."""
    axis_params: tuple[tuple[int, str], ...]
    """The position of each, and the dimension that it places."""
    takes_all_axes: bool
    dtype_params: tuple[int, ...]
    list_params: tuple[int, ...]
    number_slots: int
    """How many inputs an operator can take as numbers, if not all."""
    has_products: bool


def print_runtime(compiled: Compiled, user: str, kernels: str) -> str:
    """What the code in `user` needs, to launch `kernels`."""
    needs = _needs(compiled)
    name = compiled.signature.name.encode("ascii", "ignore").decode().lstrip("_0123456789") or "op"
    operators = text.render("triton/operators.py.jinja", ascii_name=name, **asdict(needs))
    calls = sorted({*re.findall(r"\blibdevice\.(\w+)\(", kernels)})
    interpreter = text.render("triton/interpreter.py.jinja", library_calls=calls)
    pool = [*_common(needs), *snippets.python_snippets(f"{interpreter}\n{operators}")]
    for entry in _SPECIAL_ENTRIES:
        pool += snippets.python_snippets(text.render(f"triton/{entry}.py.jinja", **asdict(needs)))
    return snippets.join_python(snippets.used(pool, user))


def tables(compiled: Compiled) -> dict[str, str]:
    signature = compiled.signature
    inputs, outputs = (
        tuple(t.name for t in side) for side in (signature.inputs, signature.outputs)
    )
    modes = {"forward": (inputs, outputs)}
    for plan in compiled.overloads[0].all[1:]:
        own = operands(plan.mode, inputs, outputs)
        modes[plan.mode] = (own.held + own.sources, own.targets)
    return {
        "modes": _table(modes),
        "independent": literal(compiled.independent),
        "schemas": literal(_schemas(signature)),
    }


def statistics(plans: Plans) -> str:
    """The dtype and dimensions of what the forward pass returns besides its outputs."""
    found = {
        buffer.name: (
            buffer.dtype,
            *(BATCH if d == OUTER else d for d in buffer.dims if d != INNER),
        )
        for buffer in plans.forward.outputs
        if not buffer.like
    }
    return _table(found) if found else ""


def _table(entries: Mapping[str, object]) -> str:
    return dict_of({key: literal(value) for key, value in entries.items()})


def _schemas(signature: Signature) -> tuple[str, str]:
    """The arguments of the whole call, where an input may be a number, and of a launch.

    The author's names could be any that Python allows, and a schema allows fewer.
    """
    kinds = [param.kind for param in signature.params] + ["bool"] * signature.takes_keepdims
    params = [f"{_SCHEMA_TYPES[kind]}? p{at}" for at, kind in enumerate(kinds)]
    numbers = [f"Scalar? x{at}" for at in range(_number_slots(signature) or len(signature.inputs))]
    tensors = "Tensor?[] tensors"
    return ", ".join([tensors, *numbers, *params]), ", ".join([tensors, *params])


def _number_slots(signature: Signature) -> int:
    room = _MOST_ARGUMENTS - len(signature.params) - signature.takes_keepdims
    return room if len(signature.inputs) > room else 0


def _needs(compiled: Compiled) -> _Needs:
    signature, overloads = compiled.signature, compiled.overloads
    outputs = {tensor.name for tensor in signature.outputs}
    variables = [tensor.dtype for tensor in signature.inputs]
    usable = {variable: _AUTOCAST_DTYPES & {*signature.choices(variable)} for variable in variables}
    independent = compiled.independent
    is_arranged = any(isinstance(step, Arrangement | Count) for step in signature.steps)
    takes_any_rank = BATCH in independent and not is_arranged
    return _Needs(
        has_derivatives=any(outputs & {*plans.overload.differentiable} for plans in overloads),
        has_second=bool(overloads[0].second),
        has_statistics=any(map(statistics, overloads)),
        has_twins=any(plans.vjp.twins for plans in overloads),
        has_one_output=len(outputs) == 1,
        has_views=bool(signature.views) and not signature.joined,
        draws=signature.seeds is not None,
        seed_params=tuple(
            (at, p.name)
            for at, p in enumerate(signature.params)
            if p.name in (signature.seeds or ())
        ),
        serve="_serve_lists" if signature.joined else "_serve",
        fresh_outputs=len(outputs - {*signature.overwrites}),
        promotes=any(
            own and (own != _AUTOCAST_DTYPES or variables.count(variable) > 1)
            for variable, own in usable.items()
        ),
        folds="" if not independent else "new" if takes_any_rank else "existing",
        axis_params=tuple((at, p.options[0]) for at, p in enumerate(signature.params) if p.is_axis),
        number_slots=_number_slots(signature),
        takes_all_axes=any(param.kind == "axes" for param in signature.params),
        dtype_params=tuple(at for at, p in enumerate(signature.params) if p.kind == "dtype"),
        has_products=any(
            stage.contraction
            for own in compiled.overloads
            for plan in own.all
            for stage in plan.stages
        ),
        list_params=tuple(
            at for at, p in enumerate(signature.params) if p.kind in ("axes", "ints")
        ),
    )


@cache
def _common(needs: _Needs) -> list[snippets.Snippet]:
    texts = [
        text.render("triton/tiling.py.jinja", tile_columns=TILE_COLUMNS),
        *map(inspect.getsource, (dims, groups, views, joining, overwriting, seeds)),
        *(text.render(f"triton/{name}.py.jinja", **asdict(needs)) for name in _TEMPLATES),
    ]
    return [snippet for code in texts for snippet in snippets.python_snippets(code)]
