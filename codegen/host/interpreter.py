"""Runs the plans of a manifest on a back end."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from nuvecgen.codegen.host.backend import Backend
from nuvecgen.codegen.host.call import CheckedCall
from nuvecgen.codegen.host.expressions import Json, evaluate
from nuvecgen.codegen.host.views import _view_layout
from nuvecgen.codegen.host.work import Work

MANIFEST_VERSION = 3

Named = Mapping[str, Any]


def check_version(manifest: Json) -> None:
    if manifest["version"] not in range(1, MANIFEST_VERSION + 1):
        raise ValueError(
            f"The manifest of `{manifest.get('op')}` has version {manifest['version']}, and this "
            f"host reads 1 to {MANIFEST_VERSION}. Regenerate the op and its host together."
        )


def overload_of(call: CheckedCall) -> Json:
    return next(own for own in call.interface["overloads"] if own["kinds"] == call.kinds)


def remember(table: dict[Any, Any], key: Any, value: Any) -> Any:
    if len(table) >= 256:
        table.clear()
    table[key] = value
    return value


def run_plan(
    backend: Backend,
    call: CheckedCall,
    mode: str,
    arrays: Named,
    wanted: Collection[str],
    *,
    shares: bool = False,
) -> dict[str, Any]:
    """The results and scratch buffers that are wanted and that the plan makes, by name.

    A result that is among `arrays` is written there. Only autograd `shares` equal gradients.
    """
    plan = overload_of(call)[mode]
    if not _has_work(plan, mode, arrays, wanted):
        return {}
    buffers, layouts, laid_out = {}, {}, dict(arrays)
    for name in (name for name in plan.get("row_major", ()) if name in arrays):
        aligned = call.aligned_shape(name, tuple(arrays[name].shape))
        laid_out[name] = backend.row_major(arrays[name], aligned, call.shape(name))
    for name, array in laid_out.items():
        buffers[name], strides = backend.bind(array)
        layouts[name] = tuple(array.shape), strides
    is_free = mode == "forward" and arrays.keys().isdisjoint(wanted)
    if is_free and (views := _views(backend, call, buffers, layouts, wanted)):
        return views
    key = mode, shares, frozenset(wanted), *layouts.items()
    if (work := call.memo.get(key)) is None:
        planner = backend.planner or Work
        work = remember(call.memo, key, planner(call, plan, layouts, wanted, shares))

    buffers |= {name: backend.allocate(*blank) for name, blank in work.buffers.items()}
    for launch in work.launches:
        inputs, outputs = ([*map(buffers.get, names)] for names in (launch.inputs, launch.outputs))
        backend.launch(launch, inputs, outputs)

    for name in (name for name in work.handed if laid_out[name] is not arrays[name]):
        arrays[name][...] = laid_out[name]
    needed = {*wanted, *work.stretched, *work.twins.values()}
    made = {name: backend.result(buffers[name]) for name in work.buffers if name in needed}
    made |= {name: call.unstretch(like, made[name]) for name, like in work.stretched.items()}
    made |= {name: arrays[name] for name in work.handed}
    return made | {name: made[twin] for name, twin in work.twins.items()}


def run_alone(
    backend: Backend, call: CheckedCall, mode: str, arrays: Named, wanted: Collection[str]
) -> dict[str, Any]:
    """The same from inputs and seeds alone: a VJP first makes what the forward plan saves."""
    overload = overload_of(call)
    if mode == "vjp" and _has_work(overload[mode], mode, arrays, wanted):
        inputs = {name: array for name, array in arrays.items() if name in call.given}
        if saved := saved_results(call):
            arrays = {**arrays, **run_plan(backend, call, "forward", inputs, saved)}
    return run_plan(backend, call, mode, arrays, wanted)


def saved_results(call: CheckedCall) -> list[str]:
    """What the VJP takes from the forward plan: outputs, and statistics such as a row's sum."""
    inputs = {tensor["name"] for tensor in call.interface["inputs"]}
    return [name for name in overload_of(call)["saved"] if name not in inputs]


def views_of(call: CheckedCall) -> Iterator[tuple[str, str, Named]]:
    """Each output that may be a view, its input, and how that input's dimensions are read."""
    for view in call.interface.get("views", ()):
        moves = {
            dim: (*(evaluate(move[key], call.leaves) for key in ("start", "step")), move["along"])
            for dim, move in view["moves"].items()
        }
        yield view["output"], view["input"], moves


def _views(
    backend: Backend, call: CheckedCall, buffers: Named, layouts: Named, wanted: Collection[str]
) -> dict[str, Any]:
    """Every output as a view of an input, or nothing if one of them cannot be."""
    found = {}
    for name, source, moves in views_of(call):
        layout = _view_layout(call, name, source, layouts[source][1], moves)
        if layout is None:
            return {}
        found[name] = backend.view(buffers[source], *layout)
    return found if found.keys() >= {*wanted} else {}


def _has_work(plan: Json, mode: str, arrays: Named, wanted: Collection[str]) -> bool:
    is_wanted = any(result["name"] in wanted for result in plan["results"])
    return mode == "forward" or (is_wanted and not arrays.keys().isdisjoint(plan["seeds"]))
