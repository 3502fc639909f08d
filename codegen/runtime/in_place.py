"""An op whose outputs take the memory of inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from nuvecgen.codegen.host.overwriting import _can_overwrite
from nuvecgen.codegen.runtime.call import _checked, _traced
from nuvecgen.codegen.runtime.op import _Op
from nuvecgen.codegen.runtime.operators import _blank, _operator, _packed, _schema, _unpacked
from nuvecgen.codegen.runtime.tensors import _is_followed, _is_plain, _Results


class _InPlaceOp(_Op):
    def __init__(self, *arguments: Any, overwrites: Mapping[str, str], **declared: Any) -> None:
        """`overwrites` has the input of each such output."""
        super().__init__(*arguments, **declared)
        self.overwrites, self.overwritten = overwrites, (*overwrites.values(),)
        self.fresh = [name for name in self.outputs if name not in overwrites]
        self.overwrite_operator = _operator(f"{self.operator_name}_overwrite", self.define)

    def apply(self, inputs: Sequence[Any], *params: Any) -> Any:
        named = dict(zip(self.inputs, inputs, strict=True))
        if named[self.overwritten[0]] is None:
            return super().apply(inputs, *params)
        for name in self.overwritten:
            if not isinstance(named[name], torch.Tensor):
                raise TypeError(f"`{name}` is overwritten, so it must be a tensor")
        targets = {output: named[name] for output, name in self.overwrites.items()}
        is_recorded = torch.is_grad_enabled() and any(
            isinstance(x, torch.Tensor) and x.requires_grad for x in inputs
        )
        if is_recorded or _is_followed(inputs):
            for name in self.overwritten if is_recorded else ():
                if named[name].requires_grad and named[name].is_leaf:
                    raise RuntimeError(f"`{name}` is a leaf that requires grad, and cannot change")
            # Derivatives read the old values, and `copy_` applies PyTorch's rules for a change.
            copies = [x.clone() if name in self.overwritten else x for name, x in named.items()]
            results = self.request("forward", self.outputs, copies, params)
            found = dict(zip(self.outputs, results, strict=True))
            for output, target in targets.items():
                target.copy_(found[output])
        elif _is_plain(inputs):
            found = self.overwrite(inputs, params)
        else:
            others = [None if name in self.overwritten else x for name, x in named.items()]
            fresh = self.overwrite_operator([*targets.values()], *_packed(self, others, params))
            fresh = [fresh] if len(self.fresh) == 1 else fresh or ()
            found = dict(zip(self.fresh, fresh, strict=True))
        return self.returned(tuple(targets[n] if n in targets else found[n] for n in self.outputs))

    def overwrite(self, inputs: Sequence[Any], params: Sequence[Any]) -> dict[str, Any]:
        """Gives every output by name. Where inputs share memory, it is made apart and copied."""
        call, tensors = _checked(self, inputs, params)
        named = dict(zip(self.inputs, tensors, strict=True))
        into = [named[self.overwrites[n]] if n in self.overwrites else None for n in self.outputs]
        is_direct = _can_overwrite(named, self.overwritten)
        tensors = (*tensors, *into) if is_direct else tensors
        results = call.run(call.overload.forward, (False,), tensors)
        for target, result in zip(into, results, strict=False):
            if target is not None:
                torch.autograd.graph.increment_version(
                    target if is_direct else target.copy_(result)
                )
        return dict(zip(self.outputs, results, strict=False))

    def define(self, name: str) -> None:
        def unpacked(targets: Any, *arguments: Any) -> tuple[list[Any], _Results]:
            inputs, params = _unpacked(self, *arguments)
            for name, target in zip(self.overwritten, targets, strict=True):
                inputs[self.inputs.index(name)] = target
            return inputs, params

        def returned(fresh: list[Any]) -> Any:
            return fresh[0] if len(fresh) == 1 else tuple(fresh) or None

        def on_device(*arguments: Any) -> Any:
            found = self.overwrite(*unpacked(*arguments))
            return returned([found[name] for name in self.fresh])

        def on_meta(*arguments: Any) -> Any:
            call = _traced(self, *unpacked(*arguments))
            return returned([_blank(call, name) for name in self.fresh])

        results = ", ".join(["Tensor"] * len(self.fresh))
        schema = f"(Tensor(a!)[] targets, {_schema(self, takes_numbers=True)}) -> ({results})"
        operator = torch.library.custom_op(name, on_device, mutates_args=["targets"], schema=schema)
        operator.register_fake(on_meta)
