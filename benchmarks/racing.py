"""Checks and times contenders. Ops compile side by side, and are then timed one at a time."""

import argparse
import contextlib
import multiprocessing
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path

import torch
import triton
from checking import OUR_TOLERANCE, RIVAL_TOLERANCE, agrees
from tables import versions
from timings import OURS, WRONG, Result, Timing

from nuvecgen.codegen.bench.timing import Gpu


@dataclass(frozen=True)
class Runner:
    forward: Callable[[], object]
    both: Callable[[], list[torch.Tensor]]
    """Gives the outputs, then the gradients."""


@dataclass(frozen=True)
class Race(ABC):
    op: str
    rows: int
    width: int

    @abstractmethod
    def start(self, device: str) -> tuple[list[torch.Tensor], Callable[[str], Runner | None]]:
        """The expected results, and how to get each contender that has this op."""

    def run(self, names: Sequence[str], gpu: Gpu, *, is_timed: bool = True) -> Result:
        """A failure takes the place of its own timing, and of no other."""
        timings: dict[str, Timing | str] = dict.fromkeys(names, "no reference")
        with self._failing(timings, *names):
            expected, runner = self.start(gpu.device)
            for name in names:
                with self._failing(timings, name):
                    timings[name] = _timing(name, runner(name), expected, gpu if is_timed else None)
        return Result(self.op, self.rows, self.width, timings)

    @contextlib.contextmanager
    def _failing(self, timings: dict[str, Timing | str], *names: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            print(f"{', '.join(names)}, {self.op} at {self.width}: {error}", file=sys.stderr)
            timings |= dict.fromkeys(names, type(error).__name__)


RIGHT = "right"


def _timing(
    name: str, runner: Runner | None, expected: list[torch.Tensor], gpu: Gpu | None
) -> Timing | str:
    if runner is None:
        return "none"
    if not agrees(runner.both(), expected, OUR_TOLERANCE if name == OURS else RIVAL_TOLERANCE):
        return WRONG
    if gpu is None:
        return RIGHT
    passes = (runner.forward, runner.both)
    eager, peak = [gpu.seconds(work) for work in passes], gpu.peak_bytes(runner.both)
    return Timing(*eager, peak, *(gpu.replay_seconds(work) for work in passes))


def add_race_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("build/gpu"), metavar="DIR")
    parser.add_argument(
        "--jobs", type=int, default=0, help="ops at a time, each in a process of its own"
    )


def title(gpu: Gpu, *packages: str) -> str:
    if gpu.device == "cuda" and (not torch.cuda.is_available() or triton.knobs.runtime.interpret):
        sys.exit("This needs a GPU, and no TRITON_INTERPRET. compare.py counts without one.")
    return (
        f"On {gpu.name}, where a copy moves {gpu.copy_bandwidth / 1e9:.0f} GB/s. "
        f"{versions('torch', 'triton', *packages)}."
    )


def run_races(
    races: Sequence[Race], names: Sequence[str], gpu: Gpu, jobs: int, *, is_timed: bool = True
) -> Iterator[Result]:
    """With `jobs`, a kernel that breaks its CUDA context loses only the rest of its own op."""
    if not jobs:
        yield from (race.run(names, gpu, is_timed=is_timed) for race in races)
        return
    ops, context = (
        list(dict.fromkeys(race.op for race in races)),
        multiprocessing.get_context("spawn"),
    )
    for first in range(0, len(ops), jobs):
        with contextlib.ExitStack() as stack:
            workers = {
                op: stack.enter_context(ProcessPoolExecutor(1, context))
                for op in ops[first : first + jobs]
            }
            own = [race for race in races if race.op in workers]
            checks = [workers[race.op].submit(_run, race, names, gpu, False) for race in own]
            if is_timed:
                wait(checks)
            for race, check in zip(own, checks, strict=True):
                try:
                    worker = workers[race.op]
                    yield (
                        worker.submit(_run, race, names, gpu, True) if is_timed else check
                    ).result()
                except BrokenProcessPool:
                    yield Result(race.op, race.rows, race.width, dict.fromkeys(names, "crashed"))


def _run(race: Race, names: Sequence[str], gpu: Gpu, is_timed: bool) -> Result:
    # Past the usual limit on recompiles, torch.compile would run the later shapes eagerly.
    with torch._dynamo.config.patch(recompile_limit=64):
        result = race.run(names, gpu, is_timed=is_timed)
    # The other workers need the memory.
    with contextlib.suppress(RuntimeError):
        torch.cuda.empty_cache()
    return result
