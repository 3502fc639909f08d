"""For lists that are not joined: each member is a call of its own, and results are lists too."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from nuvecgen.codegen.host.overwriting import _can_overwrite, _meet


def _checked_members(
    members: Sequence[Sequence[Any]],
    scalars: Collection[int],
    check: Callable[[Sequence[Any]], tuple[Any, Sequence[Any]]],
) -> tuple[list[Any], list[list[Any]]]:
    """Each one's call and arrays. A number at one of the `scalars` becomes one array for all."""
    calls, checked, filled = [], [], dict[Any, dict[int, Any]]()
    for number, member in enumerate(members):
        known = filled.setdefault(tuple(getattr(x, "dtype", None) for x in member), {})
        try:
            call, arrays = check([known.get(at, x) for at, x in enumerate(member)])
        except (TypeError, ValueError) as error:
            raise type(error)(f"In member {number}: {error}") from None
        known |= {at: arrays[at] for at in scalars}
        calls.append(call)
        checked.append([*arrays])
    return calls, checked


def _per_member(names: Sequence[str], seeds: Sequence[Any], count: int) -> list[tuple[Any, ...]]:
    """Each member's cotangents. None stands for a list of them."""
    for name, seed in zip(names, seeds, strict=True):
        if seed is not None and not (isinstance(seed, tuple | list) and len(seed) == count):
            raise ValueError(f"`grad_{name}` must be None, or a list of {count}")
    return [tuple(None if seed is None else seed[at] for seed in seeds) for at in range(count)]


def _as_lists(results: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
    """From each member's results, a list for each tensor, or None if no member has that one."""
    columns = zip(*results, strict=True)
    return tuple([*own] if any(x is not None for x in own) else None for own in columns)


def _keep_apart(
    names: Sequence[str], overwritten: Collection[str], members: list[list[Any]]
) -> list[bool]:
    """Puts a copy in place of each PyTorch tensor that is read where another is overwritten.
    Tells for each member whether kernels can write straight into it."""
    storages: dict[int, dict[Any, Any]] = {}
    direct = [True] * len(members)
    for number, member in enumerate(members):
        for name, t in zip(names, member, strict=True):
            if t is None or not t.numel():
                continue
            label = f"{name}[{number}]" if name in overwritten else None
            if label and (not t.is_contiguous() or t.is_neg() or t.is_conj()):
                direct[number] &= _can_overwrite({label: t}, [label])
            storages.setdefault(t.untyped_storage().data_ptr(), {})[label or id(t)] = t, label
    copies = {}
    # Meta tensors, which have no memory, all lie at address 0.
    for sharers in (own for address, own in storages.items() if address and len(own) > 1):
        earlier: list[tuple[int, Any, Any]] = []
        for b, second in sorted(sharers.values(), key=lambda pair: pair[0].data_ptr()):
            earlier = [own for own in earlier if own[0] > b.data_ptr()]
            for _, a, first in earlier:
                if first and second and _meet(a, b):
                    raise ValueError(f"`{first}` and `{second}` are overwritten, and share memory")
                if bool(first) != bool(second):
                    copies[id(b if first else a)] = b if first else a
            last = sum((n - 1) * step for n, step in zip(b.shape, b.stride(), strict=True))
            earlier.append((b.data_ptr() + (last + 1) * b.itemsize, b, second))
    copies = {key: t.clone() for key, t in copies.items()}
    for member in members if copies else ():
        pairs = zip(names, member, strict=True)
        member[:] = [t if name in overwritten else copies.get(id(t), t) for name, t in pairs]
    return direct
