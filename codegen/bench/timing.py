"""Time and memory on a GPU."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable

import torch
import triton.testing

Work = Callable[[], object]

_COPIED_BYTES = 2**30
"""Far more than any cache holds."""


class Gpu:
    device = "cuda"

    @property
    def name(self) -> str:
        return torch.cuda.get_device_name()

    def seconds(self, work: Work) -> float:
        """The median of many calls, with the L2 cache flushed before each."""
        milliseconds = triton.testing.do_bench(work, warmup=5, rep=25, return_mode="median")
        return float(milliseconds) / 1000

    def replay_seconds(self, work: Work) -> float | None:
        """As `seconds`, for a CUDA graph of the work, which leaves out the host's time.

        Work that waits for the GPU cannot be captured, and gives None.
        """
        stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        graph = torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            if _synchronizes(work):
                return None
        with torch.cuda.graph(graph, stream=stream):
            work()
        return self.seconds(graph.replay)

    def peak_bytes(self, work: Work) -> int:
        """The most that `work` holds at once, beyond what was allocated before it."""
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before

    @functools.cached_property
    def copy_bandwidth(self) -> float:
        """Bytes read and written in a second."""
        source = torch.empty(_COPIED_BYTES, dtype=torch.uint8, device=self.device)
        target = torch.empty_like(source)
        return 2 * _COPIED_BYTES / self.seconds(lambda: target.copy_(source))


def _synchronizes(work: Work) -> bool:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return any("called a synchronizing" in str(warning.message) for warning in caught)
