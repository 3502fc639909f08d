"""Compiles an op's calls for sm_90, on tensors without memory. The process must not interpret."""

import functools
from typing import NamedTuple

import torch
import triton
from ptx_hazards import hazards, products
from ptx_kernel import Kernel
from torch.autograd import forward_ad

from nuvecgen.codegen.compiler import generate, plans
from nuvecgen.codegen.review.example import NoExample, choose_example
from nuvecgen.codegen.review.wishes import Wishes
from nuvecgen.codegen.run.triton_cpu import compile_only, import_text
from nuvecgen.codegen.spec.library import find


class Compiled(NamedTuple):
    name: str
    products: int
    hazards: list


def triton_version():
    return triton.__version__


def compile_call(source, dtypes=(), params=(), sizes=()):
    """The kernels of the forward pass, the VJP and the JVP, or None if the op refuses the call.

    The call is the one that `nuvecgen bench` makes with these `--dtype`, `--param` and `--size`.
    """
    spec, signature, overloads, op = _op(source)
    try:
        example = choose_example(spec, signature, Wishes(sizes, params, dtypes))
    except NoExample:
        return None
    overload = next(plan.overload for plan in overloads if plan.overload.serves(example.dtypes))
    options = {**_axes(signature), **example.params, **signature.dtype_arguments(example.dtypes)}
    options |= {"device": "meta"} if signature.takes_device else {}
    given = [tensor for tensor in spec.inputs if tensor.name not in example.omitted]

    def call(prepare):
        inputs = {}
        for tensor in given:
            dtype = getattr(torch, example.dtype(tensor.dtype))
            x = torch.empty(example.shape(tensor), dtype=dtype, device="meta")
            x = prepare(x) if tensor.name in overload.differentiable else x
            inputs[tensor.name] = [x] if tensor.is_list else x
        results = op(**inputs, **options)
        return results if isinstance(results, tuple) else (results,)

    with compile_only("sm_90") as launches:
        call(lambda x: x)
        outputs = [y for y in call(lambda x: x.requires_grad_().clone()) if y.requires_grad]
        torch.autograd.backward(outputs, [torch.empty_like(y) for y in outputs])
        with forward_ad.dual_level():
            call(lambda x: forward_ad.make_dual(x, torch.empty_like(x)))
    return [*map(_inspected, {launch.key: launch for launch in launches}.values())]


@functools.cache
def _op(source):
    spec = find(source)
    text = generate(spec, targets=["triton"])[f"triton_ops/{spec.name}.py"]
    with compile_only("sm_90"):
        return spec, *plans(spec), getattr(import_text(text, spec.name), spec.name)


def _axes(signature):
    """Each chosen axis is left where the spec declares it."""
    return {
        param.name: tensor.axes.index(param.options[0])
        for param in signature.params
        for tensor in reversed(signature.inputs)
        if param.is_axis and {"...", param.options[0]} <= {*tensor.axes}
    }


@functools.cache
def _inspected(launch):
    ptx = launch.kernel.asm["ptx"]
    Kernel(ptx)  # The runner must know every instruction.
    sass = launch.sass if "wgmma" in ptx else ""
    return Compiled(launch.name, len(products(sass)), hazards(sass))
