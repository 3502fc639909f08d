"""Counts one case, ours or Liger's. The process must not have TRITON_INTERPRET set."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import liger
import torch
from cases import Case, Function, as_tuple

from nuvecgen.codegen.bench.counts import TARGET, Counts, count_both_ways
from nuvecgen.codegen.bench.prediction import predict, predict_kernel
from nuvecgen.codegen.run.triton_cpu import compile_only


@dataclass(frozen=True)
class Cost:
    passes: tuple[Counts, Counts]
    elements: int

    @property
    def instructions(self) -> float:
        return sum(counts.instructions for counts in self.passes) / self.elements

    @property
    def seconds(self) -> float:
        return sum(predict(counts).seconds for counts in self.passes)

    @property
    def bytes_moved(self) -> int:
        return sum(counts.bytes_moved for counts in self.passes)

    def cells(self) -> Iterator[str]:
        return map(" / ".join, zip(*map(self._cells, self.passes), strict=True))

    def _cells(self, counts: Counts) -> list[str]:
        others = f"+{len(counts.torch_ops)}" if counts.torch_ops else ""
        syncs = f", {counts.host_syncs} sync" if counts.host_syncs else ""
        prediction = predict(counts)
        return [
            f"{prediction.seconds * 1e6:.1f}",
            prediction.bound if prediction.seconds else "nothing",
            f"{counts.bytes_moved / self.elements:.2f}",
            f"{len(counts.launches)}{others}{syncs}",
            f"{counts.instructions / self.elements:.1f}",
            *map(str, (counts.registers, counts.spill_bytes, counts.access_bits)),
        ]

    def kernel_lines(self) -> Iterator[str]:
        for counts in self.passes:
            for launch, found in zip(counts.launches, counts.profiles, strict=True):
                own = predict_kernel(launch, found)
                yield (
                    f"{launch.name} {launch.grid}, {launch.num_warps} warps, "
                    f"{launch.registers} registers, {found.guesses / self.elements:.2f} guesses, "
                    f"{own.seconds * 1e6:.1f} us ({own.bound})"
                )
                total = found.opcodes.total() / self.elements
                yield f"  {total:.2f}: {self._shares(found.opcodes)}"
                yield f"  reads {self._shares(found.read)}; writes {self._shares(found.written)}"

    def _shares(self, totals: Counter[str]) -> str:
        shares = ((name, total / self.elements) for name, total in totals.most_common())
        return ", ".join(f"{name} {share:.2f}" for name, share in shares if share >= 0.02)


def count(case: Case, function: Function, rows: int, width: int) -> Cost:
    inputs = case.empty_inputs(rows, width, "cpu", torch.bfloat16)
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    return Cost(count_both_ways(lambda: as_tuple(function(*inputs)), leaves), rows * width)


def count_ours(case: Case, rows: int, width: int) -> Cost:
    with compile_only(TARGET):
        function = case.ours()
    return count(case, function, rows, width)


def count_liger(case: Case, rows: int, width: int) -> Cost | None:
    """None where Liger lacks the op, or refuses the width."""
    function = liger.function(case)
    if function is None:
        return None
    try:
        with liger.planning_for_h100():
            return count(case, function, rows, width)
    except RuntimeError as error:
        if "exceeds the recommended" not in str(error):
            raise
        return None
