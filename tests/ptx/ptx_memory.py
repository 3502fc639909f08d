"""Address spaces that check every access, and the instructions that read and write them."""

import ctypes

import numpy as np
from ptx_floats import flushed
from ptx_integers import OPERATORS
from ptx_parser import names_in
from ptx_threads import F32, S32, S64, TYPES, U32, UNSIGNED, both, instruction, stacked, unpacked

# Each buffer lies alone in a window of addresses, so that no stray access lands in its neighbour.
_WINDOW_BITS = 48
_WIDEST_ACCESS = 16
SHARED_START = 1024


class OutOfBoundsError(IndexError):
    pass


class MisalignedError(ValueError):
    pass


class Buffer:
    """The addresses from `start` to `start + size`, with the bytes behind them."""

    def __init__(self, name, start, size, data, origin):
        self.name, self.start, self.size, self.data, self.origin = name, start, size, data, origin

    @classmethod
    def private(cls, name, start, size, owners):
        """A copy for each block or thread. It starts as NaN, in every float type."""
        stride, count = size + -size % _WIDEST_ACCESS, owners[0] * owners[1]
        origin = start - stride * np.arange(count).reshape(owners)
        return cls(name, start, size, np.full(count * stride, 255, np.uint8), origin)

    def locate(self, addresses, width, mask):
        """The buffer as cells of `width` bytes, and the cell at each address."""
        active = _active(addresses, mask)
        low, high = int(active.min()) - self.start, int(active.max()) - self.start
        if low < 0 or high + width > self.size:
            raise OutOfBoundsError(
                f"{width} bytes at offset {low if low < 0 else high} are outside {self.name}, "
                f"which has {self.size}"
            )
        if np.bitwise_or.reduce(active, axis=None) % width:
            raise MisalignedError(f"a {width}-byte access to {self.name} is misaligned")
        return self.data.view(f"V{width}"), addresses - self.origin >> width.bit_length() - 1


def _active(values, mask):
    if mask is None:
        return values
    values, mask = np.broadcast_arrays(values, mask)
    return values[mask]


class Memory:
    def __init__(self):
        self.shared = self.local = None
        self._windows = {}

    def map(self, name, host_address, size):
        """Gives the kernel some of the host's memory, and returns its address there."""
        window, skew = len(self._windows) + 1, host_address % 256
        origin = (2 * window + 1) << _WINDOW_BITS - 1
        length = skew + size + -(skew + size) % _WIDEST_ACCESS
        data = np.frombuffer((ctypes.c_uint8 * length).from_address(host_address - skew), np.uint8)
        self._windows[window] = Buffer(name, origin + skew, size, data, origin)
        return origin + skew

    def locate(self, space, addresses, width, mask):
        """For each buffer that is touched: its cells, each thread's cell, and which threads."""
        if space == "shared":
            yield *self.shared.locate(addresses, width, mask), mask
            return
        windows = addresses >> _WINDOW_BITS
        active = _active(windows, mask)
        touched = [active.flat[0]] if active.min() == active.max() else np.unique(active)
        for window in touched:
            buffer = self._windows.get(window, self.local if space != "global" else None)
            if buffer is None:
                raise OutOfBoundsError("an address is outside every argument")
            there = mask if len(touched) == 1 else both(mask, windows == window)
            yield *buffer.locate(addresses, width, there), there

    def load(self, space, addresses, width, mask):
        """Threads outside the mask get arbitrary values."""
        values = None
        for cells, index, there in self.locate(space, addresses, width, mask):
            found = cells.take(index, mode="clip")
            values = found if values is None else np.where(there, found, values)
        return values

    def store(self, space, addresses, parts, mask):
        """Each thread writes the last axis of `parts`."""
        width = parts.shape[-1] * parts.itemsize
        values = np.ascontiguousarray(parts).view(f"V{width}")[..., 0]
        for cells, index, there in self.locate(space, addresses, width, mask):
            index, values = np.broadcast_arrays(index, values)
            cells[_active(index, there)] = _active(values, there)


def addresses_of(threads, space, address):
    return threads.read(address.base, S32 if space in ("shared", "local") else S64) + address.offset


# One thread runs at a time, in effect, so orderings and hints to caches change nothing.
_HINTS = (
    r"(?:\.(?:weak|volatile|relaxed|acquire|release|acq_rel|cta|gpu|sys|nc|c[agsv]|w[bt]"
    r"|L1::\w+|L2::\d+B))*"
)
_SPACE = rf"{_HINTS}(?:\.(global|shared|local|param|const)(?:::cta)?)?{_HINTS}"


@instruction(rf"ld{_SPACE}(?:\.v[248])?\.([bsuf]\d+)")
def _load(space, kind):
    dtype = TYPES[kind]

    def execute(threads, instruction):
        results, address = instruction.operands
        names, addresses = names_in(results), addresses_of(threads, space, address)
        values = threads.memory.load(space, addresses, len(names) * dtype.itemsize, threads.mask)
        parts = unpacked(values, dtype)
        for position, name in enumerate(names):
            threads.write(name, parts[..., position], instruction.bits)

    return execute


@instruction(rf"st{_SPACE}(?:\.v[248])?\.([bsuf]\d+)")
def _store(space, kind):
    def execute(threads, instruction):
        address, sources = instruction.operands
        parts = stacked([threads.read(name, TYPES[kind]) for name in names_in(sources)])
        threads.memory.store(space, addresses_of(threads, space, address), parts, threads.mask)

    return execute


@instruction(r"cp\.async\.c[ag]\.shared(?:::cta)?\.global(?:\.L2::\d+B)?")
def _copy():
    def execute(threads, instruction):
        target, source, width, *sizes = instruction.operands
        size, width = threads.read(sizes[0] if sizes else width, U32), int(width, 0)
        if _active(size % width, threads.mask).any():
            raise NotImplementedError("the PTX runner does not copy part of a vector")
        reads, values = both(threads.mask, size != 0), np.zeros((1, 1), f"V{width}")
        if reads.any():
            addresses = addresses_of(threads, "global", source)
            found = threads.memory.load("global", addresses, width, None if reads.all() else reads)
            values = found if reads.all() else np.where(reads, found, values)
        addresses = addresses_of(threads, "shared", target)
        threads.memory.store("shared", addresses, values[..., None], threads.mask)

    return execute


_UPDATES = {name: OPERATORS[name] for name in ("add", "min", "max", "and", "or", "xor")} | {
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
}


@instruction(
    rf"(atom|red){_SPACE}\.({'|'.join(_UPDATES)})(?:\.noftz)?(?:\.v[248])?"
    r"\.(bf16|[bsuf]\d+)(x2)?"
)
def _atomic(opcode, space, name, kind, pairs):
    dtype = TYPES[kind]
    register = U32 if pairs else UNSIGNED[dtype.itemsize]

    def update(*xs):
        if dtype == F32 and space != "shared":
            return flushed(_UPDATES[name](*map(flushed, xs)))
        return _UPDATES[name](*xs)

    def execute(threads, instruction):
        results, address, *sources = [[]] * (opcode == "red") + instruction.operands

        def flat(x):
            return np.broadcast_to(x, threads.shape + x.shape[2:]).reshape(-1, *x.shape[2:])

        operands = [stacked([threads.read(n, register) for n in names_in(s)]) for s in sources]
        operands = [np.ascontiguousarray(flat(operand)).view(dtype) for operand in operands]
        before = np.zeros_like(operands[0])
        addresses = addresses_of(threads, space, address)
        for cells, index, there in threads.memory.locate(
            space, addresses, before[0].nbytes, threads.mask
        ):
            values, index = unpacked(cells, dtype), flat(index)
            active = np.arange(index.size) if there is None else np.flatnonzero(flat(there))
            for turn in _turns(active, index[active]):
                before[turn] = values[index[turn]]
                values[index[turn]] = update(before[turn], *(x[turn] for x in operands))
        for position, result in enumerate(names_in(results)):
            threads.write(result, before.view(register)[:, position].reshape(threads.shape))

    return execute


def _turns(threads, cells):
    """Groups of threads, in order, such that no two of a group share a cell."""
    order = np.argsort(cells, kind="stable")
    ahead = np.arange(order.size) - np.searchsorted(cells[order], cells[order])
    return np.split(threads[order[np.argsort(ahead)]], np.bincount(ahead).cumsum()[:-1])
