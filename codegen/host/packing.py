"""Packs like launches of several members of a list into one, as far as Metal's slots allow."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from nuvecgen.codegen.host.backend import Backend, Launch

# Metal binds 31. Two hold the numbers, and MLX may need two more to order its launches.
_MOST_PACKED_BUFFERS = 27
# PyTorch passes at most 4096 bytes of numbers.
_MOST_PACKED_INTS = 512


class _Queued(NamedTuple):
    launch: Launch
    inputs: Sequence[Any]
    outputs: Sequence[Any]


@dataclass(frozen=True)
class _Packed(Launch):
    """Its ints start with the threadgroup at which each member starts, and where its own lie."""

    members: tuple[tuple[int, ...], ...] = ()
    """For each member, the slot of each of the function's arguments."""

    def body(self, slots: Sequence[str], group: str, thread: str) -> str:
        lines = [f"using namespace {self.function.partition('::')[0]};"]
        lines += [f"threadgroup long shared[{self.shared}];"] if self.shared else []
        ints, branches = slots[len(self.inputs)], []
        for at, places in enumerate(self.members):
            first, own = f"uint({ints}[{2 * at}])", f"{ints} + {ints}[{2 * at + 1}]"
            arguments = [own if place == len(self.inputs) else slots[place] for place in places]
            arguments += [*["shared"] * bool(self.shared), f"{group} - {first}", thread]
            call = f"{self.function}({', '.join(arguments)});"
            branches.append(f"if ({group} >= {first}) {{\n{call}\n}}")
        return "\n".join([*lines, " else ".join(reversed(branches))])


class Packer:
    """Stands for a back end while the members' plans run, and holds their launches back."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._bound: dict[int, Any] = {}
        self._queues: list[list[_Queued]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def next_member(self) -> None:
        self._queues.append([])

    def bind(self, array: Any) -> Any:
        """An array is one buffer, and so takes one slot, however many read or write it."""
        if id(array) not in self._bound:
            self._bound[id(array)] = self._backend.bind(array), array
        return self._bound[id(array)][0]

    def launch(self, launch: Launch, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self._queues[-1].append(_Queued(launch, inputs, outputs))

    def result(self, buffer: Any) -> Any:
        """It is still the buffer, since nothing has run."""
        return buffer

    def flush(self) -> None:
        """Members do not depend on each other, so all first launches go, and then all second."""
        for turn in itertools.zip_longest(*self._queues):
            alike: dict[Any, list[_Queued]] = {}
            for own in filter(None, turn):
                key = own.launch.function, own.launch.threads, own.launch.floats
                alike.setdefault(key, []).append(own)
            for pack in itertools.chain(*map(_packs, alike.values())):
                self._backend.launch(*(_packed(pack) if len(pack) > 1 else pack[0]))


def _slots(own: _Queued) -> list[Any]:
    """What tells one buffer from another. Those that do not exist go by their place."""
    return [(at,) if b is None else id(b) for at, b in enumerate((*own.inputs, *own.outputs))]


def _packs(launches: Sequence[_Queued]) -> Iterator[list[_Queued]]:
    pack: list[_Queued] = []
    for own in launches:
        slots = {slot for each in (*pack, own) for slot in _slots(each)}
        ints = sum(len(each.launch.ints) + 2 for each in (*pack, own))
        if pack and (len(slots) > _MOST_PACKED_BUFFERS or ints > _MOST_PACKED_INTS):
            yield pack
            pack = []
        pack.append(own)
    yield pack


def _packed(pack: Sequence[_Queued]) -> _Queued:
    first, count = pack[0].launch, len(pack[0].inputs)
    types = (*first.slot_types[:count], *first.slot_types[count + 2 :])
    read, written = dict[Any, Any](), dict[Any, Any]()
    for number, own in enumerate(pack):
        names = (f"{name}[{number}]" for name in (*own.launch.inputs, *own.launch.outputs))
        found = zip(_slots(own), (*own.inputs, *own.outputs), names, types, strict=True)
        entries = [(slot, facts) for slot, *facts in found]
        read |= dict(entries[:count])
        written |= dict(entries[count:])
    read = {slot: facts for slot, facts in read.items() if slot not in written}
    order = [*read, "ints", "floats", *written]
    members = tuple(
        tuple(map(order.index, (*slots[:count], "ints", "floats", *slots[count:])))
        for slots in map(_slots, pack)
    )

    starts, ints, groups = list[int](), list[int](), 0
    for own in pack:
        starts += [groups, 2 * len(pack) + len(ints)]
        ints += own.launch.ints
        groups += own.launch.groups
    inputs, outputs = (
        [[f[n] for f in side.values()] for n in range(3)] for side in (read, written)
    )
    launch = _Packed(
        entry=f"{first.entry}_{zlib.crc32(repr(members).encode()):08x}",
        groups=groups,
        threads=first.threads,
        inputs=tuple(inputs[1]),
        ints=(*starts, *ints),
        floats=first.floats,
        outputs=tuple(outputs[1]),
        function=first.function,
        slot_types=(*inputs[2], *first.slot_types[count : count + 2], *outputs[2]),
        shared=first.shared,
        # No host finds an entry point with constants in the file, and this one is not there.
        constants=(*first.constants, len(pack)),
        members=members,
    )
    return _Queued(launch, inputs[0], outputs[0])
