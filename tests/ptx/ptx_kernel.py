"""Runs a kernel's PTX over a grid: many blocks at a time, with all of their threads in step."""

import math
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from ptx_memory import SHARED_START, Buffer, Memory
from ptx_parser import names_in, parse
from ptx_threads import PRED, U32, U64, Threads, both, semantics
from ptx_warps import WARP

# Enough to hide the cost of a call to NumPy, and few enough for the registers to stay in cache.
_THREADS_AT_ONCE = 16_384
_BLOCK_WIDE = re.compile(r"bar(?!\.warp)|wgmma")
_WARP_WIDE = re.compile(r"bar|shfl|redux|vote|mma|ldmatrix|stmatrix")
_READING_FIRST_OPERAND = ("st", "cp", "red.", "bar", "wgmma")


class DivergenceError(RuntimeError):
    pass


class _BasicBlock(NamedTuple):
    steps: list  # Each is what to execute, its instruction, and the registers that then die.
    guard: str | None
    targets: tuple  # Where threads go if the guard holds, and if it does not. None returns.
    team: int  # How many threads must enter together. 0 stands for the whole thread block.


class Kernel:
    """Refuses PTX with an unknown instruction anywhere in it, before any of it runs."""

    def __init__(self, ptx):
        self._module = module = parse(ptx)
        self.name, self.parameters = module.entry.name, module.entry.parameters
        self.pointers = module.entry.pointers
        self._locals, self._local_bytes = {}, 0
        for name, size in module.locals.items():
            self._locals[name] = self._local_bytes
            self._local_bytes += size + -size % 16
        self._code = {name: self._decode(function) for name, function in module.functions.items()}

    def launch(self, grid, block_size, shared_bytes, arguments, extents):
        """`arguments` has each parameter's bytes, and `extents` each pointer's name and size."""
        memory, symbols = Memory(), {"global_smem": SHARED_START, **self._locals}
        contents = dict(zip(self.parameters, arguments, strict=True))
        for parameter, (name, size) in zip(self.pointers, extents, strict=False):
            address = memory.map(name, int.from_bytes(contents[parameter], "little"), size)
            contents[parameter] = address.to_bytes(8, "little")
        # NumPy aligns its own arrays for the widest access.
        held = {n: np.array([*c], np.uint8) for n, c in (contents | self._module.tables).items()}
        symbols |= {name: memory.map(name, x.ctypes.data, x.size) for name, x in held.items()}

        constants = {name: np.full((1, 1), address, U64) for name, address in symbols.items()}
        thread = np.arange(block_size, dtype=U32)[None]
        constants |= {"%tid.x": thread, "%laneid": thread % WARP}
        constants["%ntid.x"] = np.full((1, 1), block_size, U32)
        count, at_once = math.prod(grid), _THREADS_AT_ONCE // block_size
        for first in range(0, count, at_once):
            blocks = np.arange(first, min(first + at_once, count))[:, None]
            places = np.unravel_index(blocks, grid, order="F")
            for axis, size, place in zip("xyz", grid, places, strict=True):
                constants[f"%nctaid.{axis}"] = np.full((1, 1), size, U32)
                constants[f"%ctaid.{axis}"] = place.astype(U32)
            shape = (len(blocks), block_size)
            memory.shared = Buffer.private(
                "shared memory", SHARED_START, shared_bytes, blocks.shape
            )
            memory.local = Buffer.private("local memory", 0, self._local_bytes, shape)
            with np.errstate(all="ignore"):
                self._run(self.name, Threads(shape, constants, memory), None)

    def _run(self, function, threads, mask):
        """Threads that branch apart wait their turn, and the earliest in the text go first."""
        code, waiting = self._code[function], {0: mask}
        while waiting:
            ready = (at for at in sorted(waiting) if _has_team(waiting[at], code[at].team))
            if (at := next(ready, None)) is None:
                raise DivergenceError(f"threads of {function} wait for others that never come")
            block, mask = code[at], _simplified(waiting.pop(at))
            self._run_steps(block.steps, threads, mask)
            holds = threads.read(block.guard or "1", PRED)
            for target, condition in zip(block.targets, (holds, ~holds), strict=True):
                going = both(mask, condition)
                if target is not None and going.any():
                    waiting[target] = going | waiting.get(target, False)

    def _run_steps(self, steps, threads, mask):
        try:
            for execute, instruction, dying in steps:
                threads.mask = mask
                if instruction.guard and not (guard := threads.read(instruction.guard, PRED)).all():
                    threads.mask = both(mask, guard)
                if threads.mask is mask or threads.mask.any():
                    execute(threads, instruction)
                for name in dying:
                    threads.registers.pop(name, None)
        except Exception as error:
            error.add_note(f"at `{instruction.opcode}` in {self.name}, from {instruction.line}")
            raise

    def _call(self, threads, instruction):
        *results, name, arguments = instruction.operands
        callee = self._module.functions[name]
        frames = threads.memory.local.data.reshape(math.prod(threads.shape), -1)

        def copy(sources, targets):
            for source, target in zip(sources, targets, strict=True):
                size = min(self._module.locals[source], self._module.locals[target])
                start, other = self._locals[target], self._locals[source]
                frames[:, start : start + size] = frames[:, other : other + size]

        copy(arguments, callee.parameters)
        self._run(name, Threads(threads.shape, threads.constants, threads.memory), threads.mask)
        copy(callee.results, results[0] if results else [])

    def _decode(self, function):
        code, deaths = [], _deaths(function.blocks)
        for at, instructions in enumerate(function.blocks):
            following = at + 1 if at + 1 < len(function.blocks) else None
            steps, guard, targets, team = [], None, (following, None), 1
            for position, instruction in enumerate(instructions):
                opcode = instruction.opcode.removesuffix(".uni")
                if opcode in ("bra", "ret"):
                    target = function.labels[instruction.operands[0]] if opcode == "bra" else None
                    guard, targets = instruction.guard, (target, following)
                    continue
                if opcode == "call" and instruction.operands[-2] not in self._module.functions:
                    raise NotImplementedError(f"the PTX runner lacks {instruction.operands[-2]}")
                execute = self._call if opcode == "call" else semantics(opcode)
                steps.append((execute, instruction, deaths.get((at, position), ())))
                if _BLOCK_WIDE.match(opcode):
                    team = 0
                elif team and _WARP_WIDE.match(opcode):
                    team = WARP
            code.append(_BasicBlock(steps, guard, targets, team))
        return code


def _has_team(mask, team):
    if mask is None or team == 1 or mask.shape[1] == 1:
        return True
    teams = mask.reshape(-1, team or mask.shape[1])
    return (teams == teams[:, :1]).all()


def _simplified(mask):
    if mask is None or mask.all():
        return None
    return mask[:, :1] if (mask == mask[:, :1]).all() else mask


def _deaths(blocks):
    """Where each register that is set and used within one basic block is used last."""
    home, last = {}, {}
    for at, instructions in enumerate(blocks):
        for position, (guard, opcode, operands, bits, _) in enumerate(instructions):
            sets = bits and not guard and not opcode.startswith(_READING_FIRST_OPERAND)
            read = [name for operand in operands[bool(sets) :] for name in names_in(operand)]
            for name in (*read, guard or ""):
                name = name.lstrip("!")
                home[name], last[name] = (at if home.get(name) == at else None), position
            for name in names_in(operands[0]) if sets else ():
                home[name], last[name] = (at if home.get(name, at) == at else None), position
    deaths = defaultdict(list)
    for name, at in home.items():
        deaths[at, last[name]].append(name)
    return deaths
