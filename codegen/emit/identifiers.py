"""Unique ASCII identifiers that stay close to the author's names."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable

from nuvecgen.codegen.schedule.names import UniqueNames


def ascii_name(name: str) -> str:
    """Spells out other scripts: a sigma becomes `sigma`."""

    def spelled(char: str) -> str:
        plain = unicodedata.normalize("NFKD", char)[0]
        if plain.isascii():
            return plain
        words = unicodedata.name(char, "").lower().split()
        return words[-1] if words[:1] == ["greek"] else f"u{ord(char):x}"

    # C++ reserves names with two underscores in a row.
    return re.sub(r"[\W_]+", "_", "".join(map(spelled, name))).strip("_") or "value"


class Identifiers:
    def __init__(self, reserved: Iterable[str], forbidden: str = r"(?!)") -> None:
        self._lasting = set(reserved)
        self._ever = UniqueNames(self._lasting)
        self._forbidden = re.compile(forbidden)
        self._known: dict[Hashable, str] = {}
        self.locals = UniqueNames(())
        """Those that are in scope. A name may be given again once its block has ended."""

    def get(self, key: Hashable, hint: str) -> str:
        """The identifier of `key`, throughout the function."""
        if key not in self._known:
            self._known[key] = self._ever.new(self._stem(hint))
            self._lasting.add(self._known[key])
        return self._known[key]

    def local(self, hints: Iterable[str], is_idle: Callable[[str], bool] = lambda _: False) -> str:
        """The first of the hints that is free or idle, or else the first with a number."""
        stems = [*map(self._stem, hints)]
        self.locals.taken |= self._lasting
        free = (stem for stem in stems if stem not in self.locals.taken or is_idle(stem))
        name = next(free, None) or self.locals.new(stems[0])
        self.locals.taken.add(name)
        self._ever.taken.add(name)
        return name

    def is_lasting(self, name: str) -> bool:
        return name in self._lasting

    def _stem(self, hint: str) -> str:
        stem = ascii_name(hint)
        return f"the_{stem}" if self._forbidden.fullmatch(stem) else stem
