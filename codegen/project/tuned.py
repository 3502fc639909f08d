"""Gives a build's Triton modules those entries of the tuning file that still fit them."""

from __future__ import annotations

from collections.abc import Sequence

from nuvecgen.codegen.compiler import generate
from nuvecgen.codegen.emit.triton.tuning import fingerprint, with_winners
from nuvecgen.codegen.output.tuning import Entry, read_tuning
from nuvecgen.codegen.project.build import Note
from nuvecgen.codegen.project.settings import Settings
from nuvecgen.codegen.spec.library import Library
from nuvecgen.codegen.spec.model import Spec


def timed_module(spec: Spec, library: Library) -> str:
    """The text that `tune` times, whatever a build narrows. Empty if the op has no Triton file."""
    files = generate(spec, library, ["triton"], runtime="shared")
    return files.get(f"triton_ops/{spec.name}.py", "")


class Tuned:
    def __init__(self, settings: Settings, specs: Sequence[Spec], note: Note) -> None:
        self._settings, self._note = settings, note
        self._entries = read_tuning(settings.tuning) if "triton" in settings.targets else []
        self.ops = frozenset(entry.op for entry in self._entries)
        for op in sorted(self.ops - {spec.name for spec in specs}) if settings.is_whole else ():
            self._warn(f"Ignored the entries of `{op}`: no spec makes that op.")

    def written_into(self, module: str, spec: Spec, library: Library) -> str:
        """`module` imports the runtime."""
        timed = timed_module(spec, library) if self._settings.dtypes else module
        fitting: list[Entry] = []
        for entry in sorted((e for e in self._entries if e.op == spec.name), key=lambda e: e.key):
            current = fingerprint(timed, entry.kernel)
            if current is None:
                reason = "the op no longer has that kernel. Tune it again, or delete the entry"
            elif current != entry.fingerprint:
                reason = (
                    "the kernel or its tiling rules changed. Tune it again, or delete the entry"
                )
            elif fingerprint(module, entry.kernel) is None:
                reason = "a build of these dtypes has no kernel of that name"
            else:
                fitting.append(entry)
                continue
            self._warn(f"Ignored `{entry.kernel}` at {entry.call} on {entry.gpu}: {reason}.")
        return with_winners(module, ((e.gpu, e.kernel, e.call, e.rule, e.winner) for e in fitting))

    def _warn(self, message: str) -> None:
        self._note(f"{self._settings.tuning}: warning: {message}")
