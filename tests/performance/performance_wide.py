"""What is launched for rows of 16,384 columns. This runs in the compiling process."""

import torch
from cases import CASES, as_tuple

from nuvecgen.codegen.bench.counts import TARGET, count_both_ways
from nuvecgen.codegen.run.triton_cpu import compile_only


def wide_launches(name, dtype):
    """Each kernel and its spilled bytes, for a first call, a second, and a replay."""
    case = CASES[name]
    inputs = case.empty_inputs(256, 16_384, "cpu", getattr(torch, dtype))
    with compile_only(TARGET):
        function = case.ours()
    calls = [count_both_ways(lambda: as_tuple(function(*inputs)), inputs) for _ in range(3)]
    return [
        [(own.name.removeprefix(f"_{name}_"), own.spill_bytes) for c in call for own in c.launches]
        for call in calls
    ]
