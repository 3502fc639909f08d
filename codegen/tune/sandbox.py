"""A process for trials. A bad kernel can crash Triton, hang, or leave a GPU's context unusable."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any

from nuvecgen.codegen.project.workers import sent, start_worker, worker_start


class Sandbox:
    def __init__(self, prepare: Callable[[], Callable[[Any], Any]], patience: float) -> None:
        self._prepare, self._patience = prepare, patience
        self._stack = ExitStack()
        self._pipe: Connection | None = None

    def ask(self, job: object) -> Any:
        """None if the job raised, its process died, or `patience` seconds went by."""
        if self._pipe is None:
            with worker_start():
                self._pipe = start_worker(self._stack)
            sent(self._pipe, self._prepare)
        with suppress(EOFError, OSError):
            if sent(self._pipe, job) and self._pipe.poll(self._patience):
                return self._pipe.recv()
        self.close()
        return None

    def close(self) -> None:
        """The next job gets a new process."""
        self._stack.close()
        self._pipe = None
