"""Puts the tilings that `nuvecgen tune` chose in place of the rules'."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import triton

from nuvecgen.codegen.runtime.call import _Call
from nuvecgen.codegen.runtime.declaration import _Declaration
from nuvecgen.codegen.runtime.tensors import _Tensors
from nuvecgen.codegen.runtime.tiling import _Tiling

_TUNABLE = ("ROWS", "COLS", "DEPTH", "num_warps", "num_stages")


@functools.cache
def _gpu_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def _launch_key(call: _Call, kernel: Any, tiling: _Tiling, given: _Tiling) -> tuple[str, str, str]:
    """The kernel, the call and the rule's tiling. Sizes are rounded up to powers of two."""
    dtypes = [
        f"{name}={str(call.dtype[name]).removeprefix('torch.')}" for name in call.op.variables
    ]
    sizes = [f"{dim}={1 << max(size - 1, 0).bit_length()}" for dim, size in call.size.items()]
    constants = [(name, value) for name, value in (tiling | given).items() if name.isupper()]
    flags = [name for name, value in constants if value is True]
    flags += [f"{name}={value}" for name, value in constants if name in ("OPERAND", "PRECISION")]
    rule = [f"{name}={tiling[name]}" for name in _TUNABLE if name in tiling]
    return kernel.fn.__name__, " ".join([*dtypes, *sorted(sizes), *sorted(flags)]), " ".join(rule)


def _safe_values(tiling: _Tiling) -> dict[str, tuple[int, ...]]:
    """What may take the place of each of the rule's choices, with the kernel still right."""
    if "DEPTH" in tiling and min(tiling["ROWS"], tiling["COLS"]) >= 16:
        tiles = (16, 32, 64, 128, 256)
        is_plain = not tiling.get("FEATURES") and "HOLDS" not in tiling
        sizes = {"ROWS": tiles, **({"COLS": tiles} if is_plain else {}), "DEPTH": tiles[:-1]}
        return sizes | {"num_warps": (2, 4, 8, 16), "num_stages": (1, 2, 3, 4, 5)}
    # A kernel that is given one row may count on it, and COLS may have to span a row.
    takes_rows = tiling["ROWS"] > 1 and not tiling.get("RAGGED") and "DEPTH" not in tiling
    rows = {"ROWS": tuple(1 << n for n in range(13))} if takes_rows else {}
    return rows | {"num_warps": (1, 2, 4, 8, 16, 32)}


def _retiled(tiling: _Tiling, changes: Mapping[str, int]) -> _Tiling:
    """With the grid that follows. Changes that are not safe for this launch are not made."""
    safe = _safe_values(tiling)
    if not all(value in safe.get(name, ()) for name, value in changes.items()):
        return tiling

    def tiles(own: _Tiling) -> int:
        down: int = 1 if own.get("strips") is not None else -(-own["rows"] // own["ROWS"])
        across: int = -(-max(own["cols"], 1) // own["COLS"])
        return down * across

    changed, (programs, *others) = {**tiling, **changes}, tiling["grid"]
    return changed | {"grid": (programs * tiles(changed) // max(tiles(tiling), 1), *others)}


def _tuned(op: _Declaration, entries: Sequence[tuple[Any, ...]]) -> _Declaration:
    """Each entry has a GPU's name, a launch's key, and what to change in its tiling."""
    winners = {entry[:-1]: entry[-1] for entry in entries}
    gpus, untuned = {entry[0] for entry in entries}, op.prepare

    class Tuned(_Call):
        def launch(self, kernel: Any, tiling: _Tiling, tensors: _Tensors, /, **given: Any) -> None:
            # A launch that runs out of shared memory comes back with a smaller tiling.
            if "is_settled" not in tiling and (gpu := _gpu_name(self.device)) in gpus:
                changes = winners.get((gpu, *_launch_key(self, kernel, tiling, given)), {})
                tiling = tiling | {"is_settled": True}
                if changes:
                    with contextlib.suppress(triton.OutOfResources):
                        return super().launch(kernel, _retiled(tiling, changes), tensors, **given)
            return super().launch(kernel, tiling, tensors, **given)

    def prepare(*arguments: Any) -> Any:
        call = untuned(*arguments)
        call.__class__ = Tuned
        return call

    op.prepare = prepare
    return op
