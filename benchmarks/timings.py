"""Prints timings as a table, and draws them."""

import html
import json
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from tables import print_header, print_row

OURS = "nuvecgen"
WRONG = "wrong result"

_LEGEND = (
    "Microseconds forward / forward plus backward, in brackets the same as a CUDA graph, "
    "and peak MiB.\n"
)
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#999999")
_LABEL, _PLOT, _BAR = 200, 520, 11


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    forward: float
    both: float
    peak_bytes: int
    replayed_forward: float | None = None
    """As a CUDA graph, if it can be one."""
    replayed_both: float | None = None


@dataclass(frozen=True)
class Result:
    op: str
    rows: int
    width: int
    timings: Mapping[str, Timing | str]
    """By contender. Text says why there is no timing."""


def report(results: Iterable[Result], names: Sequence[str], title: str, stem: Path) -> int:
    """Returns the exit status. The files are kept current, in case the run is cut short."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    print(title, _LEGEND, sep="\n")
    print_header(["Op", "Rows", "Width", *names])
    done = []
    for result in results:
        done.append(result)
        cells = (_cell(result.timings[name]) for name in names)
        print_row([result.op, result.rows, result.width, *cells])
        record = {"title": title, "results": [asdict(result) for result in done]}
        stem.with_suffix(".json").write_text(json.dumps(record, indent=2))
        stem.with_suffix(".svg").write_text(_plot(done, names, title), encoding="utf-8")
    print("\nTheir time over ours, forward plus backward:\n")
    print_header(["Contender", "Calls", "Geometric mean", "Least", "Shapes"])
    for name in (name for name in names if name != OURS):
        for calls, figure in (("eager", "both"), ("replayed", "replayed_both")):
            if ratios := [ratio for result in done if (ratio := _ratio(result, name, figure))]:
                mean = statistics.geometric_mean(ratios)
                print_row([name, calls, f"{mean:.2f}", f"{min(ratios):.2f}", len(ratios)])
    print(f"\nThe plot is {stem.with_suffix('.svg')}.")
    return int(any(isinstance(result.timings[OURS], str) for result in done))


def _cell(timing: Timing | str) -> str:
    if isinstance(timing, str):
        return timing
    cell = f"{timing.forward * 1e6:.0f} / {timing.both * 1e6:.0f}"
    if timing.replayed_forward and timing.replayed_both:
        cell += f" ({timing.replayed_forward * 1e6:.0f} / {timing.replayed_both * 1e6:.0f})"
    return f"{cell}, {timing.peak_bytes / 2**20:.0f}"


def _ratio(result: Result, name: str, figure: str) -> float | None:
    ours, theirs = (getattr(result.timings[own], figure, None) for own in (OURS, name))
    return ours and theirs and theirs / ours


def _plot(results: Sequence[Result], names: Sequence[str], title: str) -> str:
    """A group of bars for each shape, scaled to its slowest."""

    def text(x: float, y: float, words: str, colour: str = "black") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}">{html.escape(words)}</text>'

    colours = dict(zip(names, _COLOURS, strict=False))
    parts = [text(8, 16, title), text(8, 34, "Forward plus backward. Shorter is faster.")]
    parts += [text(8 + 110 * at, 52, f"■ {name}", colours[name]) for at, name in enumerate(names)]
    y = 64
    for result in sorted(results, key=lambda result: (result.op, result.width)):
        parts.append(text(8, y + _BAR, f"{result.op}, {result.rows} by {result.width}"))
        timed = [timing.both for timing in result.timings.values() if isinstance(timing, Timing)]
        for name in names:
            timing, length = result.timings[name], 0.0
            if isinstance(timing, Timing):
                length = _PLOT * timing.both / max(timed)
                box = f'x="{_LABEL}" y="{y}" width="{length:.1f}" height="{_BAR - 1}"'
                parts.append(f'<rect {box} fill="{colours[name]}"/>')
            label = timing if isinstance(timing, str) else f"{timing.both * 1e6:.0f} µs"
            parts.append(text(_LABEL + length + 4, y + _BAR - 2, label, colours[name]))
            y += _BAR
        y += _BAR
    size = f'width="{_LABEL + _PLOT + 80}" height="{y}"'
    style = 'font-family="sans-serif" font-size="10" style="background:white"'
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"]
    return "\n".join(lines)
