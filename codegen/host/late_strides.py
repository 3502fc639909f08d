"""Plans for arrays whose strides only the kernel will see, as MLX's are until it evaluates them.

The launches are those of row-major arrays. A kernel tests what was assumed to save it work, which
is that axes merge and that a stride is 1, and otherwise runs a variant that assumes nothing.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from nuvecgen.codegen.host.backend import Launch, Variant
from nuvecgen.codegen.host.expressions import Json
from nuvecgen.codegen.host.work import Strided, Strides, Work, packed_ints


@dataclass(frozen=True, eq=False)
class _Stride:
    buffer: str
    axis: int
    assumed: Any
    merges: list[tuple[_Stride, _Stride]] | None
    """Gets each pair that is taken to be equal. Without it, none is."""
    factor: Any = None

    def __mul__(self, size: Any) -> _Stride:
        factor = size if self.factor is None else self.factor * size
        return replace(self, assumed=self.assumed * size, factor=factor)

    def __eq__(self, other: object) -> bool:
        if self.merges is None or not isinstance(other, _Stride) or self.assumed != other.assumed:
            return False
        self.merges.append((self, other))
        return True


def _assumed(entry: Any) -> Any:
    if isinstance(entry, tuple):
        return tuple(map(_assumed, entry))
    return entry.assumed if isinstance(entry, _Stride) else entry


def _is_layout_leaf(expression: Json) -> bool:
    return isinstance(expression, list) and expression[:1] in (["stride"], ["axes"])


def _layout_leaves(expression: Json) -> Iterator[Json]:
    if _is_layout_leaf(expression):
        yield expression
    for part in expression if isinstance(expression, list) else ():
        yield from _layout_leaves(part)


class LateWork(Work):
    def _find_strides(self, strided: Strided, peel: bool) -> Strides:
        super()._find_strides(strided, peel)
        self._late = {n for n, own in strided.items() if n not in self.buffers and all(own[1])}
        self._merges: list[tuple[_Stride, _Stride]] = []
        self._general = self._reading(strided, peel, None)
        # With `peel`, merging changes the grid, which no kernel can choose.
        self._usual = self._general if peel else self._reading(strided, peel, self._merges)
        strides, call = self._usual
        self._call.size, self._call.merged = call.size, call.merged
        return {name: _assumed(own) for name, own in strides.items()}

    def _reading(self, strided: Strided, peel: bool, merges: Any) -> tuple[Strides, Any]:
        call, layouts = copy.copy(self._call), dict(strided)
        call.size, call.merged = dict(call.size), {}
        for name in self._late:
            like, shape, steps = strided[name]
            late: Any = (_Stride(name, axis, step, merges) for axis, step in enumerate(steps))
            layouts[name] = like, shape, tuple(late)
        return call.strides(layouts, peel), call

    def _launch(self, launch: Json, values: Mapping[str, int], entries: Sequence[Any]) -> Launch:
        made = super()._launch(launch, values, entries)
        overwrites = self._call.interface["overwrites"] if "unless_in_place" in launch else {}
        sources = tuple(overwrites.get(name, "") for name in made.outputs)
        if {*sources} <= {*made.inputs} & self._layouts.keys():
            return replace(made, copies=sources)
        made = replace(made, log_size=launch["inline"].get("sets", 0) * values["items"])
        formulas = [own for own in launch["ints"] if not _is_layout_leaf(own)]
        formulas += [launch["when"], *(own["value"] for own in launch["values"])]
        # What the host works out from a layout holds only once the arrays are made row-major.
        late = self._late - {*self._dense} if made.needs_device else self._late
        if late.isdisjoint(made.inputs) or any(_layout_leaves(formulas)):
            return made
        return self._with_variants(made, launch, entries, late)

    def _with_variants(
        self, made: Launch, launch: Json, ints: Sequence[Any], late: set[str]
    ) -> Launch:
        expressions = launch["inline"].get("constants", ())
        passed, slots = [*made.ints], {name: at for at, name in enumerate(made.inputs)}
        strided = frozenset(at for name, at in slots.items() if name in late)

        def is_late(entry: Any) -> bool:
            return isinstance(entry, _Stride) and slots.get(entry.buffer) in strided

        def text(entry: Any) -> str:
            if not is_late(entry):
                passed.append(_assumed(entry))
                return f"slot_{len(made.inputs)}[{len(passed) - 1}]"
            own = f"slot_{slots[entry.buffer]}_strides[{entry.axis}]"
            return own if entry.factor is None else f"{own} * {text(entry.factor)}"

        tests = [f"{text(a)} == {text(b)}" for a, b in self._merges if is_late(a)]
        loose = [*made.constants]
        for at, expression in enumerate(expressions):
            entries = [_entry(self._usual, leaf) for leaf in _layout_leaves(expression)]
            if made.constants[at] >= 0 and (entries := [*filter(is_late, entries)]):
                tests += [f"{text(own)} == {text(own.assumed)}" for own in entries]
                loose[at] = -1
        function = made.function.rsplit(", ", len(loose))[0] if loose else made.function[:-1]
        readings = [(" && ".join(tests), self._usual, made.constants)] if tests else []
        variants = tuple(
            Variant(
                condition,
                _ints_text(launch, ints, reading, text),
                ", ".join([function, *map(str, constants)]) + ">",
            )
            for condition, reading, constants in (*readings, ("", self._general, loose))
        )
        return replace(made, ints=(*passed,), variants=variants, strided=strided)


def _entry(reading: tuple[Mapping[str, Any], Any], leaf: Json) -> Any:
    strides, call = reading
    if leaf[0] == "axes":
        return call.merged[leaf[1]]
    return strides[leaf[1]][leaf[2]] if leaf[1] in strides else 0


def _ints_text(
    launch: Json, entries: Sequence[Any], reading: Any, text: Callable[[Any], str]
) -> tuple[str, ...]:
    """Lists have their lengths and places as literals, so that a compiler keeps no array."""
    slot, texts = f"slot_{len(launch['inputs'])}", list[Any]()
    for at, (expression, entry) in enumerate(zip(launch["ints"], entries, strict=True)):
        entry = _entry(reading, expression) if _is_layout_leaf(expression) else entry
        if isinstance(entry, tuple):
            texts.append(tuple(map(text, entry)))
        else:
            texts.append(text(entry) if isinstance(entry, _Stride) else f"{slot}[{at}]")
    return tuple(map(str, packed_ints(texts)))
