"""Climbs from the rule's tiling to a faster one. Each candidate costs a compile."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

Changes = dict[str, int]
Clock = Callable[[Changes], float | None]
"""A launch's seconds with these changes to its tiling. None if it is wrong, or fails."""

_STEPS = 5
_REMATCHES = 5
_CLEARLY = 0.97
_LARGEST_TILE = 128 * 256

# A larger tile often pays only with more warps, or with a smaller other side.
_MOVES = (
    *({name: 1} for name in ("ROWS", "COLS", "DEPTH", "num_warps", "num_stages")),
    {"ROWS": 1, "num_warps": 1},
    {"COLS": 1, "num_warps": 1},
    {"ROWS": 1, "COLS": -1},
    {"DEPTH": 1, "num_stages": -1},
)


@dataclass(frozen=True)
class Launch:
    key: tuple[str, str, str]
    """The kernel, the call and the rule's tiling, as the runtime spells them."""
    rule: Mapping[str, int]
    safe: Mapping[str, Sequence[int]]
    """The values that each choice may take, in rising order."""


@dataclass(frozen=True)
class Win:
    changes: Changes
    speedup: float


def search(launch: Launch, clock: Clock) -> Win | None:
    """None if the rule stays."""
    times: dict[frozenset[tuple[str, int]], float] = {}

    def seconds(changes: Changes) -> float:
        key = frozenset(changes.items())
        if key not in times:
            times[key] = clock(changes) or float("inf")
        return times[key]

    best: Changes = {}
    for _ in range(_STEPS):
        step = min([best, *_neighbours(launch, best)], key=seconds)
        if step == best:
            break
        best = step
    # The least of many noisy times flatters its candidate, so the leaders are timed afresh.
    leaders = [key for key in sorted(times, key=times.__getitem__) if times[key] < seconds({})]
    wins = (_rematch(dict(sorted(key)), clock) for key in leaders[:3])
    return next(filter(None, wins), None)


def _neighbours(launch: Launch, changes: Changes) -> Iterator[Changes]:
    current = {**launch.rule, **changes}
    for move, sign in ((move, sign) for move in _MOVES for sign in (1, -1)):
        moved = dict(current)
        for name, direction in move.items():
            way = sign * direction
            beyond = [n for n in launch.safe.get(name, ())[::way] if (n - current[name]) * way > 0]
            if not beyond:
                break
            moved[name] = beyond[0]
        else:
            if moved["ROWS"] * moved["COLS"] <= _LARGEST_TILE:
                yield {name: n for name, n in moved.items() if n != launch.rule[name]}


def _rematch(changes: Changes, clock: Clock) -> Win | None:
    """The two take turns. The candidate's worst time must clearly beat the rule's best."""
    rules, owns = [], []
    for _ in range(_REMATCHES):
        rule, own = clock({}), clock(changes)
        if rule is None or own is None:
            return None
        rules.append(rule)
        owns.append(own)
        if max(owns) > _CLEARLY * min(rules):
            return None
    return Win(changes, median(rules) / median(owns))
