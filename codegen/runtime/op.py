"""What an op's public functions call. It picks the shortest code path that serves its caller."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from nuvecgen.codegen.host.dims import _one_each, _selection
from nuvecgen.codegen.host.modes import seed_prefix
from nuvecgen.codegen.runtime.autograd import _apply_plainly, _Saving
from nuvecgen.codegen.runtime.call import _checked
from nuvecgen.codegen.runtime.declaration import _Declaration
from nuvecgen.codegen.runtime.operators import (
    _define_call,
    _define_launch,
    _operator,
    _operator_name,
    _packed,
)
from nuvecgen.codegen.runtime.sharding import _sharded
from nuvecgen.codegen.runtime.tensors import (
    _PRIVATE,
    _is_plain,
    _is_sharded,
    _needs_gradient,
    _Results,
)
from nuvecgen.codegen.runtime.transforms import _derivative, _Step
from nuvecgen.codegen.runtime.views import _as_views
from nuvecgen.codegen.runtime.vmap import _drawing_apart

_AUTOCAST_DTYPES = (torch.float16, torch.bfloat16, torch.float32)


class _Op(_Declaration):
    def __init__(self, *arguments: Any, **declared: Any) -> None:
        super().__init__(*arguments, **declared)
        self.operator_name = name = _operator_name(self)
        self.call_operator = _operator(name, functools.partial(_define_call, self, self.serve))
        self.launch_operator = _operator(f"{name}_launch", functools.partial(_define_launch, self))

    def apply(self, inputs: Sequence[Any], *params: Any) -> Any:
        if _PRIVATE.is_autocasting():
            inputs = self.promoted(inputs)
        if not _is_plain(inputs) or (self.is_differentiable and _PRIVATE.has_duals()):
            return self.returned(self.request("forward", self.outputs, inputs, params))
        call, inputs = _checked(self, inputs, params)
        if call.views and (views := _as_views(call, inputs, True)):
            return self.returned(views)
        if self.is_differentiable and _needs_gradient(inputs):
            return self.returned(_apply_plainly(call, True, *inputs))
        return self.returned(call.run(call.overload.forward, (False,), inputs))

    def vjp(self, inputs: Any, cotangents: Any, wrt: Any, *params: Any) -> _Results:
        inputs = _one_each("inputs", inputs, self.inputs, 1)
        cotangents = _one_each("cotangents", cotangents, self.outputs, len(self.outputs))
        wanted = sorted(_selection(wrt, self.inputs))
        return self.request("vjp", wanted, inputs + cotangents, params)

    def jvp(self, inputs: Any, tangents: Any, *params: Any) -> _Results:
        inputs = _one_each("inputs", inputs, self.inputs, 1)
        tangents = _one_each("tangents", tangents, self.inputs, 1)
        return self.request("jvp", self.outputs, inputs + tangents, params)

    def returned(self, results: _Results) -> Any:
        return results[0] if len(self.outputs) == 1 else results[: len(self.outputs)]

    def promoted(self, inputs: Sequence[Any]) -> list[Any]:
        """Autocast leaves a mix of float dtypes. Where the signature refuses it, they widen."""
        found = list(inputs)
        floats = [at for at, x in enumerate(found) if getattr(x, "dtype", 0) in _AUTOCAST_DTYPES]
        for variable, allowed in self.dtypes.items():
            own = [at for at in floats if self.types[self.inputs[at]] == variable]
            dtypes = {found[at].dtype for at in own}
            usable = [dtype for dtype in _AUTOCAST_DTYPES if dtype in allowed]
            if usable and (len(dtypes) > 1 or not dtypes <= {*usable}):
                for at in own:
                    found[at] = found[at].to(usable[-1])
        return found

    def request(
        self, mode: str, wanted: Sequence[str], operands: Sequence[Any], params: Sequence[Any]
    ) -> _Results:
        """Tracers see one operator, and leave it to `serve`. No derivative is a bool tensor."""
        if not torch.compiler.is_compiling():
            return self.serve(mode, wanted, operands, params)
        results = self.call_operator(mode, " ".join(wanted), *_packed(self, operands, params))
        return tuple(None if mode != "forward" and r.dtype == torch.bool else r for r in results)

    def serve(
        self, mode: str, wanted: Sequence[str], operands: Sequence[Any], params: Sequence[Any]
    ) -> _Results:
        """Checks any call. Gives a result for each of the mode's targets, or None."""
        if _is_sharded(operands):
            on_shards = functools.partial(_Op.serve, self, mode, wanted, params=params)
            return _sharded(self, mode, operands, params, on_shards)
        (names, targets), count, is_plain = self.modes[mode], len(self.inputs), _is_plain(operands)
        call, inputs = _checked(self, operands[:count], params, is_plain)
        seeds = call.seeds(seed_prefix(mode), names[count:], operands[count:])
        if self.seeds is not None and _PRIVATE.is_transformed():
            inputs = _drawing_apart(self, inputs, self.seeds)
        results: _Results = (None,) * len(targets)
        if mode != "forward":
            needed = [n in wanted and (n in self.outputs or n in call.shapes) for n in targets]
            if any(seed is not None for seed in seeds):
                results = _derivative(call, mode, needed, *inputs, *seeds, fill=False)
        elif views := _as_views(call, inputs, False):
            results = views
        elif self.is_differentiable and _needs_gradient(inputs) and not _PRIVATE.is_transformed():
            results = _Saving.apply(call, is_plain and not _PRIVATE.has_duals(), *inputs)
        else:
            results = _Step.apply(call, mode, targets, *inputs)
        return results
