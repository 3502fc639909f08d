"""Gives a step to MLX's `vjp`, `jvp` and `vmap`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nuvecgen.codegen.host.batching import mapped
from nuvecgen.codegen.host.interpreter import Named, overload_of
from nuvecgen.codegen.host.mlx_kernels import MlxKernels
from nuvecgen.codegen.host.steps import Framework, Step


class _Tracers:
    """MLX does not say when it traces. But the body of a compiled function then runs in every call,
    and otherwise only in its first. Where that stops holding, all arrays count as traced."""

    def __init__(self, mx: Any) -> None:
        self._runs, self._witness = 0, None
        self._probe = mx.compile(self._count_run, shapeless=True)
        self._probe(mx.array(0.0))

        def leave_witness(x: Any) -> Any:
            # No output depends on it, so it stays a tracer, in this transform and all later ones.
            witness = -x
            self._witness = witness if self.among(witness) and self.among(witness) else None
            return x

        mx.vjp(leave_witness, [mx.array(0.0)], [mx.array(0.0)])

    def among(self, *arrays: Any) -> bool:
        before = self._runs
        self._probe(*arrays)
        return self._runs != before

    def exist(self) -> bool:
        return self._witness is None or self.among(self._witness)

    def _count_run(self, *_: Any) -> None:
        self._runs += 1


_tracers_of = functools.cache(_Tracers)


def choices_of(step: Step) -> list[str]:
    """The arguments whose gradients are worth asking MLX about: none, unless there are several."""
    overload, call = overload_of(step.call), step.call
    plan = overload.get("vjp" if step.mode == "forward" else f"{step.mode}_vjp", {"results": ()})
    made = {result["name"].partition("_")[2] for result in plan["results"]}
    names = [name for name in step.arguments if name in made and name not in call.scalars]
    return names * (len(names) > 1)


class Mlx(MlxKernels, Framework):
    def __init__(self, mx: Any, source: str) -> None:
        super().__init__(mx, source)
        self.tracers = _tracers_of(mx)

    def is_tracked(self, arrays: Iterable[Any]) -> bool:
        return self.tracers.exist()

    def can_write(self, arrays: Iterable[Any]) -> bool:
        return False

    def moved_first(self, array: Any, axis: int) -> Any:
        return array.moveaxis(axis, 0)

    def record(self, step: Step, arrays: Sequence[Any]) -> Sequence[Any]:
        pairs = zip(step.results, step.run(arrays), strict=True)
        made = {name: array for name, array in pairs if array is not None}
        arguments = dict(zip(step.arguments, arrays, strict=True))
        found = self.tied(lambda: step, arguments, made, choices_of(step)) if made else made
        return [*map(found.get, step.results)]

    def tied(
        self, step: Callable[[], Step], arguments: Named, made: Named, choices: Sequence[str]
    ) -> dict[str, Any]:
        """The same results, with rules. A rule is not told which gradients are wanted. So each of
        `choices` also reaches the results through a mark, whose own rule runs first if it is."""
        mx, marks = self.module, []
        rules = _MlxRules(mx, step, made)
        if choices and self.tracers.among(*arguments.values()):
            arguments = {**arguments}
            for name in choices:
                arguments[name], twin = _fork(mx)(arguments[name])
                note = functools.partial(rules.note_wanted, name)
                marks.append(_with_rules(mx, _first, note, _second, _both)(twin))
        function = _with_rules(mx, lambda _: [*made.values()], rules.vjp, rules.jvp, rules.vmap)
        found = function([*arguments.values()])
        if marks:
            found = _with_rules(mx, _first, rules.start, _join_jvp, _join_vmap)(found, marks)
        return dict(zip(made, found, strict=True))


def _with_rules(mx: Any, function: Any, vjp: Any, jvp: Any, vmap: Any) -> Any:
    ruled = mx.custom_function(function)
    ruled.vjp(vjp)
    ruled.jvp(jvp)
    ruled.vmap(vmap)
    return ruled


@functools.cache
def _fork(mx: Any) -> Any:
    """An array twice. The gradient of the second is dropped, and so is never computed."""
    return _with_rules(
        mx,
        lambda x: (x, x),
        lambda x, cotangents, _: cotangents[0],
        lambda x, tangent: (tangent, tangent),
        lambda x, axis: ((x, x), (axis, axis)),
    )


def _first(first: Any, *_: Any) -> Any:
    return first


def _second(_: Any, second: Any) -> Any:
    return second


def _both(first: Any, second: Any) -> Any:
    return first, second


def _join_jvp(_: Any, tangents: Any) -> Any:
    return tangents[0]


def _join_vmap(arrays: Any, axes: Any) -> Any:
    return arrays[0], axes[0]


class _MlxRules:
    """It holds no array, which would keep a whole graph alive."""

    def __init__(self, mx: Any, step: Callable[[], Step], made: Named) -> None:
        self.mx, self.step = mx, step
        self.made = {name: (array.shape, array.dtype) for name, array in made.items()}
        self.wanted: set[str] = set()

    def start(self, primals: Any, cotangents: Any, _: Any) -> list[Any]:
        self.wanted = set()
        return [*cotangents, *primals[1]]

    def note_wanted(self, name: str, primal: Any, *_: Any) -> Any:
        self.wanted.add(name)
        return primal

    def vjp(self, primals: Any, cotangents: Any, outputs: Any) -> list[Any]:
        step, wanted, self.wanted = self.step(), self.wanted, set()
        arguments = dict(zip(step.arguments, primals, strict=True))
        results = dict(zip(self.made, outputs, strict=True))
        unwanted = {*choices_of(step)} - wanted if wanted else ()
        targets = [n for n in arguments if n not in unwanted and n not in step.call.scalars]
        found = _derivative(step, "vjp", arguments | results, results, cotangents, targets)
        return [found[n] if n in found else self.mx.zeros_like(a) for n, a in arguments.items()]

    def jvp(self, primals: Any, tangents: Any) -> list[Any]:
        step = self.step()
        arguments = dict(zip(step.arguments, primals, strict=True))
        found = _derivative(step, "jvp", arguments, arguments, tangents, self.made)
        return [found[n] if n in found else self.mx.zeros(*own) for n, own in self.made.items()]

    def vmap(self, arrays: Any, axes: Any) -> tuple[list[Any], list[int | None]]:
        step, is_mapped = self.step(), any(axis is not None for axis in axes)
        found = mapped(step, arrays, axes) if is_mapped else step.apply(arrays)
        return [found[name] for name in self.made], [0 if is_mapped else None] * len(self.made)


def _derivative(step: Step, kind: str, known: Any, sources: Any, seeds: Any, targets: Any) -> Any:
    # MLX lets a seed have another dtype than its array.
    pairs = zip(sources.items(), seeds, strict=True)
    typed = {n: seed.astype(own.dtype) for (n, own), seed in pairs if seed is not None}
    kept = {name: known.get(name) for name in step.kept(kind)}
    return step.derivative(kind, kept, typed, targets)
