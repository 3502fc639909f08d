"""What `patch` did."""

import re
from collections import Counter
from dataclasses import dataclass, field


@dataclass(repr=False)
class Report:
    """Its keys are those of `named_modules`, in which the model itself is "". Prints as a table."""

    replaced: dict[str, str] = field(default_factory=dict)
    """The op that each module now calls."""
    left: dict[str, str] = field(default_factory=dict)
    """Why each of these was left as it is."""
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        counts = Counter(
            (re.sub(r"(?<![^.])\d+(?![^.])", "*", name) or "(model)", f"{verb}: {text}")
            for verb, entries in (("replaced", self.replaced), ("left", self.left))
            for name, text in entries.items()
        )
        if not counts:
            return "\n".join(["Found nothing to replace.", *self.notes])
        rows = [("Module", "Count", "Result"), *((n, str(c), t) for (n, t), c in counts.items())]
        width = max(len(name) for name, _, _ in rows)
        lines = (f"{name:{width}}  {count:>5}  {text}" for name, count, text in rows)
        return "\n".join([*lines, *self.notes])
