"""What the targets are about, for one benchmark case. These run in the compiling process."""

import contextlib
from dataclasses import dataclass, replace

import liger
import pytest
import torch
from cases import CASES, as_tuple, rows_for
from costs import count_liger, count_ours

from nuvecgen.codegen.bench.counts import TARGET, counting
from nuvecgen.codegen.run.triton_cpu import compile_only
from nuvecgen.codegen.run.triton_cpu.stand_in import Pointer

WITH_LIGER = tuple(name for name, case in CASES.items() if case.liger)
NORMS = ("rms_norm", "add_rms_norm", "layer_norm", "group_norm")
WITH_PARAMETERS = (*NORMS, "gated_norm", "bounded_gate")
SHAPES = tuple((name, width) for name, case in CASES.items() for width in case.widths)

_QUICK = {("swiglu", 4096), ("layer_norm", 4096), ("rms_norm", 131_072), ("cross_entropy", 50_257)}


def marked(shapes):
    """Ops and widths as parameters. Compiling is slow, so most are exhaustive."""
    return [pytest.param(*s, marks=[] if s in _QUICK else pytest.mark.exhaustive) for s in shapes]


@dataclass(frozen=True)
class Pass:
    launches: int
    torch_ops: list
    host_syncs: int
    bytes_per_element: float
    spill_bytes: int
    access_bits: int
    fewest_programs: int
    """Among the launches that move a tenth of the bytes or more."""
    overwritten: list


@dataclass(frozen=True)
class Probe:
    forward: Pass
    backward: Pass
    extra_saved: list
    """The elements of each saved tensor that is neither an input nor an output."""

    @property
    def passes(self):
        return self.forward, self.backward


def _storages(tensors):
    return {tensor.untyped_storage()._cdata for tensor in tensors}


def _pass(counts, elements, existing):
    pairs = list(zip(counts.launches, counts.profiles, strict=True))
    bulk = [launch for launch, found in pairs if found.widths.total() >= counts.bytes_moved / 10]
    assert not any("?" in found.written for _, found in pairs), "a store could not be followed"
    return Pass(
        len(counts.launches),
        counts.torch_ops,
        counts.host_syncs,
        counts.bytes_moved / elements,
        counts.spill_bytes,
        counts.access_bits,
        min(x * y * z for x, y, z in (launch.grid for launch in bulk)),
        [
            pointer.name
            for launch, found in pairs
            for pointer in launch.arguments
            if isinstance(pointer, Pointer)
            if pointer.name in found.written and pointer.storage in _storages(existing)
        ],
    )


def probe(name, width, rows=None, of_liger=False):
    """A loss is left as one number per row."""
    case, rows, saved = replace(CASES[name], is_loss=False), rows or rows_for(width), []
    inputs = case.empty_inputs(rows, width, "cpu", torch.bfloat16)
    with compile_only(TARGET):
        function = liger.function(case) if of_liger else case.ours()
    keeping = torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t)
    with liger.planning_for_h100() if of_liger else contextlib.nullcontext():
        with counting() as forward, keeping:
            outputs = as_tuple(function(*inputs))
        seeds = [torch.empty_like(output) for output in outputs]
        with counting() as backward:
            torch.autograd.grad(outputs, [t for t in inputs if t.requires_grad], seeds)
    visible = _storages((*inputs, *outputs))
    return Probe(
        _pass(forward, rows * width, inputs),
        _pass(backward, rows * width, (*inputs, *outputs, *saved, *seeds)),
        [tensor.numel() for tensor in saved if not _storages([tensor]) <= visible],
    )


def over_liger(name, width):
    """Our time, instructions and bytes over Liger's, or None where it refuses the width."""
    assert liger.functional(), f"run: {liger.INSTALL}"
    call = CASES[name], rows_for(width), width
    if (theirs := count_liger(*call)) is None:
        return None
    ours = count_ours(*call)
    return {
        "time": ours.seconds / theirs.seconds,
        "instructions": ours.instructions / theirs.instructions,
        "bytes": ours.bytes_moved / theirs.bytes_moved,
    }
