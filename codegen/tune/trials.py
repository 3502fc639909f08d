"""Runs an op forward and backward with one launch retiled, checks it, and times that launch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import triton

from nuvecgen.codegen.bench.measure import drawn_input
from nuvecgen.codegen.bench.timing import Gpu
from nuvecgen.codegen.bench.workload import Workload, choose_workload
from nuvecgen.codegen.review.wishes import Wishes
from nuvecgen.codegen.run.triton_cpu import import_text
from nuvecgen.codegen.runtime.tuning import _TUNABLE, _launch_key, _retiled, _safe_values
from nuvecgen.codegen.spec.library import Library, read_despite_faults
from nuvecgen.codegen.tune.agreement import agrees
from nuvecgen.codegen.tune.search import Changes, Launch


@dataclass
class _Trial:
    key: tuple[str, ...] = ()
    changes: Changes = field(default_factory=dict)
    launches: dict[tuple[str, ...], Launch] = field(default_factory=dict)
    steps: list[tuple[Callable[..., object], Sequence[Any], Any]] = field(default_factory=list)
    """What the launches with this key did. A sort's merge is launched several times."""


class _TooLarge(Exception):
    """The runtime would shrink this tiling, and so time another."""


@dataclass
class Trials:
    """Is pickled, and does its work in a sandbox."""

    module: str
    path: Path
    library: Sequence[Path]
    allow_native: bool
    wishes: Wishes
    gpu: Gpu

    def __call__(self) -> Callable[[Any], object]:
        return self.answer

    def answer(self, job: tuple[tuple[str, ...], Changes] | None) -> object:
        """The op's launches, or a job's seconds. Text says why not. False means too large."""
        try:
            wanted, trial = self._wanted, _Trial(*job or ())
            dtypes = [getattr(torch, name) for name in self._workload.example.dtypes.values()]
            if not all(
                agrees(*pair, dtypes) for pair in zip(self._run(trial), wanted, strict=True)
            ):
                return "its results differ" + (
                    "" if trial.changes else " from one call to the next"
                )
            if job is None:
                return [*trial.launches.values()]
            return self.gpu.seconds(lambda: [step(*given) for step, given, _ in trial.steps])
        except (_TooLarge, triton.OutOfResources):
            return False
        except torch.OutOfMemoryError:
            return "it does not fit in memory at these sizes"
        except Exception as error:
            return f"{type(error).__name__}: {str(error).strip()[:200]}".partition("\n")[0]

    @cached_property
    def _workload(self) -> Workload:
        specs = [*map(read_despite_faults, self.library)]
        library = Library(specs, allow_native=self.allow_native)
        return choose_workload(specs[self.library.index(self.path)], library, self.wishes)

    @cached_property
    def _wanted(self) -> list[torch.Tensor]:
        return self._run(_Trial())

    def _run(self, trial: _Trial) -> list[torch.Tensor]:
        """The outputs and gradients, for inputs that are made afresh and are always the same."""
        workload, spec, device = self._workload, self._workload.spec, self.gpu.device
        torch.manual_seed(0)
        given = [tensor for tensor in spec.inputs if tensor.name not in workload.example.omitted]
        inputs = {tensor.name: drawn_input(workload, tensor, device) for tensor in given}
        # Under autograd an op that overwrites works on copies, which is not what it is for.
        for tensor in inputs.values() if spec.overwrites else ():
            tensor.requires_grad_(False)
        arguments = {t.name: [inputs[t.name]] if t.is_list else inputs[t.name] for t in given}
        params = workload.params | ({"device": device} if workload.signature.takes_device else {})

        module = import_text(self.module, spec.name)
        module._OP.calls.clear()
        with mock.patch.object(module, "_Call", _watched(module._Call, trial)):
            results = getattr(module, spec.name)(**arguments, **params)
            results = results if isinstance(results, tuple) else (results,)
            results = tuple(own[0] if isinstance(own, list) else own for own in results)
            if outputs := [output for output in results if output.requires_grad]:
                leaves = [tensor for tensor in inputs.values() if tensor.requires_grad]
                # Seeds of one would give a softmax a gradient of zero.
                seeds = [torch.randn(y.shape, device=device).to(y.dtype) for y in outputs]
                results += torch.autograd.grad(outputs, leaves, seeds, allow_unused=True)
        return [result.detach() for result in results if result is not None]


def _watched(base: Any, trial: _Trial) -> type:
    """A module's `_Call`, which retiles the trial's launch and notes every other."""

    def launch(call: Any, kernel: Any, tiling: Any, tensors: Any, /, **given: Any) -> None:
        if "is_settled" in tiling:
            if tiling["is_candidate"]:
                raise _TooLarge
            base.launch(call, kernel, tiling, tensors, **given)
            return
        if "ROWS" not in tiling:
            # A hand-written kernel is launched as its spec says.
            base.launch(call, kernel, tiling, tensors, **given)
            return
        key, first = _launch_key(call, kernel, tiling, given), len(call.steps)
        rule = {name: tiling[name] for name in _TUNABLE if name in tiling}
        trial.launches.setdefault(key, Launch(key, rule, _safe_values(tiling)))
        changes = trial.changes if key == trial.key else {}
        tiling = _retiled(tiling, changes) | {"is_settled": True, "is_candidate": bool(changes)}
        base.launch(call, kernel, tiling, tensors, **given)
        trial.steps += call.steps[first:] if key == trial.key else []

    def allocated(call: Any, shape: Any, dtype: torch.dtype, is_zeroed: bool = False) -> Any:
        """Reused memory may hold the last trial's results, and hide what this one never wrote."""
        tensor = base.allocated(call, shape, dtype, is_zeroed)
        if not is_zeroed:
            tensor.view(-1).view(torch.uint8).fill_(1 if dtype == torch.bool else 255)
        return tensor

    return type("Watched", (base,), {"launch": launch, "allocated": allocated})
