"""Mends Triton's interpreter, so that it computes what a GPU would and catches stray accesses."""

import dataclasses
import functools
import inspect
import itertools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from triton.runtime import interpreter as stock
from triton.runtime.jit import KernelParam

from nuvecgen.codegen.run.triton_cpu.arguments import kernel_value
from nuvecgen.codegen.run.triton_cpu.builder import MendedBuilder
from nuvecgen.codegen.run.triton_cpu.language import interpreted_language, rewritten
from nuvecgen.codegen.run.triton_cpu.memory import Region
from nuvecgen.codegen.run.triton_cpu.numerics import numpy_dtype
from nuvecgen.codegen.run.triton_cpu.stand_in import has_stand_in

# The builder and the patched language are global to the process.
_ONE_LAUNCH_AT_A_TIME = threading.Lock()


def mend() -> None:
    """Mend every interpreted kernel of this process, whenever it was or will be defined."""
    builder = stock.interpreter_builder
    if isinstance(builder, MendedBuilder):
        return
    # Triton keeps references to this one builder, so it is changed in place.
    builder.__class__ = MendedBuilder
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)
    stock._get_np_dtype = numpy_dtype
    stock.TensorHandle.__post_init__ = lambda handle: None
    stock.InterpretedFunction.run = _run


def _run(
    kernel: stock.InterpretedFunction, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any
) -> None:
    if has_stand_in():
        raise RuntimeError(
            f"{kernel.__name__} was defined for the interpreter: import it inside compile_only"
        )
    if warmup:
        return
    for hook in kernel.pre_run_hooks:
        hook(*args, **kwargs)
    stock.interpreter_builder.may_fuse = kwargs.get("enable_fp_fusion", True)
    # The other keywords are launch options such as num_warps.
    kwargs = {name: value for name, value in kwargs.items() if name in kernel.arg_names}
    if _is_on_host((*args, *kwargs.values())):
        _launch(kernel.fn, grid, args, kwargs)
        return
    copier = stock.GridExecutor(kernel.fn, kernel.arg_names, grid)
    host_args, host_kwargs = copier._init_args_hst(args, kwargs)
    _launch(kernel.fn, grid, host_args, host_kwargs)
    copier._restore_args_dev(args, host_args, kwargs, host_kwargs)


def _is_on_host(argument: Any) -> bool:
    if isinstance(argument, tuple):
        return all(map(_is_on_host, argument))
    # Descriptors and reinterpreted tensors keep their tensor in `base`.
    tensor = getattr(argument, "base", argument)
    return not isinstance(tensor, torch.Tensor) or tensor.is_cpu


@functools.cache
def _signature(function: Callable[..., Any]) -> tuple[inspect.Signature, list[KernelParam]]:
    signature = inspect.signature(function)
    parameters = signature.parameters.values()
    return signature, [KernelParam(i, p, False, False) for i, p in enumerate(parameters)]


def _launch(function: Callable[..., Any], grid: Any, args: Any, kwargs: dict[str, Any]) -> None:
    signature, parameters = _signature(function)
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    width, height, depth = _padded(grid(bound.arguments) if callable(grid) else grid)
    body = rewritten(function)
    builder = stock.interpreter_builder

    with _ONE_LAUNCH_AT_A_TIME, interpreted_language(), np.errstate(all="ignore"):
        regions: list[Region] = []
        values = {p.name: kernel_value(p, bound.arguments[p.name], regions) for p in parameters}
        builder.regions = regions
        builder.set_grid_dim(width, height, depth)
        try:
            for program in itertools.product(range(width), range(height), range(depth)):
                builder.set_grid_idx(*program)
                body(**values)
        except Exception as error:
            error.add_note(f"in program {builder.grid_idx} of kernel {function.__name__}")
            raise
        finally:
            builder.regions = ()


def _padded(grid: Any) -> tuple[int, ...]:
    if not 1 <= len(grid) <= 3:
        raise ValueError(f"a grid has one to three dimensions, not {grid}")
    return (*grid, 1, 1)[:3]
