"""Returns views of the inputs, where an op only moves elements."""

from collections.abc import Sequence
from typing import Any

from nuvecgen.codegen.host.overwriting import _may_overlap
from nuvecgen.codegen.host.views import _view_layout, _viewed
from nuvecgen.codegen.runtime.call import _Call
from nuvecgen.codegen.runtime.tensors import _Results


def _as_views(call: _Call, inputs: Sequence[Any], is_plain: bool) -> _Results:
    """Every output as a view of an input, which autograd follows by itself; or nothing."""
    views = []
    for name, source, moves in call.views:
        tensor = inputs[call.op.inputs.index(source)]
        layout = _view_layout(call, name, source, tensor.stride(), moves)
        if layout is None:
            return ()
        tensor = tensor.detach() if source in call.overload.constant else tensor
        # `as_strided` would spread a gradient among the elements that share memory.
        if is_plain and not (tensor.requires_grad and _may_overlap(tensor)):
            shape, strides, offset = layout
            views.append(tensor.as_strided(shape, strides, tensor.storage_offset() + offset))
        else:
            views.append(_viewed(call, name, source, tensor, moves))
    return tuple(views)
