"""Launches through `torch.mps.compile_shader`, and gives a step to PyTorch's autograd."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from nuvecgen.codegen.host.backend import Launch
from nuvecgen.codegen.host.batching import mapped
from nuvecgen.codegen.host.call import CheckedCall
from nuvecgen.codegen.host.dims import Shape
from nuvecgen.codegen.host.interpreter import Named, overload_of, run_plan, views_of
from nuvecgen.codegen.host.overwriting import _can_overwrite
from nuvecgen.codegen.host.private_torch import _PrivateTorch
from nuvecgen.codegen.host.seeds import _reseeded, _sample_numbers
from nuvecgen.codegen.host.steps import Framework, Step
from nuvecgen.codegen.host.views import _view_layout, _viewed


class Mps(Framework):
    noun = "a tensor"

    def __init__(self, torch: Any, source: str) -> None:
        self.module, self.array_type, self._source = torch, torch.Tensor, source
        # Without MPS, `compile_shader` raises, unless a test has put a CPU stand-in there.
        self._device = "mps" if torch.backends.mps.is_available() else "cpu"
        self._private = _PrivateTorch(torch)
        self._kernels: dict[tuple[str, Shape], Any] = {}

    def dtype(self, name: str) -> Any:
        return getattr(self.module, name)

    def dtype_name(self, array: Any) -> str:
        return str(array.dtype).removeprefix("torch.")

    def checked(self, name: str, array: Any) -> Any:
        if array.device.type != self._device:
            raise ValueError(f"`{name}` is on {array.device}, and Metal kernels need it on mps")
        return array

    def filled(self, number: Any, shape: Shape, dtype: str) -> Any:
        scalar = self.module.full((), number, dtype=self.dtype(dtype), device=self._device)
        return scalar.expand(shape)

    def sum(self, array: Any, axes: Shape, shape: Shape, dtype: str) -> Any:
        return array.sum(axes).reshape(shape).to(self.dtype(dtype))

    def bind(self, array: Any) -> tuple[Any, Shape]:
        # PyTorch can negate or conjugate a view lazily, which a kernel would not see.
        array = array.resolve_neg().resolve_conj()
        return array, array.stride()

    def row_major(self, array: Any, aligned: Shape, shape: Shape) -> Any:
        if array.is_contiguous() and array.shape == shape:
            return array
        return array.reshape(aligned).expand(shape).contiguous()

    def allocate(self, shape: Shape, dtype: str, is_zeroed: bool) -> Any:
        allocate = self.module.zeros if is_zeroed else self.module.empty
        return allocate(shape, dtype=self.dtype(dtype), device=self._device)

    def view(self, buffer: Any, shape: Shape, strides: Shape, offset: int = 0) -> Any:
        return buffer.as_strided(shape, strides, buffer.storage_offset() + offset)

    def launch(self, launch: Launch, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        def bound(tensor: Any) -> Any:
            # An empty tensor has no Metal buffer, and Metal wants one in every slot.
            is_present = tensor is not None and tensor.numel()
            return tensor if is_present else self.allocate((1,), "int64", False)

        key = launch.entry, launch.constants
        if key not in self._kernels:
            library = self.module.mps.compile_shader(launch.alone(self._source))
            self._kernels[key] = getattr(library, launch.entry)
        # A list is typed by its first element, so it cannot be empty.
        self._kernels[key](
            *map(bound, inputs),
            launch.ints or (0,),
            launch.floats or (0.0,),
            *map(bound, outputs),
            threads=launch.groups * launch.threads,
            group_size=launch.threads,
        )

    def is_tracked(self, arrays: Iterable[Any]) -> bool:
        torch = self.module
        return bool(
            (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in arrays))
            or self._private.has_duals()
            or self._private.is_transformed()
        )

    def moved_first(self, array: Any, axis: int) -> Any:
        return array.movedim(axis, 0)

    def overwrite(self, step: Step, arrays: Sequence[Any]) -> dict[str, Any]:
        named = dict(zip(step.arguments, arrays, strict=True))
        overwrites = step.call.interface["overwrites"]
        targets = {output: named[name] for output, name in overwrites.items()}
        if self.is_tracked(arrays):
            # Derivatives read the old values.
            found = step.apply(
                [t.clone() if n in overwrites.values() else t for n, t in named.items()]
            )
        elif _can_overwrite(named, overwrites.values()):
            self.module.autograd.graph.increment_version([*targets.values()])
            return run_plan(self, step.call, "forward", named | targets, step.results)
        else:
            found = step.apply(arrays)
        return found | {output: target.copy_(found[output]) for output, target in targets.items()}

    def drawing_apart(self, call: CheckedCall, arrays: Named) -> Named:
        torch, names = self.module, call.interface["seeds"]
        samples = _sample_numbers(self._private, names)
        seeds = {
            name: arrays[name] if name in arrays else torch.tensor(call.params[name], device="cpu")
            for name in (names if samples else ())
        }
        return {**arrays, **{n: _reseeded(self._private, own, samples) for n, own in seeds.items()}}

    def own_views(self, call: CheckedCall, arrays: Named) -> Named:
        found = {}
        for name, source, moves in views_of(call):
            tensor = arrays[source]
            if _view_layout(call, name, source, tensor.stride(), moves) is None:
                return {}
            is_active = source in overload_of(call)["differentiable"]
            found[name] = _viewed(
                call, name, source, tensor if is_active else tensor.detach(), moves
            )
        return found

    def record(self, step: Step, arrays: Sequence[Any]) -> Sequence[Any]:
        return tuple(_autograd_function(self.module).apply(step, *arrays))


@functools.cache
def _autograd_function(torch: Any) -> Any:
    forward_ad, private = torch.autograd.forward_ad, _PrivateTorch(torch)

    def blank(tensor: Any) -> Any:
        is_inexact = tensor is not None and (tensor.is_floating_point() or tensor.is_complex())
        return (tensor.shape, tensor.dtype, tensor.device) if is_inexact else None

    def zeros(shape: Shape, dtype: Any, device: Any) -> Any:
        return torch.zeros(shape, dtype=dtype, device=device)

    class MetalKernels(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(step: Step, *tensors: Any) -> Any:
            results = step.run(tensors)
            if not private.has_duals():
                return results
            # Forward mode would want the tangent of a view to be the same view of a tangent.
            return tuple(t.clone() if t is not None and private.is_view(t) else t for t in results)

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
            step, *tensors = inputs
            known = dict(zip((*step.arguments, *step.results), (*tensors, *output), strict=True))
            ctx.step, ctx.blanks = step, {name: blank(tensor) for name, tensor in known.items()}
            ctx.set_materialize_grads(False)
            ctx.save_for_backward(*map(known.get, step.kept("vjp")))
            ctx.save_for_forward(*map(known.get, step.kept("jvp")))

        @staticmethod
        def backward(ctx: Any, *cotangents: Any) -> Any:
            step = ctx.step
            needed = zip(step.arguments, ctx.needs_input_grad[1:], strict=True)
            targets = [name for name, is_needed in needed if is_needed]
            kept = dict(zip(step.kept("vjp"), ctx.saved_tensors, strict=True))
            seeds = dict(zip(step.results, cotangents, strict=True))
            found = step.derivative("vjp", kept, seeds, targets)
            # Autograd takes None for a broken graph, where a derivative is simply zero.
            found |= {name: zeros(*ctx.blanks[name]) for name in targets if name not in found}
            return None, *map(found.get, step.arguments)

        @staticmethod
        def jvp(ctx: Any, _: Any, *tangents: Any) -> Any:
            step = ctx.step
            targets = [name for name in step.results if ctx.blanks[name]]
            seeds = dict(zip(step.arguments, tangents, strict=True))
            # PyTorch turns forward mode off here, which would hide a second derivative.
            with private.forward_mode(True):
                primals = (forward_ad.unpack_dual(tensor).primal for tensor in ctx.saved_tensors)
                kept = dict(zip(step.kept("jvp"), primals, strict=True))
                found = step.derivative("jvp", kept, seeds, targets)
            found |= {name: zeros(*ctx.blanks[name]) for name in targets if name not in found}
            return tuple(map(found.get, step.results))

        @staticmethod
        def vmap(_: Any, axes: Any, step: Step, *tensors: Any) -> Any:
            results = tuple(map(mapped(step, tensors, axes[1:]).get, step.results))
            return results, tuple(None if tensor is None else 0 for tensor in results)

    return MetalKernels
