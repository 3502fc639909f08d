"""`nuvecgen bench`: picks the calls, has them measured, and prints the figures."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nuvecgen.codegen.bench.workload import choose_workload
from nuvecgen.codegen.errors import MissingPackage, UserError, working_on
from nuvecgen.codegen.graph.node import dim_name
from nuvecgen.codegen.project.selection import select
from nuvecgen.codegen.project.settings import Settings
from nuvecgen.codegen.review.traffic import Bytes
from nuvecgen.codegen.review.wishes import Wishes, name_in
from nuvecgen.codegen.spec.library import Library
from nuvecgen.codegen.spec.model import Spec

JSON_VERSION = 1

Figures = Mapping[str, Any]
Rows = Mapping[str, Callable[[Figures], object]]

_COUNTED: Rows = {
    "Predicted time": lambda own: _followed(_microseconds, own["predicted_seconds"]),
    "Bound by": lambda own: _followed(str, own["bound"]),
    "Bytes moved": lambda own: _followed(lambda count: Bytes(count=count), own["bytes"]),
    "Minimum": lambda own: Bytes(count=own["least_bytes"]),
    "Launches": lambda own: " + ".join([str(own["launches"]), *own["torch_ops"]]),
    "Registers": lambda own: own["registers"],
    "Spilled bytes": lambda own: own["spill_bytes"],
    "Access width": lambda own: _followed("{} bits".format, own["access_bits"]),
    "Instructions per element": lambda own: _followed(
        "{:.1f}".format, own["instructions_per_element"]
    ),
}
_TIMED: Rows = {
    "Time": lambda own: _microseconds(own["seconds"]),
    "Minimum bytes": lambda own: Bytes(count=own["least_bytes"]),
    "Share of copy bandwidth": lambda own: f"{own['share_of_copy']:.0%}",
    "Peak memory": lambda own: Bytes(count=own["peak_bytes"]),
}


def run_bench(
    settings: Settings, wishes: Wishes, note: Callable[[str], None], *, as_json: bool
) -> int:
    """Prints each op's figures as they come, and returns the exit status."""
    # Triton reads this when it is imported, and its interpreter neither compiles nor is fast.
    os.environ.pop("TRITON_INTERPRET", None)
    try:
        from nuvecgen.codegen.bench.measure import conditions, find_gpu, measure
    except ModuleNotFoundError as error:
        raise MissingPackage("`bench`", error) from None

    selection, gpu = select(settings, note), find_gpu()
    library = Library(selection.specs, allow_native=settings.allow_native)
    errors = selection.errors
    for fault in errors:
        note(str(fault))
    header = conditions(gpu)
    results: list[Figures] = []
    for spec in selection.specs:
        try:
            with working_on(spec.path):
                own = wishes_for(spec, selection.specs, wishes)
                workload = choose_workload(spec, library, own)
                figures = measure(workload, gpu)
        except UserError as fault:
            errors.append(fault)
            note(f"{spec.name}: {fault}" if type(fault) is UserError else str(fault))
            continue
        example = workload.example
        sizes = {dim_name(dim): size for dim, size in example.sizes.items()}
        call = {"sizes": sizes, "dtypes": example.dtypes, "params": example.params}
        given = (tensor for tensor in spec.inputs if tensor.name not in example.omitted)
        call["shapes"] = {tensor.name: example.shape(tensor) for tensor in given}
        if not as_json:
            lines = [] if results else [_preamble(header)]
            lines += ["", f"{spec.name}  {' '.join(example.settings())}"]
            print(*lines, *_table(figures, _TIMED if gpu else _COUNTED), sep="\n", flush=True)
        results.append({"op": spec.name, **call, "elements": workload.elements, **figures})
    if as_json:
        report = {"version": JSON_VERSION, **header, "ops": results, "errors": [*map(str, errors)]}
        print(json.dumps(report, indent=2), flush=True)
    return max((fault.exit_status for fault in errors), default=0)


def wishes_for(spec: Spec, specs: Sequence[Spec], wishes: Wishes) -> Wishes:
    """A size or a param that only other specs have is for them. One that none has is an error."""

    def names(spec: Spec) -> set[str]:
        params = (declared.param.name for declared in spec.params)
        return {*map(dim_name, spec.dims), *(tensor.name for tensor in spec.inputs), *params}

    foreign = set().union(*map(names, specs)) - names(spec)

    def own(words: Sequence[str]) -> list[str]:
        return [word for word in words if name_in(word) not in foreign]

    return Wishes(own(wishes.sizes), own(wishes.params), wishes.dtypes)


def _followed(layout: Callable[[Any], object], figure: object) -> object:
    return "too long to count" if figure is None else layout(figure)


def _microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} us"


def _preamble(header: Figures) -> str:
    if header["method"] == "timed":
        bandwidth = header["copy_bytes_per_second"] / 1e9
        return f"Timed on {header['device']}, where a copy moves {bandwidth:.0f} GB/s."
    return (
        "No GPU was found. These are predictions for an H100, not timings.\n"
        f"They come from code that Triton {header['triton']} compiled for {header['device']}, "
        "and leave out the host's time."
    )


def _table(figures: Figures, rows: Rows) -> list[str]:
    passes = {name: own for name, own in figures.items() if own is not None}
    cells = {"": [name.capitalize() for name in passes]}
    cells |= {label: [str(cell(own)) for own in passes.values()] for label, cell in rows.items()}
    width = 3 + max(len(cell) for row in cells.values() for cell in row)
    return [
        f"  {label:<24}" + "".join(cell.rjust(width) for cell in row)
        for label, row in cells.items()
    ]
