"""`nuvecgen tune`: searches each launch of each op, and keeps the winners."""

from __future__ import annotations

import os
from contextlib import closing

from nuvecgen.codegen.bench.command import wishes_for
from nuvecgen.codegen.bench.workload import choose_workload
from nuvecgen.codegen.compiler import why_no_file
from nuvecgen.codegen.emit.triton.linking import inlined
from nuvecgen.codegen.errors import MissingPackage, SpecError, UserError, counted, working_on
from nuvecgen.codegen.output.tuning import read_tuning
from nuvecgen.codegen.project.build import Note
from nuvecgen.codegen.project.selection import select
from nuvecgen.codegen.project.settings import Settings
from nuvecgen.codegen.project.tuned import timed_module
from nuvecgen.codegen.review.wishes import Wishes
from nuvecgen.codegen.spec.library import Library
from nuvecgen.codegen.tune.sandbox import Sandbox
from nuvecgen.codegen.tune.tuner import Tuner

_PATIENCE = 600
"""Seconds for one trial, which may have to compile all of an op's kernels."""


def run_tune(settings: Settings, wishes: Wishes, note: Note) -> int:
    """Saves each launch's result as it comes, and returns the exit status."""
    # Triton reads this when it is imported, and its interpreter's times mean nothing.
    os.environ.pop("TRITON_INTERPRET", None)
    try:
        from nuvecgen.codegen.bench.measure import find_gpu
        from nuvecgen.codegen.tune.trials import Trials
    except ModuleNotFoundError as error:
        raise MissingPackage("`tune`", error) from None
    if (gpu := find_gpu()) is None:
        raise UserError("No GPU was found, and `tune` times kernels on one. Nothing was written.")

    # A damaged file shows here, before any time is spent.
    read_tuning(settings.tuning)
    selection = select(settings, note)
    library = Library(selection.specs, allow_native=settings.allow_native)
    errors, paths, wins = selection.errors, [spec.path for spec in selection.specs], 0
    for fault in errors:
        note(str(fault))
    for spec in selection.specs:
        try:
            with working_on(spec.path):
                own = wishes_for(spec, selection.specs, wishes)
                example = choose_workload(spec, library, own).example
                if not (module := timed_module(spec, library)):
                    why = why_no_file(spec, library, "triton")
                    raise SpecError(spec.location, f"The triton target cannot hold this op: {why}.")
                print(f"{spec.name}  {' '.join(example.settings())}", flush=True)
                trials = Trials(inlined(module), spec.path, paths, settings.allow_native, own, gpu)
                with closing(Sandbox(trials, _PATIENCE)) as sandbox:
                    wins += Tuner(spec.name, module, gpu.name, sandbox, settings.tuning, note).run()
        except UserError as fault:
            errors.append(fault)
            note(f"{spec.name}: {fault}" if type(fault) is UserError else str(fault))
    advice = f" The next build reads {settings.tuning}." if wins else ""
    print(f"{counted(wins, 'tiling')} beat the rules on {gpu.name}.{advice}", flush=True)
    return max((fault.exit_status for fault in errors), default=0)
