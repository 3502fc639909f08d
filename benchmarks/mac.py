"""Times our Metal kernels beside MLX's own, in bfloat16."""

import importlib
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import ml_dtypes
import mlx.core as mx
import mlx.nn as nn
import numpy as np
import torch
from cases import Case, Function
from checking import OUR_TOLERANCE, RIVAL_TOLERANCE, agrees, reference
from options import chosen_shapes, command_line
from tables import versions
from timings import OURS, WRONG, Result, Timing, report

Work = Callable[[], Sequence[mx.array]]

CALLS, ROUNDS = 5, 7


def _add_rms_norm(x: mx.array, residual: mx.array, weight: mx.array) -> list[mx.array]:
    total = x + residual
    return [total, mx.fast.rms_norm(total, weight, 1e-6)]


def _kl_div(log_probs: mx.array, target: mx.array) -> mx.array:
    return nn.losses.kl_div_loss(log_probs.astype(mx.float32), target.astype(mx.float32).log())


# A fused kernel where MLX has one, and otherwise what its compiler makes of its own functions.
MLX_OPS: dict[str, Function] = {
    "swiglu": mx.compile(lambda gate, up: nn.silu(gate) * up),
    "geglu": mx.compile(lambda gate, up: nn.gelu_approx(gate) * up),
    "rms_norm": lambda x, weight: mx.fast.rms_norm(x, weight, 1e-6),
    "add_rms_norm": _add_rms_norm,
    "layer_norm": lambda x, weight, bias: mx.fast.layer_norm(x, weight, bias, 1e-5),
    "softmax": lambda x: mx.softmax(x, axis=-1, precise=True),
    "cross_entropy": mx.compile(lambda x, ids: nn.losses.cross_entropy(x.astype(mx.float32), ids)),
    "kl_div": mx.compile(_kl_div),
}


def _array(tensor: torch.Tensor) -> np.ndarray:
    if tensor.dtype != torch.bfloat16:
        return tensor.numpy()
    return tensor.detach().view(torch.int16).numpy().view(ml_dtypes.bfloat16)


def _mlx(array: np.ndarray) -> mx.array:
    is_narrow = array.dtype == ml_dtypes.bfloat16
    return mx.array(array.view(np.int16)).view(mx.bfloat16) if is_narrow else mx.array(array)


def _ours(name: str) -> Function:
    return getattr(importlib.import_module(f"nuvecgen.generated.metal_ops.{name}"), name)


def _work(
    op: Function, case: Case, inputs: list[np.ndarray], seeds: list[np.ndarray]
) -> tuple[Work, Work]:
    """The forward pass, and both passes."""
    arrays, cotangents = [*map(_mlx, inputs)], [*map(_mlx, seeds)]
    count = sum(own.has_gradient for own in case.inputs)

    def function(*leaves: mx.array) -> list[mx.array]:
        results = op(*leaves, *arrays[count:])
        return [*results] if isinstance(results, list | tuple) else [results]

    def both() -> list[mx.array]:
        outputs, gradients = mx.vjp(function, arrays[:count], cotangents)
        return [*outputs, *gradients]

    return lambda: function(*arrays[:count]), both


def _seconds(work: Work) -> float:
    """Several calls are queued at once, which hides the wait for the GPU."""

    def round_time() -> float:
        start = time.perf_counter()
        mx.eval([work() for _ in range(CALLS)])
        return (time.perf_counter() - start) / CALLS

    return statistics.median(round_time() for _ in range(ROUNDS))


def _peak_bytes(work: Work) -> int:
    mx.reset_peak_memory()
    before = mx.get_active_memory()
    mx.eval(work())
    return max(mx.get_peak_memory() - before, 0)


def race(case: Case, rows: int, width: int) -> Result:
    tensors = case.random_inputs(rows, width, "cpu", torch.bfloat16)
    seeds, expected = reference(case.eager, tensors)
    # Here a loss stays one number per row, and is summed only for the check.
    cotangents = [np.ones(rows, np.float32)] if case.is_loss else [*map(_array, seeds)]
    timings: dict[str, Timing | str] = {}
    for name, op, tolerance in (
        (OURS, _ours(case.name), OUR_TOLERANCE),
        ("MLX", MLX_OPS[case.name], RIVAL_TOLERANCE),
    ):
        forward, both = _work(op, case, [*map(_array, tensors)], cotangents)
        found = [torch.from_numpy(np.array(result.astype(mx.float32))) for result in both()]
        found[0] = found[0].sum() if case.is_loss else found[0]
        if agrees(found, expected, tolerance):
            timings[name] = Timing(_seconds(forward), _seconds(both), _peak_bytes(both))
        else:
            timings[name] = WRONG
    return Result(case.name, rows, width, timings)


def main(arguments: Sequence[str]) -> int:
    parser = command_line(__doc__, MLX_OPS)
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"), metavar="DIR")
    options = parser.parse_args(arguments)
    if not mx.metal.is_available():
        parser.error("this needs a Mac with Apple silicon.")
    title = f"Timed on {mx.device_info()['device_name']}. {versions('mlx')}."
    # A quarter of the rows, for a laptop's memory.
    results = (
        race(case, options.rows or max(rows // 4, 1), width)
        for case, rows, width in chosen_shapes(options, MLX_OPS)
    )
    return report(results, [OURS, "MLX"], title, options.out / "mac")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
