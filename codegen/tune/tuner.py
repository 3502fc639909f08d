"""Tunes one op at one call, and brings its entries in the tuning file up to date."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nuvecgen.codegen.emit.triton.tuning import fingerprint
from nuvecgen.codegen.errors import UserError
from nuvecgen.codegen.output.tuning import Entry, update_tuning
from nuvecgen.codegen.project.build import Note
from nuvecgen.codegen.tune.sandbox import Sandbox
from nuvecgen.codegen.tune.search import Changes, Launch, Win, search


@dataclass(frozen=True)
class Tuner:
    op: str
    module: str
    gpu: str
    sandbox: Sandbox
    file: Path
    note: Note

    def run(self) -> int:
        """Returns the number of winners."""
        launches, wins = self.sandbox.ask(None), 0
        if not isinstance(launches, list):
            raise UserError(f"It cannot be tuned: {_reason(launches)}.")
        for launch in launches:
            win = search(launch, partial(self._seconds, launch))
            update_tuning(self.file, partial(self._updated, launch, win), self.note)
            verdict = (
                f"{_spelled(win.changes)} is {win.speedup:.2f} times as fast as" if win else ""
            )
            print(f"  {launch.key[0]}: {verdict or 'nothing beat'} {launch.key[2]}", flush=True)
            wins += win is not None
        return wins

    def _seconds(self, launch: Launch, changes: Changes) -> float | None:
        answer = self.sandbox.ask((launch.key, changes))
        if isinstance(answer, float):
            return answer
        if not changes:
            raise UserError(f"`{launch.key[0]}` cannot be timed: {_reason(answer)}.")
        if answer is not False:
            self.note(f"  {launch.key[0]}: Dropped {_spelled(changes)}: {_reason(answer)}.")
            # It may have written anywhere, or left the GPU's context unusable.
            self.sandbox.close()
        return None

    def _updated(self, launch: Launch, win: Win | None, entries: list[Entry]) -> list[Entry]:
        """Also drops this call's entries for code that has since changed."""
        kernel, call, rule = launch.key

        def is_replaced(old: Entry) -> bool:
            if (old.gpu, old.op, old.call) != (self.gpu, self.op, call):
                return False
            is_stale = old.fingerprint != fingerprint(self.module, old.kernel)
            return is_stale or (old.kernel, old.rule) == (kernel, rule)

        kept = [entry for entry in entries if not is_replaced(entry)]
        if win is None:
            return kept
        speedup, code = round(win.speedup, 2), fingerprint(self.module, kernel) or ""
        return [*kept, Entry(self.gpu, self.op, kernel, call, rule, win.changes, speedup, code)]


def _spelled(changes: Changes) -> str:
    return " ".join(f"{name}={value}" for name, value in changes.items())


def _reason(answer: object) -> str:
    if answer is False:
        return "it needs more than this GPU has"
    return str(answer or "it crashed or hung").rstrip(".")
