"""Draws trials, and steers them until they have reached both sides of every condition."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from nuvecgen.codegen.graph.node import BATCH, Node, walk
from nuvecgen.codegen.run.evaluator import Array
from nuvecgen.codegen.verify.boundaries import straddling
from nuvecgen.codegen.verify.conditions import Goal, goals
from nuvecgen.codegen.verify.drawing import Drawer
from nuvecgen.codegen.verify.layouts import Layouts, ask_for_examples, leaf_names, needs_layout
from nuvecgen.codegen.verify.settings import (
    Setting,
    constants,
    guessed_calls,
    settings,
    small_examples,
    variations,
    whole_numbers_near,
)
from nuvecgen.codegen.verify.subject import MODES, Subject
from nuvecgen.codegen.verify.trials import INEXACT, TrialEvaluator, Trials, flat

_WORK = 2**19
"""How many values one batch may compute."""
_PARENTS = 4
_PATIENCE = 4
_GENERATIONS_PER_GOAL = 30
_SMALL_SIZE = 9
_SPARE_SETTINGS = 8
"""Tried while no trial is usable."""
_GUESSES_PER_SETTING = 2
"""A guessed list may happen to hide a slip, as a step of 1 does."""


@dataclass(frozen=True)
class Effort:
    trials: int
    """For each set of sizes."""
    size_settings: int
    generations: int
    """Of steering, for all goals together."""
    sizes: tuple[int, int] = (2, 4)
    """The range for dimensions that nothing else decides."""


QUICK, THOROUGH = Effort(192, 2, 80), Effort(512, 3, 600)


@dataclass(frozen=True)
class Batch:
    trials: Trials
    """In each of them `forward` has a finite result."""
    reaches: dict[Goal, Array]
    cost: int
    """How many values one trial computes."""

    def representatives(self, count: int, *, on_edges: bool = False) -> Trials:
        """About `count` trials: first one for each goal, rarest first, then any."""
        allowed = self.trials.is_edge == on_edges
        hits = sorted((np.flatnonzero(mask & allowed) for mask in self.reaches.values()), key=len)
        chosen = dict.fromkeys(int(hit[0]) for hit in hits if len(hit))
        chosen = dict.fromkeys(islice(chosen, 4 * count))
        rest = (int(at) for at in np.flatnonzero(allowed) if at not in chosen)
        return self.trials[np.array([*chosen, *islice(rest, max(count - len(chosen), 1))], int)]


@dataclass(frozen=True)
class Samples:
    batches: list[Batch]
    goals: list[Goal]

    def __bool__(self) -> bool:
        return any(not batch.trials.is_edge.all() for batch in self.batches)

    def has_reached(self, goal: Goal) -> bool:
        return any(batch.reaches[goal].any() for batch in self.batches)


def sample(
    subject: Subject,
    effort: Effort,
    landmarks: Sequence[float] = (),
    sizes: tuple[int, int] | None = None,
) -> Samples:
    return _Sampler(subject, effort, landmarks, sizes).run()


def is_elementwise(subject: Subject, roots: Sequence[Node]) -> bool:
    """Whether one element shows all that there is to see."""
    tensors = (*subject.signature.inputs, *subject.signature.outputs)
    return all(tensor.dims == (BATCH,) for tensor in tensors) and not any(
        node.over or node.op in ("index", "size", "recurrence", "scan", "previous", "argsort")
        for node in walk(roots)
    )


class _Sampler:
    def __init__(
        self,
        subject: Subject,
        effort: Effort,
        landmarks: Sequence[float],
        sizes: tuple[int, int] | None,
    ) -> None:
        self.subject, self.effort, self.generations = subject, effort, effort.generations
        self.outputs = list(subject.overload.outputs)
        self.roots = subject.formulas
        self.goals = goals(self.roots)
        self.is_single = sizes is None and is_elementwise(subject, self.roots)
        self.usual = sizes or ((1, 1) if self.is_single else effort.sizes)

        tests = [test for goal in self.goals for test in goal.tests]
        # A test of one float that compares it with nothing asks whether it is NaN or infinite.
        has_specials = any(len(t.args) == 1 and t.args[0].type.kind in INEXACT for t in tests)
        numbers = [*landmarks, *constants(self.roots)]
        self.drawer = Drawer(subject, numbers, with_specials=has_specials)
        self.batches: list[Batch] = []
        self.reached: set[tuple[Goal, bool]] = set()
        self.fruitless: set[tuple[object, ...]] = set()
        """The searches for other sizes that found no valid call, which are slow to give up."""

        self.layouts = Layouts(subject.spec, subject.signature, self.drawer.dtypes)
        self.calls = small_examples(self.layouts)
        if needs_layout(subject.signature) and not self.calls:
            count = _GUESSES_PER_SETTING * effort.size_settings
            self.calls = guessed_calls(self.layouts, self.usual, count)
            if not self.calls:
                raise ask_for_examples(subject.spec, subject.spec.location, "A check")

    def run(self) -> Samples:
        count = 1 if self.is_single else self.effort.size_settings
        for call in self.calls:
            self._add_batch(Setting.of(call))
        if not needs_layout(self.subject.signature):
            spare = _SPARE_SETTINGS if self.subject.collisions else 0
            for at, setting in enumerate(islice(self._settings(), count + spare), 1):
                self._add_batch(setting)
                if at >= count and any(len(batch.trials) for batch in self.batches):
                    break
        for goal in self.goals:
            if not self._has_reached(goal):
                self._resize_toward(goal)
        return Samples([batch for batch in self.batches if len(batch.trials)], self.goals)

    def _settings(self, near: Sequence[float] = (), moved: Sequence[str] = ()) -> Iterator[Setting]:
        subject = self.subject
        if needs_layout(subject.signature):
            return variations(self.layouts, self.calls, self.drawer.random, near, moved)
        return settings(
            subject.spec,
            subject.signature,
            subject.overload.kinds,
            self.drawer.random,
            self.usual,
            near,
            moved,
        )

    def _has_reached(self, goal: Goal) -> bool:
        return (goal, False) in self.reached or (goal, True) in self.reached

    def _add_batch(self, setting: Setting) -> None:
        cost = self.subject.cost(setting.sizes)
        count = min(max(_WORK // cost, 2), self.effort.trials)
        trials = self.drawer.draw(setting, count)
        trials += self.drawer.draw(setting, count // 2, on_edges=True)
        distances = self._measure(trials, self.goals)[0]
        self._record(trials, distances)

        found = trials
        for goal in self.goals:
            for on_edges in (False, True):
                if (goal, False) not in self.reached and (goal, on_edges) not in self.reached:
                    distance = np.where(trials.is_edge == on_edges, distances[goal], np.inf)
                    hits = self._steer(goal, trials, distance, min(count, 128))
                    if hits:
                        self._record(hits, self._measure(hits, self.goals)[0])
                        found += hits
        batch = self._batch(found, cost)
        if any(map(self.subject.rule, MODES)):
            floats = [
                t.name for t in self.subject.signature.inputs if self.subject.kind(t) in INEXACT
            ]
            more = straddling(batch.trials, batch.reaches, floats, count // 2)
            if self.is_single:
                # A slip may show only where the edges of two conditions meet.
                more += self.drawer.corners(setting, 2 * count)
            if more:
                batch = self._batch(batch.trials + more, cost)
        self.batches.append(batch)

    def _batch(self, trials: Trials, cost: int) -> Batch:
        distances, is_usable = self._measure(trials, self.goals)
        return Batch(trials[is_usable], {g: d[is_usable] == 0 for g, d in distances.items()}, cost)

    def _record(self, trials: Trials, distances: dict[Goal, Array]) -> None:
        for goal, distance in distances.items():
            self.reached |= {
                (goal, bool(edge)) for edge in np.unique(trials.is_edge[distance == 0])
            }

    def _measure(self, trials: Trials, wanted: Sequence[Goal]) -> tuple[dict[Goal, Array], Array]:
        """Each trial's distance from each goal, and whether it is a valid call with a result."""
        conditions = [goal.condition for goal in wanted]
        values = TrialEvaluator(trials).trace([*self.outputs, *conditions])
        is_finite = np.hstack([flat(np.isfinite(values[output])) for output in self.outputs])
        is_usable = is_finite.any(1) & self.subject.admits(trials)
        distances = {}
        for goal in wanted:
            distance = goal.distance(values, trials.is_edge)
            distances[goal] = np.where(is_usable, distance, np.inf)
        return distances, np.asarray(is_usable)

    def _steer(self, goal: Goal, trials: Trials, distance: Array, count: int) -> Trials | None:
        """Breeds from the nearest trials until some meet the goal, or they stop getting nearer."""
        names = {n.name for n in walk([goal.condition]) if n.op in ("input", "given")}
        # Only a condition on params alone may lead them far from their defaults.
        names |= leaf_names(test for test in goal.tests if test.is_host) & {*self.drawer.params}
        names -= self.drawer.fixed
        best, stalled = distance.min(), 0
        for _ in range(_GENERATIONS_PER_GOAL):
            if math.isinf(best) or stalled == _PATIENCE or not self.generations or not names:
                break
            self.generations -= 1
            nearest = np.argsort(distance, kind="stable")[:_PARENTS]
            nearest = nearest[np.isfinite(distance[nearest])]
            children = self.drawer.vary(trials[np.resize(nearest, count)], names)
            trials = trials[nearest] + children
            distance = np.append(distance[nearest], self._measure(children, [goal])[0][goal])
            if distance.min() == 0:
                return trials[np.flatnonzero(distance == 0)[:8]]
            best, stalled = distance.min(), 0 if distance.min() < 0.98 * best else stalled + 1
        return None

    def _resize_toward(self, goal: Goal) -> None:
        """Tries other sizes, and the params that set them, around the numbers that a goal names."""
        names = leaf_names([goal.condition]) - ({*self.drawer.params} - self.drawer.fixed)
        if not names:
            return
        derived = self.subject.signature.derived
        names |= leaf_names(step.value for step in derived if step.target.name in names)
        near = whole_numbers_near(constants([goal.condition]))
        large = [size for size in near if size > _SMALL_SIZE]
        near, attempts = (large, 40) if large else (near, 8)
        search = (*near, *sorted(names))
        if search in self.fruitless:
            return
        self.fruitless.add(search)
        for setting in islice(self._settings(near, sorted(names)), min(attempts, self.generations)):
            self.fruitless.discard(search)
            self.generations -= 1
            if self._measure(self.drawer.draw(setting, 8), [goal])[0][goal].min() == 0:
                self._add_batch(setting)
                return
