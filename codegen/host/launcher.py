"""One op's files, and its three functions on MLX arrays or PyTorch MPS tensors."""

from __future__ import annotations

import importlib
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from nuvecgen.codegen.host.call import CheckedCall
from nuvecgen.codegen.host.dims import _one_each, _selection
from nuvecgen.codegen.host.each import EachCall, list_call
from nuvecgen.codegen.host.interpreter import Named, check_version, remember, saved_results
from nuvecgen.codegen.host.lists import ListCall, list_names
from nuvecgen.codegen.host.mlx_replay import Replays
from nuvecgen.codegen.host.mlx_transforms import Mlx
from nuvecgen.codegen.host.mps import Mps
from nuvecgen.codegen.host.steps import Framework, Step

# Whoever has made an array has imported its framework, so neither is imported to find out.
_FRAMEWORKS = {"mlx.core": ("array", Mlx), "torch": ("Tensor", Mps)}


def _untraced(method: Callable[..., Any]) -> Callable[..., Any]:
    """`torch.compile` breaks its graph here, and does not trace the interpreter."""

    def run(*arguments: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_compiling():
            return torch.compiler.disable(method)(*arguments)
        return method(*arguments)

    return run


class Launcher:
    def __init__(self, module_file: str) -> None:
        """Reads the manifest and the Metal source that lie beside an op's module."""
        path = Path(module_file).with_suffix(".json")
        self._manifest = manifest = json.loads(path.read_text(encoding="utf-8"))
        check_version(manifest)
        self._source = path.with_name(manifest["source"]).read_text(encoding="utf-8")
        self._inputs, self._outputs, self._params = (
            [entry["name"] for entry in manifest[key]] for key in ("inputs", "outputs", "params")
        )
        self._params += ["keepdims"] if manifest["keepdims"] else []
        self._params += ["device"] if "device" in manifest else []
        self._has_lists = bool(list_names(manifest))
        self._fewest = min(len(self._inputs), 1)
        self._frameworks: dict[str, Framework] = {}
        self._calls: dict[Any, CheckedCall] = {}
        self._replays: Replays | None = None

    def forward(self, inputs: Sequence[Any], *params: Any) -> Any:
        outputs = self._replays and self._replays.forward(inputs, params)
        outputs = outputs or self._forward(inputs, params)
        return outputs if len(outputs) > 1 else outputs[0]

    @_untraced
    def _forward(self, inputs: Sequence[Any], params: Sequence[Any]) -> tuple[Any, ...]:
        if self._has_lists:
            return self._list_call(inputs, params).forward()
        call, arrays = self._start(inputs, params)
        if isinstance(call.library, Mlx):
            self._replays = self._replays or Replays(self._manifest, call.library, self._params)
            if outputs := self._replays.learn(inputs, params):
                return outputs
        return tuple(map(_applied(call, "forward", arrays, self._outputs).get, self._outputs))

    @_untraced
    def vjp(self, inputs: Any, cotangents: Any, wrt: Any, *params: Any) -> tuple[Any, ...]:
        inputs = _one_each("inputs", inputs, self._inputs, self._fewest)
        cotangents = _one_each("cotangents", cotangents, self._outputs, len(self._outputs))
        if self._has_lists:
            return self._list_call(inputs, params).vjp(cotangents, _selection(wrt, self._inputs))
        call, arrays = self._start(inputs, params)
        arrays |= call.seeds("grad_", self._outputs, cotangents)
        wanted = _selection(wrt, self._inputs) & call.given
        names = [name for name in self._inputs if name in wanted]
        found = _applied(call, "vjp", arrays, [f"grad_{name}" for name in names])
        return tuple(found.get(f"grad_{name}") for name in self._inputs)

    @_untraced
    def jvp(self, inputs: Any, tangents: Any, *params: Any) -> tuple[Any, ...]:
        inputs = _one_each("inputs", inputs, self._inputs, self._fewest)
        tangents = _one_each("tangents", tangents, self._inputs, self._fewest)
        if self._has_lists:
            return self._list_call(inputs, params).jvp(tangents)
        call, arrays = self._start(inputs, params)
        arrays |= call.seeds("tangent_", self._inputs, tangents)
        names = [f"tangent_{name}" for name in self._outputs]
        return tuple(map(_applied(call, "jvp", arrays, names).get, names))

    def _start(self, inputs: Sequence[Any], params: Sequence[Any]) -> tuple[CheckedCall, Any]:
        call = self._checked(inputs, params)
        return call, call.arrays(inputs)

    def _list_call(self, inputs: Sequence[Any], params: Sequence[Any]) -> ListCall | EachCall:
        return list_call(self._manifest, inputs, lambda own: self._checked(own, params), _applied)

    def _checked(self, inputs: Sequence[Any], params: Sequence[Any]) -> CheckedCall:
        """The checks run once for each set of shapes, dtypes and params."""
        framework = self._framework(inputs, params)
        facts = (
            (tuple(x.shape), framework.dtype_name(x))
            if isinstance(x, framework.array_type)
            else (type(x), repr(x))
            for x in inputs
        )
        key = framework, repr(params), *facts
        call = self._calls.get(key)
        if call is None:
            named = dict(zip(self._params, params, strict=True))
            call = remember(self._calls, key, CheckedCall(self._manifest, framework, inputs, named))
        return call

    def _framework(self, inputs: Sequence[Any], params: Sequence[Any]) -> Framework:
        names = [
            name
            for value in inputs
            for name, (array_type, _) in _FRAMEWORKS.items()
            if isinstance(value, getattr(sys.modules.get(name), array_type, ()))
        ]
        if "device" in self._manifest and (params[-1] is not None or not names):
            names = [_framework_for(params[-1], params[:-1])]
        if not names:
            raise TypeError(
                f"`{self._inputs[0]}` must be an MLX array or a PyTorch tensor, "
                f"not {type(inputs[0]).__name__}"
            )
        if names[0] not in self._frameworks:
            module = importlib.import_module(names[0])
            self._frameworks[names[0]] = _FRAMEWORKS[names[0]][1](module, self._source)
        return self._frameworks[names[0]]


def _framework_for(device: Any, params: Sequence[Any]) -> str:
    """With no device: the framework that a dtype is from, or else the only one imported."""
    if str(device).partition(":")[0] == "mps":
        return "torch"
    if str(device) == "mlx" or (type(device).__module__ == "mlx.core" and "gpu" in str(device)):
        return "mlx.core"
    names = [name for name in _FRAMEWORKS if name in (type(p).__module__ for p in params)]
    names = names or [name for name in _FRAMEWORKS if name in sys.modules]
    if device is not None or len(names) != 1:
        raise ValueError(f'`device` must be "mlx" or "mps", not {device!r}')
    return names[0]


def _applied(call: CheckedCall, mode: str, arrays: Named, results: Sequence[str]) -> Named:
    framework = call.library
    assert isinstance(framework, Framework)
    if "seeds" in call.interface:
        arrays = framework.drawing_apart(call, arrays)
    if mode == "forward" and framework.is_tracked(arrays.values()):
        if views := framework.own_views(call, arrays):
            return views
        results = [*dict.fromkeys((*results, *saved_results(call)))]
    step = Step(framework, call, mode, (*arrays,), (*results,))
    overwritten = call.interface.get("overwrites", {}).values()
    if mode == "forward" and not call.given.isdisjoint(overwritten):
        return framework.overwrite(step, [*arrays.values()])
    return step.apply([*arrays.values()])
