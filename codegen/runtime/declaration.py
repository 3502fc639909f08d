"""What a generated module says of its op."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from nuvecgen.codegen.host.modes import SECOND_MODES, operands
from nuvecgen.codegen.runtime.tensors import _Results

_Launcher = Callable[..., _Results]
_Names = tuple[str, ...]


class _Overload(NamedTuple):
    """The launchers for one kind of dtype. A derivative that is always zero has none."""

    forward: _Launcher
    vjp: _Launcher | None = None
    jvp: _Launcher | None = None
    vjp_vjp: _Launcher | None = None
    vjp_jvp: _Launcher | None = None
    jvp_vjp: _Launcher | None = None
    jvp_jvp: _Launcher | None = None
    statistics: Mapping[str, _Names] = {}
    """The dtype and dimensions of what `forward` returns after the outputs."""
    saved: _Names = ()
    """What `vjp` takes in place of the inputs."""
    constant: _Names = ()
    """The tensors that take no derivative."""
    members: Any = None
    """A kernel that takes many members of the lists at once, and the names of its tensors."""
    sharded: Any = None
    """The phases for DTensors that are sharded by class, if it has any."""


class _Declaration:
    def __init__(
        self,
        name: str,
        prepare: Callable[..., Any],
        *,
        inputs: Mapping[str, _Names],
        outputs: Mapping[str, _Names],
        dtypes: Mapping[str, Sequence[torch.dtype]],
        overloads: Mapping[_Names, _Overload],
        params: Mapping[str, str] = {},
        chosen: Mapping[str, str] = {},
        defaults: Mapping[str, Any] = {},
        independent: _Names = (),
        is_arranged: bool = False,
        seeds: _Names | None = None,
        order: int = 1,
    ) -> None:
        """
        `prepare` checks a call, and finds its sizes.
        `inputs` and `outputs` give each tensor's dtype, and then its dimensions.
        `dtypes` has the choices of each type variable, and `overloads` is keyed by their kinds.
        `params` has the kind of each, and `chosen` the dimension or type variable that it sets.
        `independent` has the dimensions along which the op is a plain map, for vmap and DTensor.
        `is_arranged` means that the call's ranks matter, so `...` cannot gain an axis.
        `seeds` names the arguments that only seed an op that draws random numbers.
        """
        self.name, self.prepare, self.overloads, self.order = name, prepare, overloads, order
        self.inputs, self.outputs, self.variables = (*inputs,), (*outputs,), (*dtypes,)
        self.params, self.chosen, self.defaults, self.seeds = params, chosen, defaults, seeds
        self.independent = independent
        self.takes_any_rank = "..." in independent and not is_arranged
        self.is_differentiable = any({*outputs} - {*own.constant} for own in overloads.values())

        tensors = {**inputs, **outputs}
        self.shapes = {name: declared[1:] for name, declared in tensors.items()}
        self.types = {name: declared[0] for name, declared in tensors.items()}
        self.types |= {n: own for n, own in chosen.items() if params[n] in ("dtype", "itemsize")}
        types = (own for own in self.types.values() if not own.startswith("real("))
        self.dtypes = {own: dtypes.get(own) or (getattr(torch, own),) for own in types}

        # For each mode: the tensors that its operands are shaped like, and its results' targets.
        self.modes = {"forward": (self.inputs, self.outputs)}
        for mode in ("vjp", "jvp", *SECOND_MODES):
            held, sources, targets, _ = operands(mode, self.inputs, self.outputs)
            self.modes[mode] = held + sources, targets

        self.calls: dict[tuple[Any, ...], Any] = {}
        self.launch_operator: Any = None

    def like(self, name: str) -> str:
        """The input or output that `name` is, or is a derivative of."""
        return name if name in self.shapes else self.like(name.partition("_")[2])

    def for_operator(self, params: Sequence[Any]) -> list[Any]:
        """An operator takes any framework's dtype by name, and one integer as a list of one."""
        found = []
        for kind, value in zip(self.params.values(), params, strict=True):
            if kind == "dtype":
                value = getattr(value, "__name__", str(value))
            found.append([value] if kind in ("axes", "ints") and isinstance(value, int) else value)
        return found
