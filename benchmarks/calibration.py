"""Holds the model of an H100 to Liger's published timings, by counting Liger's own kernels.

The timings are medians on an H100 80GB HBM3, from benchmark/data/all_benchmark_data.csv in
github.com/linkedin/Liger-Kernel at ead96b6 (BSD 2-Clause, copyright 2024 LinkedIn Corporation).
"""

import importlib
import os
import statistics
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field

if __name__ == "__main__":
    # Triton reads this when it is imported, and cannot compile afterwards.
    os.environ.pop("TRITON_INTERPRET", None)
    os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")

import liger
import torch
from cases import Function, as_tuple
from tables import print_header, print_row, versions

from nuvecgen.codegen.bench.counts import Counts, counting
from nuvecgen.codegen.bench.prediction import predict


@dataclass(frozen=True)
class Series:
    shapes: Function
    """Those of the inputs, from the width."""
    call: Function
    """Takes Liger's functional module, then the inputs."""
    dtype: torch.dtype
    forward: Mapping[int, float]
    """Microseconds by width. Timings that Python bounds, and so do not grow, are left out."""
    backward: Mapping[int, float] = field(default_factory=dict)


def _packed_swiglu(_: object, x: torch.Tensor) -> torch.Tensor:
    module = importlib.import_module("liger_kernel.ops.swiglu")
    return module.LigerFusedGateUpSiLUMulFunction.apply(x, False)


def _doubling(width: int, *microseconds: float) -> dict[int, float]:
    return {width << place: own for place, own in enumerate(microseconds)}


SERIES = {
    "relu_squared": Series(
        lambda width: [(4096, width)],
        lambda liger, x: liger.liger_relu_squared(x),
        torch.bfloat16,
        _doubling(128, 7.3, 7.4, 8.5, 11.3, 17.1, 27.9, 50.2, 94.4),
        _doubling(128, 7.9, 8.4, 10.6, 14.7, 23.3, 39.4, 72.4, 137.1),
    ),
    "megatron_swiglu": Series(
        lambda width: [(8192, 2 * width)],
        _packed_swiglu,
        torch.bfloat16,
        _doubling(1024, 23.3, 39.6, 72.5, 137.1, 267.0, 527.5),
    ),
    "megatron_rms_norm": Series(
        lambda width: [(4096, width), (width,)],
        lambda liger, *inputs: liger.liger_rms_norm(*inputs, 1e-6),
        torch.bfloat16,
        _doubling(1024, 12.2, 17.6, 29.2, 50.9, 95.0),
    ),
    # The published backward pass is of an older kernel, with atomics.
    "layer_norm": Series(
        lambda width: [(4096, width), (width,), (width,)],
        lambda liger, *inputs: liger.liger_layer_norm(*inputs, 1e-6),
        torch.float32,
        _doubling(1024, 18.8, 29.2, 51.0, 94.8, 184.8),
    ),
    "fused_add_rms_norm": Series(
        lambda width: [(2048, width), (2048, width), (width,)],
        lambda liger, *inputs: liger.liger_fused_add_rms_norm(*inputs, 1e-6),
        torch.float32,
        _doubling(1024, 20.5, 28.2, 49.5, 94.6, 183.8, 433.8),
        _doubling(8192, 154.5, 300.5, 1119.0),
    ),
    "tvd": Series(
        lambda width: [(16_384, width)] * 2,
        lambda liger, *inputs: liger.liger_tvd(*inputs),
        torch.float32,
        _doubling(4096, 275.7, 533.9, 1051.2, 2098.7, 4222.0, 8501.2),
    ),
}


def count(name: str, width: int, is_backward: bool) -> Counts:
    """Liger times `backward`, which also copies a gradient that two inputs share."""
    series = SERIES[name]
    inputs = [
        torch.empty(shape, dtype=series.dtype, device="meta", requires_grad=True)
        for shape in series.shapes(width)
    ]
    with liger.planning_for_h100("meta"):
        with counting() as counts:
            outputs = as_tuple(series.call(liger.functional(), *inputs))
        if is_backward:
            seeds = [torch.empty_like(output) for output in outputs]
            with counting() as counts:
                torch.autograd.backward(outputs, seeds)
    return counts


def errors(name: str) -> dict[tuple[str, int], float]:
    """By pass and width, the predicted time over the published one, less 1."""
    passes = {"forward": SERIES[name].forward, "backward": SERIES[name].backward}
    return {
        (mode, width): predict(count(name, width, mode == "backward")).seconds * 1e6 / published - 1
        for mode, timings in passes.items()
        for width, published in timings.items()
    }


def main() -> int:
    if liger.functional() is None:
        print(f"This needs Liger. Run: {liger.INSTALL}", file=sys.stderr)
        return 2
    print(versions("torch", "triton", "liger-kernel"), end="\n\n")
    print_header(["Liger's benchmark", "Pass", "Width", "Published us", "Error of the prediction"])
    sizes = []
    for name, series in SERIES.items():
        for (mode, width), error in errors(name).items():
            print_row([name, mode, width, getattr(series, mode)[width], f"{error:+.1%}"])
            sizes.append(abs(error))
    middle, worst = statistics.median(sizes), max(sizes)
    print(
        f"\nOver {len(sizes)} timings, the median error is {middle:.1%} and the worst {worst:.1%}."
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
