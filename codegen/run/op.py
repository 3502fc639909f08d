"""What `load` returns: an op on NumPy arrays, with the same arguments on every target."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from nuvecgen.codegen.emit.manifest import Json
from nuvecgen.codegen.host.call import CheckedCall
from nuvecgen.codegen.host.dims import _choice, _one_each, _selection
from nuvecgen.codegen.host.each import EachCall, list_call
from nuvecgen.codegen.host.expressions import evaluate
from nuvecgen.codegen.host.interpreter import Named
from nuvecgen.codegen.host.joining import _members
from nuvecgen.codegen.host.lists import ListCall, list_names
from nuvecgen.codegen.host.modes import SECOND_MODES, Operands, operands
from nuvecgen.codegen.run.call import Call, NumpyLibrary
from nuvecgen.codegen.run.evaluator import Array
from nuvecgen.codegen.run.memory import forward_strided, safe_to_overwrite, stored_in

Arrays = tuple[Array | None, ...]
Params = dict[str, Any]


class Op(ABC):
    def __init__(self, interface: Json, order: int) -> None:
        self.interface, self.order = interface, order
        self.inputs: list[str] = [tensor["name"] for tensor in interface["inputs"]]
        self.outputs: list[str] = [tensor["name"] for tensor in interface["outputs"]]
        self.lists = list_names(interface)
        self.has_each = bool(self.lists) and "joined" not in interface
        self._fewest = min(len(self.inputs), 1)
        self.__signature__ = _python_signature(interface)
        params = list(self.__signature__.parameters.values())[len(self.inputs) :]
        self._params = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in params])

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        params = _bound(self.__signature__, *args, **kwargs)
        inputs = tuple(params.pop(name) for name in self.inputs)
        named = dict(zip(self.inputs, inputs, strict=True))
        declared = self.interface.get("overwrites", {})
        if self.has_each:
            outputs = self._overwrite_each(inputs, params)
        elif overwrites := {y: x for y, x in declared.items() if named[x] is not None}:
            found = self._forward(safe_to_overwrite(named, overwrites.values()), params)
            pairs = zip(self.outputs, found, strict=True)
            outputs = tuple(
                stored_in(named[overwrites[n]], y) if n in overwrites else y for n, y in pairs
            )
        else:
            outputs = self._forward(inputs, params)
        return outputs if len(outputs) > 1 else outputs[0]

    def _overwrite_each(self, inputs: Sequence[Any], params: Params) -> tuple[Any, ...]:
        overwrites, count = self.interface["overwrites"], len(self.inputs)
        members = _members(self.inputs, self.lists, inputs)
        labels = [(f"{name}[{at}]", name) for at in range(len(members)) for name in self.inputs]
        named = {label: x for (label, _), x in zip(labels, chain(*members), strict=True)}
        targets = [label for label, name in labels if name in overwrites.values()]
        pairs = zip(named, safe_to_overwrite(named, targets), strict=True)
        safe = [forward_strided(x) if label in targets else x for label, x in pairs]
        given = [
            safe[at::count] if n in self.lists else safe[at] for at, n in enumerate(self.inputs)
        ]
        found: dict[str, Any] = dict(zip(self.outputs, self._forward(given, params), strict=True))
        for output, name in overwrites.items():
            found[output] = [*map(stored_in, inputs[self.inputs.index(name)], found[output])]
        return tuple(found.values())

    def vjp(
        self,
        inputs: Sequence[Any],
        cotangents: Sequence[Array | None],
        /,
        *,
        wrt: Sequence[str] | None = None,
        **params: Any,
    ) -> Arrays:
        """One gradient per input; None where there is none, or `wrt` leaves it out."""
        return self._vjp(
            _one_each("inputs", inputs, self.inputs, self._fewest),
            _one_each("cotangents", cotangents, self.outputs, len(self.outputs)),
            _selection(wrt, self.inputs),
            _bound(self._params, **params),
        )

    def jvp(
        self, inputs: Sequence[Any], tangents: Sequence[Array | None], /, **params: Any
    ) -> Arrays:
        """One tangent per output; None where no active input reaches it."""
        return self._jvp(
            _one_each("inputs", inputs, self.inputs, self._fewest),
            _one_each("tangents", tangents, self.inputs, self._fewest),
            _bound(self._params, **params),
        )

    def second(
        self,
        mode: str,
        inputs: Sequence[Any],
        seeds: Sequence[Array | None],
        outer: Sequence[Array | None],
        /,
        **params: Any,
    ) -> Arrays:
        """A derivative of `vjp` or `jvp`, each seen as a function of `(*inputs, *seeds)`.

        `mode` names both steps in order. In `vjp_jvp`, `outer` has a tangent for each input and
        each cotangent, and the result is the tangent of each gradient.
        """
        _choice("mode", mode, SECOND_MODES)
        if self.lists:
            raise ValueError("`second` takes no lists. Use the generated file under autograd.")
        if self.order < 2:
            raise ValueError("For a second derivative, load this op with `order=2`.")
        sources = [self.operands(step).sources for step in (mode[:3], mode)]
        return self._second(
            mode,
            _one_each("inputs", inputs, self.inputs, self._fewest),
            _one_each("seeds", seeds, sources[0], 1),
            _one_each("outer", outer, sources[1], 1),
            _bound(self._params, **params),
        )

    def operands(self, mode: str) -> Operands:
        return operands(mode, (*self.inputs,), (*self.outputs,))

    def _results(self, mode: str, found: Mapping[str, Array]) -> Arrays:
        own = self.operands(mode)
        return tuple(found.get(own.prefix + target) for target in own.targets)

    def _second_arguments(
        self, call: Call, mode: str, seeds: Arrays, outer: Arrays
    ) -> tuple[dict[str, Array], list[str]]:
        """Both kinds of seed by name, and the results that have a tensor to belong to."""
        first, last = self.operands(mode[:3]), self.operands(mode)
        given = call.seeds(first.prefix, first.sources, seeds)
        present = {*call.inputs, *given}
        if given:
            present |= {first.prefix + t for t in first.targets if t in (*present, *self.outputs)}
        for name, seed in zip(last.sources, outer, strict=True):
            if seed is not None and name not in present:
                raise ValueError(f"`outer` has an entry for `{name}`, which this call lacks")
        wanted = [last.prefix + target for target in last.targets if given and target in present]
        return given | call.seeds(last.prefix, last.sources, outer), wanted

    @abstractmethod
    def _second(
        self, mode: str, inputs: Sequence[Any], seeds: Arrays, outer: Arrays, params: Params
    ) -> Arrays: ...

    @abstractmethod
    def _forward(self, inputs: Sequence[Any], params: Params) -> Arrays: ...

    @abstractmethod
    def _vjp(
        self, inputs: Sequence[Any], seeds: Arrays, wanted: set[str], params: Params
    ) -> Arrays: ...

    @abstractmethod
    def _jvp(self, inputs: Sequence[Any], seeds: Arrays, params: Params) -> Arrays: ...


class PlannedOp(Op):
    """An op that is checked here, and then run one mode at a time."""

    @abstractmethod
    def _library(self) -> NumpyLibrary:
        """Asked for once in each call."""

    @abstractmethod
    def _run(self, call: CheckedCall, mode: str, arrays: Named, wanted: Sequence[str]) -> Named:
        """The wanted results that exist, from the inputs and seeds in `arrays`."""

    def _forward(self, inputs: Sequence[Any], params: Params) -> Arrays:
        if self.lists:
            return self._list_call(inputs, params).forward()
        call = Call(self.interface, inputs, params, self._library())
        return tuple(map(self._run(call, "forward", call.inputs, self.outputs).get, self.outputs))

    def _vjp(
        self, inputs: Sequence[Any], seeds: Arrays, wanted: set[str], params: Params
    ) -> Arrays:
        if self.lists:
            return self._list_call(inputs, params).vjp(seeds, wanted)
        call = Call(self.interface, inputs, params, self._library())
        arrays = call.inputs | call.seeds("grad_", self.outputs, seeds)
        gradients = [f"grad_{name}" for name in call.inputs if name in wanted]
        return self._results("vjp", self._run(call, "vjp", arrays, gradients))

    def _jvp(self, inputs: Sequence[Any], seeds: Arrays, params: Params) -> Arrays:
        if self.lists:
            return self._list_call(inputs, params).jvp(seeds)
        call = Call(self.interface, inputs, params, self._library())
        arrays = call.inputs | call.seeds("tangent_", self.inputs, seeds)
        tangents = [f"tangent_{name}" for name in self.outputs]
        return self._results("jvp", self._run(call, "jvp", arrays, tangents))

    def _second(
        self, mode: str, inputs: Sequence[Any], seeds: Arrays, outer: Arrays, params: Params
    ) -> Arrays:
        call = Call(self.interface, inputs, params, self._library())
        given, wanted = self._second_arguments(call, mode, seeds, outer)
        return self._results(mode, self._run(call, mode, call.inputs | given, wanted))

    def _list_call(self, inputs: Sequence[Any], params: Params) -> ListCall | EachCall:
        check = partial(Call, self.interface, params=params, library=self._library())
        return list_call(self.interface, inputs, check, self._run)


def _bound(signature: inspect.Signature, /, *args: Any, **kwargs: Any) -> Params:
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    return dict(bound.arguments)


def _python_signature(interface: Json) -> inspect.Signature:
    empty = inspect.Parameter.empty
    defaults: dict[str, Any] = {
        t["name"]: None if "default" in t else empty for t in interface["inputs"]
    }
    for param in interface["params"]:
        default = param.get("default", empty)
        defaults[param["name"]] = (
            default if "dim" in param or "rank" in param else evaluate(default, {})
        )
    defaults |= {"keepdims": False} if interface["keepdims"] else {}

    parameters: list[inspect.Parameter] = []
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    for name, default in defaults.items():
        if default is empty and any(earlier.default is not empty for earlier in parameters):
            kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, kind, default=default))
    return inspect.Signature(parameters)
