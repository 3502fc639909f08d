"""Cases from the samples of PyTorch's op database."""

import functools

import torch
from harness.case import Case
from harness.standards import BY_MEDIAN
from harness.torch_oracle import Torch
from jax import tree

from nuvecgen.codegen.run.triton_op import to_array


def positional(*inputs, **options):
    """The adapter for an op whose inputs are PyTorch's. Samples with options are left out."""
    return None if options else (inputs, {})


@functools.cache
def opinfo(entry):
    """An entry of PyTorch's op database. A variant follows a colon, as in `div:trunc_rounding`."""
    from torch.testing._internal.common_methods_invocations import op_db

    name, _, variant = entry.partition(":")
    return next(info for info in op_db if (info.name, info.variant_test_name) == (name, variant))


def opinfo_cases(op, entry, dtype, adapt=positional, *, thorough=False, edit=None):
    """The entry's samples, as cases of `op`, with its own op as the oracle.

    `adapt` takes a sample's arguments and returns our inputs and params, or None to leave it out.
    It passes tensors on as they are. `thorough` takes the reference inputs, which have extremes.
    `edit` first changes a sample's arguments and options, for the oracle too.
    """
    info, cases = opinfo(entry), []
    torch.manual_seed(0)
    draw = info.reference_inputs if thorough else info.sample_inputs
    for sample in draw("cpu", getattr(torch, dtype), requires_grad=False):
        arguments = (sample.input, *sample.args), sample.kwargs
        arguments = edit(*arguments[0], **arguments[1]) if edit else arguments
        adapted = adapt(*arguments[0], **arguments[1])
        if adapted is not None:
            inputs, params = adapted
            arrays = tree.map(lambda x: to_array(x) if torch.is_tensor(x) else x, list(inputs))
            reference = functools.partial(_with_tensors, info, arguments, list(inputs))
            cases.append(Case(op, arrays, Torch(reference), params, BY_MEDIAN))
    assert cases, f"No sample of {entry} is left."
    return cases


def _with_tensors(info, arguments, old, *new):
    pairs = zip(tree.leaves(old), tree.leaves(new), strict=True)
    swaps = {id(before): after for before, after in pairs if torch.is_tensor(before)}
    args, kwargs = tree.map(lambda value: swaps.get(id(value), value), arguments)
    return info(*args, **kwargs)
