"""A run of a plan as autograd sees it: a function of arrays, whose derivative is another step."""

from __future__ import annotations

import copy
import functools
from abc import abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from nuvecgen.codegen.host.backend import Backend
from nuvecgen.codegen.host.call import CheckedCall
from nuvecgen.codegen.host.interpreter import (
    Named,
    overload_of,
    run_alone,
    run_plan,
    saved_results,
)


class Framework(Backend):
    """A back end with autograd."""

    @abstractmethod
    def is_tracked(self, arrays: Iterable[Any]) -> bool:
        """Whether a transform may ask for a derivative of what these arrays go into."""

    @abstractmethod
    def moved_first(self, array: Any, axis: int) -> Any: ...

    def can_write(self, arrays: Iterable[Any]) -> bool:
        return not self.is_tracked(arrays)

    def overwrite(self, step: Step, arrays: Sequence[Any]) -> dict[str, Any]:
        """Applies a forward step whose outputs overwrite inputs, if the arrays can change."""
        return step.apply(arrays)

    def drawing_apart(self, call: CheckedCall, arrays: Named) -> Named:
        """The arrays, with other seeds for each sample of a `vmap` that asks for that."""
        return arrays

    def own_views(self, call: CheckedCall, arrays: Named) -> Named:
        """Every output, if the framework's own views must make them for a write to be seen."""
        return {}

    @abstractmethod
    def record(self, step: Step, arrays: Sequence[Any]) -> Sequence[Any]:
        """Runs the step under the framework's transforms."""


@dataclass(frozen=True)
class Step:
    framework: Framework
    call: CheckedCall
    mode: str
    arguments: tuple[str, ...]
    results: tuple[str, ...]
    has_saved: bool = False
    """Whether a VJP's arguments include what the forward plan saved."""

    @property
    def seeds(self) -> list[str]:
        """The params that travel as arrays, so that each sample of a `vmap` can have its own."""
        return [name for name in self.arguments if name in self.call.params]

    def run(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        """An array for each result, or None for one that is zero."""
        run = functools.partial(run_plan, shares=True) if self.has_saved else run_alone
        named, call = dict(zip(self.arguments, arrays, strict=True)), self.call
        if self.seeds:
            call = copy.copy(call)
            call.params, call.memo = call.params | {n: int(named.pop(n)) for n in self.seeds}, {}
        found = run(self.framework, call, self.mode, named, self.results)
        return tuple(map(found.get, self.results))

    def apply(self, arrays: Sequence[Any]) -> dict[str, Any]:
        """The results that exist, by name, and known to autograd."""
        is_tracked = self.framework.is_tracked(arrays)
        found = self.framework.record(self, arrays) if is_tracked else self.run(arrays)
        return {n: array for n, array in zip(self.results, found, strict=True) if array is not None}

    def kept(self, kind: str) -> list[str]:
        """The arguments and results that a `vjp` or a `jvp` of this step reads."""
        overload = overload_of(self.call)
        if self.mode != "forward":
            # A saved result is only a cache: the derivative goes to the inputs that it came from.
            cached = saved_results(self.call)
            names = [name for name in self.arguments if name not in cached]
            return names if f"{self.mode}_{kind}" in overload else []
        if kind == "jvp":
            return [*self.arguments]
        inputs = self.arguments if "vjp_vjp" in overload else ()
        saved = (name for name in overload["saved"] if name in (*self.arguments, *self.results))
        return [*dict.fromkeys((*inputs, *saved, *self.seeds))]

    def derivative(
        self, kind: str, kept: Named, seeds: Named, targets: Collection[str]
    ) -> dict[str, Any]:
        """Seeds and targets are arguments and results of this step. A zero is left out."""
        is_first, overload = self.mode == "forward", overload_of(self.call)
        mode = kind if is_first else f"{self.mode}_{kind}"
        if mode not in overload:
            raise RuntimeError(
                f"For a second derivative, build `{self.call.interface['op']}` with `--order 2`."
                if "vjp_vjp" not in overload
                else f"`{self.call.interface['op']}` has no third derivative on Metal."
            )
        prefix = ("grad" if kind == "vjp" else "tangent") + ("_" if is_first else "2_")
        arrays = {name: array for name, array in kept.items() if array is not None}
        for name, seed in seeds.items():
            if seed is not None and prefix + name in overload[mode]["seeds"]:
                arrays[prefix + name] = seed
        made = {result["name"] for result in overload[mode]["results"]}
        results = tuple(prefix + name for name in targets if prefix + name in made)
        step = Step(self.framework, self.call, mode, (*arrays,), results, has_saved=mode == "vjp")
        found = step.apply([*arrays.values()])
        return {name.removeprefix(prefix): array for name, array in found.items()}
