"""Checks one call against the interface of a manifest, and finds its dtypes and sizes."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from nuvecgen.codegen.host.backend import ArrayLibrary
from nuvecgen.codegen.host.dims import (
    _check_same_width,
    _choice,
    _Dims,
    _dtype_named,
    _dtype_sized,
    _number,
    _scalar,
    _unify,
)
from nuvecgen.codegen.host.expressions import Json, Leaves, evaluate
from nuvecgen.codegen.host.groups import _arrange, _count, _define_group, _integers, _pitch
from nuvecgen.codegen.host.overwriting import _check_fits

_PARTS = {"complex64": "float32", "complex128": "float64"}


def _kind(dtype: str) -> str:
    return next((kind for kind in ("bool", "int", "complex") if kind in dtype), "float")


class CheckedCall(_Dims):
    """It holds no array, so calls with the same shapes, dtypes and params can share it."""

    def __init__(
        self,
        interface: Json,
        library: ArrayLibrary,
        inputs: Sequence[Any],
        params: Mapping[str, Any],
    ) -> None:
        tensors = (*interface["inputs"], *interface["outputs"])
        super().__init__({tensor["name"]: tuple(tensor["shape"]) for tensor in tensors})
        self.interface, self.library, self.params = interface, library, dict(params)
        self.types = {tensor["name"]: tensor["dtype"] for tensor in tensors}
        self.memo: dict[Any, Any] = {}
        """For what follows from this call alone."""

        found, self.scalars = self._sort_inputs(inputs)
        self.given = {*found, *self.scalars}
        self.dtype = self._find_dtypes(found, dict(zip(self.types, inputs, strict=False)))
        self.kinds = {variable: _kind(self.dtype[variable]) for variable in interface["dtypes"]}

        self._read_params()
        self.read_shapes(*(step["arrange"] for step in interface["steps"] if "arrange" in step))
        for step in interface["steps"]:
            self.take_step(step)
        for pair in interface["never_stretched"]:
            self.forbid_stretch(pair["input"], pair["by"])
        for name in self.scalars:
            self.shapes.setdefault(name, self.shape(name))
        for output, name in interface.get("overwrites", {}).items():
            if name in self.scalars:
                raise TypeError(f"`{name}` is overwritten, so it must be {library.noun}")
            _check_fits(self, output, name)

    @property
    def leaves(self) -> Leaves:
        return {
            "size": self.size_of,
            "param": self.params.__getitem__,
            "given": self.given.__contains__,
            "kind": self.kinds.__getitem__,
            "shape": self.axes.__getitem__,
            "pitch": lambda group: _pitch(self.axes[group]),
        }

    def like(self, name: str) -> str:
        """The input or output that `name` is, or is a derivative of. Empty for any other buffer."""
        return name if name in self.types or not name else self.like(name.partition("_")[2])

    def dtype_of(self, name: str) -> str:
        return self.dtype[self.types[name]]

    def kind(self, name: str) -> str:
        return _kind(self.dtype_of(name))

    def take_step(self, step: Json) -> None:
        if "split" in step:
            self.split(step["split"])
        elif "count" in step:
            name = step["count"]
            _count(self, step["rank"], name, {**self.shapes, **self.params}[name])
        elif "group" in step:
            _define_group(self, step["group"], step["rank"], evaluate(step["value"], self.leaves))
        elif "arrange" in step:
            places = {dim: evaluate(place, self.leaves) for dim, place in step["places"].items()}
            shape = evaluate(step.get("shape"), self.leaves)
            _arrange(self, step["arrange"], step["ranks"], places, step.get("flexible", ()), shape)
        elif "require" in step:
            if not evaluate(step["require"], self.leaves):
                raise self.unmet(step["text"], self.params)
        elif "size" in step:
            self.define(step["size"], evaluate(step["value"], self.leaves))
        elif self.params[step["param"]] is None:
            self.params[step["param"]] = evaluate(step["value"], self.leaves)

    def arrays(self, inputs: Sequence[Any]) -> dict[str, Any]:
        """The inputs that were given, by name, with an array for each Python number."""
        names = (tensor["name"] for tensor in self.interface["inputs"])
        return {
            name: self._filled(name, name, value)
            if name in self.scalars
            else self.library.checked(name, value)
            for name, value in zip(names, inputs, strict=True)
            if name in self.given
        }

    def seeds(self, prefix: str, names: Sequence[str], values: Sequence[Any]) -> dict[str, Any]:
        """The tangents or cotangents that were given, by their own names."""
        seeds = {}
        for name, value in zip(names, values, strict=True):
            like = self.like(name)
            if isinstance(value, int | float | complex):
                value = self._filled(prefix + name, like, value)
            if value is not None:
                label = prefix + name.removesuffix(like)
                dtype = self.library.dtype(self.dtype_of(like))
                self.check_seed(label, like, value, self.library.array_type, dtype)
                seeds[prefix + name] = self.library.checked(prefix + name, value)
        return seeds

    def unstretch(self, name: str, gradient: Any) -> Any:
        """Sums a full-size gradient down to the shape and dtype of its input."""
        axes = tuple(self.stretched_axes(name))
        return self.library.sum(gradient, axes, self.shapes[name], self.dtype_of(name))

    def checked_number(self, name: str, like: str, number: Any) -> Any:
        dtype, kind = self.dtype_of(like), self.kind(like)
        limits = self.library.module.iinfo(self.library.dtype(dtype)) if kind == "int" else None
        return _scalar(name, number, limits, kind == "complex")

    def _filled(self, name: str, like: str, number: Any) -> Any:
        number = self.checked_number(name, like, number)
        return self.library.filled(number, self.own_shape(like), self.dtype_of(like))

    def _sort_inputs(self, inputs: Sequence[Any]) -> tuple[dict[str, str], list[str]]:
        """Notes the shapes. Returns the arrays' dtypes, and the inputs that are Python numbers."""
        dtypes, scalars = {}, []
        for tensor, value in zip(self.interface["inputs"], inputs, strict=True):
            name, is_optional = tensor["name"], "default" in tensor
            takes_number = is_optional or tensor["shape"] in ([], ["..."])
            if isinstance(value, self.library.array_type):
                dtypes[name], self.shapes[name] = self.library.dtype_name(value), (*value.shape,)
            elif is_optional and (
                value is None
                or (isinstance(value, numbers.Real) and value == evaluate(tensor["default"], {}))
            ):
                continue
            elif isinstance(value, numbers.Complex) and takes_number:
                scalars.append(name)
                self.shapes |= {} if is_optional else {name: ()}
            else:
                raise TypeError(f"`{name}` must be {self.library.noun}, not {type(value).__name__}")
        if not dtypes and "device" not in self.interface:
            first = self.interface["inputs"][0]["name"]
            raise TypeError(f"`{first}` or another input must be an array")
        return dtypes, scalars

    def _find_dtypes(self, found: dict[str, str], passed: Mapping[str, Any]) -> dict[str, str]:
        """What each type variable stands for, from the arrays' dtypes and from params."""
        interface, types = self.interface, dict(self.types)
        named = (type.removeprefix("real(").removesuffix(")") for type in types.values())
        allowed = {t: interface["dtypes"].get(t, [t]) for t in (*named, *interface["dtypes"])}
        for param in interface["params"]:
            if "variable" in param:
                name = param["name"]
                find = _dtype_named if param["kind"] == "dtype" else _dtype_sized
                types[name] = param["variable"]
                found[name] = find(name, self.params[name], allowed[types[name]])
        dtypes: dict[str, str] = _unify(found, types, allowed, passed)
        for pair in interface.get("same_width", ()):
            _check_same_width(*(dtypes.get(side, side) for side in pair))
        dtypes |= {f"real({name})": _PARTS.get(dtype, dtype) for name, dtype in dtypes.items()}
        return dtypes | {"real": "float64" if "float64" in dtypes.values() else "float32"}

    def _read_params(self) -> None:
        late = {step.get("param") for step in self.interface["steps"]}
        choices = []
        for param in self.interface["params"]:
            name, kind, value = param["name"], param["kind"], self.params[param["name"]]
            if "dim" in param:
                choices.append((name, param["dim"], value, kind == "axes"))
            elif kind in ("bool", "choice"):
                _choice(name, value, param.get("choices", (False, True)))
            elif "variable" not in param and (value is not None or name not in late):
                number = float if kind == "float" else int
                is_list = kind == "ints"
                self.params[name] = (
                    _integers(name, value) if is_list else _number(name, value, number)
                )
        if choices:
            self.place(self.shapes, self.params.get("keepdims", False), *choices)
