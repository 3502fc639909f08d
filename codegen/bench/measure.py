"""Calls an op's Triton launcher, forward and backward, and times it or counts what it costs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton

from nuvecgen.codegen.bench.counts import TARGET, Counts, count_both_ways
from nuvecgen.codegen.bench.prediction import predict
from nuvecgen.codegen.bench.sass.profile import TooLongError
from nuvecgen.codegen.bench.timing import Gpu, Work
from nuvecgen.codegen.bench.workload import Workload
from nuvecgen.codegen.compiler import generate, why_no_file
from nuvecgen.codegen.errors import SpecError, UserError
from nuvecgen.codegen.graph.function import Tensor
from nuvecgen.codegen.run.triton_cpu import compile_only, import_text

Figures = dict[str, Any]
"""As `--json` prints them."""


def find_gpu() -> Gpu | None:
    return Gpu() if torch.cuda.is_available() else None


def conditions(gpu: Gpu | None) -> Figures:
    versions = {"torch": torch.__version__, "triton": triton.__version__}
    if gpu is None:
        return {"method": "counted", "device": TARGET, **versions}
    bandwidth = gpu.copy_bandwidth
    return {"method": "timed", "device": gpu.name, "copy_bytes_per_second": bandwidth, **versions}


def measure(workload: Workload, gpu: Gpu | None) -> Figures:
    """Both passes. The backward one is None where there is no derivative."""
    try:
        return _counted(workload) if gpu is None else _timed(workload, gpu)
    except torch.OutOfMemoryError:
        raise UserError(f"{workload.spec.name} does not fit in memory at these sizes.") from None


def _counted(workload: Workload) -> Figures:
    def figures(counts: Counts, *, is_backward: bool) -> Figures:
        seconds = bound = moved = access_bits = instructions = None
        with contextlib.suppress(TooLongError):
            prediction = predict(counts)
            seconds, bound = prediction.seconds, prediction.bound.value
            moved, access_bits = counts.bytes_moved, counts.access_bits
            instructions = counts.instructions / workload.elements
        return {
            "predicted_seconds": seconds,
            "bound": bound,
            "bytes": moved,
            "least_bytes": workload.least_bytes(is_backward=is_backward),
            "launches": len(counts.launches),
            "torch_ops": counts.torch_ops,
            "registers": counts.registers,
            "spill_bytes": counts.spill_bytes,
            "access_bits": access_bits,
            "instructions_per_element": instructions,
        }

    with compile_only(TARGET):
        call, leaves = _prepare(workload, "meta")
    forward, backward = count_both_ways(call, leaves)
    # PyTorch differentiates a view by itself.
    has_backward = backward.launches or backward.torch_ops
    return {
        "forward": figures(forward, is_backward=False),
        "backward": figures(backward, is_backward=True) if has_backward else None,
    }


def _timed(workload: Workload, gpu: Gpu) -> Figures:
    def figures(work: Work, *, is_backward: bool) -> Figures:
        seconds, least = gpu.seconds(work), workload.least_bytes(is_backward=is_backward)
        return {
            "seconds": seconds,
            "least_bytes": least,
            "share_of_copy": least / seconds / gpu.copy_bandwidth,
            "peak_bytes": gpu.peak_bytes(work),
        }

    call, leaves = _prepare(workload, gpu.device)
    outputs = [output for output in call() if output.requires_grad]
    seeds = [torch.ones_like(output) for output in outputs]

    def backward() -> object:
        return torch.autograd.grad(outputs, leaves, seeds, retain_graph=True, allow_unused=True)

    return {
        "forward": figures(call, is_backward=False),
        "backward": figures(backward, is_backward=True) if outputs else None,
    }


def _prepare(
    workload: Workload, device: str
) -> tuple[Callable[[], Sequence[torch.Tensor]], list[torch.Tensor]]:
    """The call, and the inputs that take a derivative."""
    spec, params = workload.spec, workload.params
    files = generate(spec, workload.library, targets=["triton"])
    texts = [text for path, text in files.items() if path.startswith("triton")]
    if not texts:
        reason = why_no_file(spec, workload.library, "triton")
        raise SpecError(spec.location, f"The triton target cannot hold this op: {reason}.")
    op = getattr(import_text(texts[0], spec.name), spec.name)
    given = [tensor for tensor in spec.inputs if tensor.name not in workload.example.omitted]
    inputs = {tensor.name: drawn_input(workload, tensor, device) for tensor in given}

    params |= {"device": device} if workload.signature.takes_device else {}

    def passed(tensor: Tensor) -> object:
        return [inputs[tensor.name]] if tensor.is_list else inputs[tensor.name]

    def call() -> Sequence[torch.Tensor]:
        results = op(**{tensor.name: passed(tensor) for tensor in given}, **params)
        results = results if isinstance(results, tuple) else (results,)
        return [own[0] if isinstance(own, list) else own for own in results]

    # Under autograd an op that overwrites works on copies, which is not what it is for.
    for tensor in inputs.values() if spec.overwrites else ():
        tensor.requires_grad_(False)
    return call, [tensor for tensor in inputs.values() if tensor.requires_grad]


def drawn_input(workload: Workload, tensor: Tensor, device: str) -> torch.Tensor:
    dtype = getattr(torch, workload.example.dtype(tensor.dtype))
    try:
        values = torch.empty(workload.shape(tensor), dtype=dtype, device=device)
    except (RuntimeError, TypeError):
        raise UserError(f"`{tensor.name}` does not fit in memory at these sizes.") from None
    if not values.is_meta:
        noise = torch.rand(values.shape, device=device)
        low, high = _range(workload, tensor, dtype)
        values.copy_(noise < 0.5 if dtype == torch.bool else low + (high - low) * noise)
    return values.requires_grad_(workload.takes_derivative(tensor))


def _range(workload: Workload, tensor: Tensor, dtype: torch.dtype) -> tuple[float, float]:
    domain = workload.spec.domain.get(tensor.name)
    if domain and all(abs(bound) < float("inf") for bound in domain):
        return domain
    if dtype.is_floating_point or dtype.is_complex or dtype == torch.bool:
        return -2, 2
    sizes = (n for dim, n in workload.example.sizes.items() if dim not in workload.signature.lists)
    # An integer may be a position along any dimension.
    return 0, min(torch.iinfo(dtype).max, *sizes, 2**24) - 1
