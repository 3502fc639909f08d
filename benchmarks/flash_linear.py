"""Calls flash-linear-attention, which is optional, and lets it plan as for an H100."""

import collections
import contextlib
import importlib
import math
from collections.abc import Iterator
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import triton
from torch import Tensor
from triton.runtime import Autotuner, driver

from nuvecgen.codegen.bench.counts import TARGET
from nuvecgen.codegen.run.triton_cpu.stand_in import GPUS, compile_only

_TILE, _WARPS, _STAGES = 64, 4, 3


def _ops() -> ModuleType:
    return importlib.import_module("fla.ops")


def gated_linear_attention(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Tensor:
    return _ops().chunk_simple_gla(q, k, v, g, scale=1.0)[0]


def delta_rule(q: Tensor, k: Tensor, v: Tensor, gate: Tensor, beta: Tensor) -> tuple[Tensor, ...]:
    options = {"scale": 1.0, "output_final_state": True, "state_v_first": True}
    return _ops().chunk_gated_delta_rule(q, k, v, gate.float().log(), beta, **options)


def packed_attention(q: Tensor, k: Tensor, v: Tensor, starts: Tensor, _: Tensor) -> Tensor:
    # Indexing would copy the gradient.
    return _ops().parallel_attn(*(x.unsqueeze(0) for x in (q, k, v)), cu_seqlens=starts).squeeze(0)


def _distance(config: triton.Config) -> float:
    """From one warpgroup with three stages, on the 64 rows that its matrix instruction takes."""
    tiles = sum(abs(math.log2(size / _TILE)) for size in config.kwargs.values() if size > 1)
    return tiles + abs(math.log2(config.num_warps / _WARPS)) + abs(config.num_stages - _STAGES)


def tuning_among(count: int) -> contextlib.AbstractContextManager[object]:
    """Leaves each autotuner that many configs. Some have 48, and would compile for minutes."""
    prune = Autotuner.prune_configs

    def nearest(tuner: Autotuner, arguments: dict[str, Any]) -> list[triton.Config]:
        return sorted(prune(tuner, arguments), key=_distance)[:count]

    return mock.patch.object(Autotuner, "prune_configs", nearest)


@contextlib.contextmanager
def planning_for_h100() -> Iterator[None]:
    """It asks about the GPU as it is imported, so nothing else in the process may import it."""
    shared = GPUS[TARGET][1]
    properties = {"multiprocessor_count": 132, "max_shared_mem": shared}
    utils = SimpleNamespace(get_device_properties=lambda index: properties)
    with (
        compile_only(TARGET),
        mock.patch.object(type(driver.active), "utils", utils, create=True),
        mock.patch("torch.cuda.get_device_name", lambda device=None: "NVIDIA H100"),
        mock.patch("torch.cuda.get_device_capability", lambda device=None: (9, 0)),
    ):
        with mock.patch("torch.cuda.device_count", lambda: 1):
            _ops()
        # It looks this up by the index of a tensor's device, which is None here.
        by_index = collections.defaultdict(lambda: shared)
        with (
            mock.patch("fla.utils.hardware.get_all_max_shared_mem", lambda: by_index),
            tuning_among(1),
        ):
            yield
