"""Shares numbered jobs among processes, which only ever save time.

A job that fails in a worker, or whose worker dies or cannot start, is left to the caller. So errors
are raised in one process, in order, and never have to be pickled.
"""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

_Result = TypeVar("_Result")
Prepare = Callable[[], Callable[[int], _Result]]
"""Is pickled, and runs once in each worker. What it returns does the job of a given number."""

# Starting a worker costs about as much as compiling this many specs.
_JOBS_PER_WORKER = 8
# Each takes 100 MB or more, and a container may see far more cores than it may use.
_MOST_WORKERS = 8


def worthwhile_workers(jobs: int) -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min(cores, jobs // _JOBS_PER_WORKER, _MOST_WORKERS)


@contextmanager
def shared(
    prepare: Prepare[_Result], jobs: int, workers: int
) -> Iterator[Iterator[_Result | None]]:
    """Gives each job's result in order, or None for one that is left to the caller."""
    with ExitStack() as stack:
        pipes: list[Connection] = []
        with suppress(OSError), worker_start():
            while min(workers, jobs) > max(len(pipes), 1):
                pipes.append(start_worker(stack))
        yield _results([pipe for pipe in pipes if sent(pipe, prepare)], jobs)


def _results(idle: list[Connection], jobs: int) -> Iterator[Any]:
    waiting = iter(range(jobs))
    busy: dict[Connection, int] = {}
    done: dict[int, object] = {}
    for wanted in range(jobs):
        while True:
            busy |= {pipe: job for pipe, job in zip(idle, waiting, strict=False) if sent(pipe, job)}
            idle = []
            if wanted not in busy.values():
                break
            ready = wait(list(busy))
            for pipe in [pipe for pipe in busy if pipe in ready]:
                job = busy.pop(pipe)
                with suppress(EOFError, OSError):
                    done[job] = pipe.recv()
                    idle.append(pipe)
        yield done.pop(wanted, None)


def sent(pipe: Connection, message: object) -> bool:
    try:
        pipe.send(message)
    except OSError:
        return False
    return True


@contextmanager
def worker_start() -> Iterator[None]:
    """Sets what a worker must inherit, since it would act too late to set that for itself."""
    with ExitStack() as stack:
        # Python would look in the working folder first, where a `random.py` may be anything.
        if not os.environ.get("PYTHONSAFEPATH"):
            os.environ["PYTHONSAFEPATH"] = "1"
            stack.callback(os.environ.pop, "PYTHONSAFEPATH")
        # A terminal sends Ctrl-C to every process, and each would print a traceback.
        if threading.current_thread() is threading.main_thread():
            stack.callback(
                signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN)
            )
        yield


def start_worker(stack: ExitStack) -> Connection:
    # The one method that every platform has, and that is safe beside threads.
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    stack.enter_context(ours)
    with theirs:
        worker = context.Process(target=_serve, args=(theirs,), daemon=True)
        worker.start()
    stack.callback(worker.join)
    stack.callback(worker.kill)
    return ours


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows does not pass it on.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Graphs are many small objects with no cycles, which the collector would scan in vain.
    gc.set_threshold(100_000)
    with suppress(Exception):
        work = pipe.recv()()
        while True:
            job, result = pipe.recv(), None
            with suppress(Exception):
                result = work(job)
            pipe.send(result)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
