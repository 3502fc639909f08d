"""An op that takes lists of tensors, and joins its members' results."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from nuvecgen.codegen.host.dims import Shape
from nuvecgen.codegen.host.joining import _joined_layout, _members, _window
from nuvecgen.codegen.runtime.call import _Call, _checked
from nuvecgen.codegen.runtime.declaration import _Names
from nuvecgen.codegen.runtime.op import _Op
from nuvecgen.codegen.runtime.operators import _define, _operator, _schema
from nuvecgen.codegen.runtime.tensors import _is_followed, _is_plain, _needs_gradient, _Results


class _Members(NamedTuple):
    calls: list[_Call]
    operands: list[_Results]
    layouts: list[tuple[Shape, int, list[Any]]]
    """How each output is joined."""

    def wholes(self) -> list[Any]:
        call = self.calls[0]
        pairs = zip(call.op.outputs, self.layouts, strict=True)
        return [call.allocated(layout[0], call.dtype_of(name)) for name, layout in pairs]

    def join(self, mode: str) -> _Results:
        """Each member's kernels write straight into its window of each output."""
        wholes, op = self.wholes(), self.calls[0].op
        count, is_made = len(op.inputs), [False] * len(wholes)
        for at, (call, member) in enumerate(zip(self.calls, self.operands, strict=True)):
            into = [whole[own[2][at]] for whole, own in zip(wholes, self.layouts, strict=True)]
            seeds = call.seeds("tangent_", op.modes[mode][0][count:], member[count:])
            launcher, options = getattr(call.overload, mode), (False,) if mode == "forward" else ()
            made = call.run(launcher, options, (*member[:count], *seeds, *into)) if launcher else ()
            for output, result in enumerate(made[: len(into)]):
                if result is None:
                    into[output].zero_()
                is_made[output] |= result is not None
        return tuple(whole if has else None for whole, has in zip(wholes, is_made, strict=True))


class _ListOp(_Op):
    def __init__(self, *arguments: Any, lists: _Names, joined: str, **declared: Any) -> None:
        """`lists` names those inputs, and `joined` the dimension along which results join."""
        super().__init__(*arguments, **declared)
        self.lists, self.joined = lists, joined
        self.join_operator = _operator(f"{self.operator_name}_join", self.define)

    def apply(self, inputs: Sequence[Any], *params: Any) -> Any:
        return self.returned(self.request("forward", self.outputs, inputs, params))

    def vjp(self, inputs: Any, cotangents: Any, wrt: Any, *params: Any) -> _Results:
        results = super().vjp(inputs, cotangents, wrt, *params)
        gradients: list[Any] = []
        for at, name in enumerate(self.inputs):
            parts = list(results[at :: len(self.inputs)])
            present = [part for part in parts if part is not None]
            if not present:
                gradients.append(None)
            else:
                gradients.append(parts if name in self.lists else torch.stack(present).sum(0))
        return tuple(gradients)

    def request(
        self, mode: str, wanted: Sequence[str], operands: Sequence[Any], params: Sequence[Any]
    ) -> _Results:
        """Passes on each member's operands in turn, which is a form that an operator can take."""
        members = _members(self.modes[mode][0], self.lists, operands)
        return super().request(mode, wanted, [x for member in members for x in member], params)

    def members(self, mode: str, operands: Sequence[Any], params: Sequence[Any]) -> _Members:
        names, count, calls, checked = self.modes[mode][0], len(self.inputs), [], []
        for start in range(0, len(operands), len(names)):
            own = [operands[at + start * (name in self.lists)] for at, name in enumerate(names)]
            call, inputs = _checked(self, own[:count], params, _is_plain(own))
            calls.append(call)
            checked.append((*inputs, *own[count:]))
        layouts = [_joined_layout(calls, name, self.joined) for name in self.outputs]
        return _Members(calls, checked, layouts)

    def serve(
        self, mode: str, wanted: Sequence[str], operands: Sequence[Any], params: Sequence[Any]
    ) -> _Results:
        """A VJP gives each member's gradients in turn. The other modes give joined results."""
        members, serve_one = self.members(mode, operands, params), super().serve
        count, tensors = len(self.inputs), [t for member in members.operands for t in member]
        results: list[Any] = []
        if mode == "vjp":
            for at, member in enumerate(members.operands):
                seeds = zip(self.outputs, member[count:], members.layouts, strict=True)
                parts = [_window(n, g, shape, windows[at]) for n, g, (shape, _, windows) in seeds]
                results += serve_one(mode, wanted, (*member[:count], *parts), params)
            return tuple(results)
        if not _is_followed(tensors):
            if _is_plain(tensors) and not _needs_gradient(tensors):
                return members.join(mode)
            if mode == "forward":
                return tuple(self.join_operator(mode, "", tensors, *self.for_operator(params)))
        found = zip(
            *(serve_one(mode, wanted, own, params) for own in members.operands), strict=True
        )
        for name, pieces, (_, axis, _) in zip(self.outputs, found, members.layouts, strict=True):
            if all(piece is None for piece in pieces):
                results.append(None)
            else:
                pairs = zip(members.calls, pieces, strict=True)
                parts = [call.empty(name).zero_() if own is None else own for call, own in pairs]
                results.append(torch.cat(parts, axis))
        return tuple(results)

    def define(self, name: str) -> None:
        def on_device(mode: str, _: str, tensors: Any, *params: Any) -> list[Any]:
            return list(self.members(mode, tensors, params).join(mode))

        def on_meta(mode: str, _: str, tensors: Any, *params: Any) -> list[Any]:
            return self.members(mode, tensors, params).wholes()

        _define(name, _schema(self, takes_numbers=False))
        torch.library.register_kernel(name, None, on_device)
        torch.library.register_fake(name, on_meta)
        torch.library.register_autograd(name, self.backward, setup_context=self.setup_context)

    def setup_context(self, ctx: Any, inputs: Any, output: Any) -> None:
        mode, _, tensors, *ctx.params = inputs
        is_saved = self.members(mode, tensors, ctx.params).calls[0].overload.saved
        ctx.blanks = [t if t is None else (t.shape, t.dtype, t.device) for t in tensors]
        ctx.save_for_backward(*(t if is_saved else None for t in tensors))

    def backward(self, ctx: Any, seeds: Any) -> _Results:
        # Of inputs that were not saved, only the shape and dtype matter.
        tensors = [
            torch.empty((), dtype=own[1], device=own[2]).expand(own[0]) if own and t is None else t
            for t, own in zip(ctx.saved_tensors, ctx.blanks, strict=True)
        ]
        count, needed = len(self.inputs), ctx.needs_input_grad[2]
        wanted = [name for at, name in enumerate(self.inputs) if any(needed[at::count])]
        members = [tensors[at : at + count] for at in range(0, len(tensors), count)]
        operands = [t for member in members for t in (*member, *seeds)]
        # Autograd takes None for a broken graph, where a derivative is simply zero.
        triples = zip(tensors, self.serve("vjp", wanted, operands, ctx.params), needed, strict=True)
        gradients = [torch.zeros_like(t) if g is None and asked else g for t, g, asked in triples]
        return None, None, gradients, *[None] * len(ctx.params)
