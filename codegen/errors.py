"""Errors that are the user's to mend, with the place in the spec that caused them."""

from __future__ import annotations

import difflib
import errno
import traceback
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_ERRORS = 25
_SHOWN = 120
"""How many characters of a line are shown on each side of the caret."""
_LONGEST_MESSAGE = 2000


@dataclass(frozen=True, order=True)
class Location:
    file: str
    line: int
    column: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def show(self, message: str) -> str:
        """The message, then the line with a caret under this place."""
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[: _LONGEST_MESSAGE // 2]}...{message[-_LONGEST_MESSAGE // 2 :]}"
        before, after = self.text[: self.column - 1], self.text[self.column - 1 :]
        before = _visible("..." * (len(before) > _SHOWN) + before[-_SHOWN:])
        after = _visible(after[:_SHOWN] + "..." * (len(after) > _SHOWN))
        caret = " " * sum(map(_width, before)) + "^"
        return f"{self}: {_visible(message)}\n    {before}{after}\n    {caret}"


def _visible(text: str) -> str:
    """Without the characters that would steer a terminal."""
    shown = (c if c.isprintable() or c == "\n" else " " if c.isspace() else "?" for c in text)
    return "".join(shown)


def _width(char: str) -> int:
    return 0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")


class UserError(Exception):
    """Bad input or usage. The message is all that the user needs to see."""

    exit_status = 2

    @property
    def parts(self) -> Sequence[UserError]:
        """The single errors that it stands for."""
        return (self,)


class SpecError(UserError):
    def __init__(self, location: Location, message: str) -> None:
        super().__init__(location, message)
        self.location = location
        self.message = message

    @property
    def parts(self) -> Sequence[SpecError]:
        return (self,)

    def __str__(self) -> str:
        return self.location.show(self.message)


class SpecErrors(SpecError):
    """Several mistakes in one spec. Its place and message are those of the first."""

    def __init__(self, errors: Sequence[SpecError]) -> None:
        super().__init__(errors[0].location, errors[0].message)
        self.args = (errors,)
        self._errors = errors

    @property
    def parts(self) -> Sequence[SpecError]:
        return self._errors

    def __str__(self) -> str:
        return "\n".join(map(str, self._errors))


class NoValidCall(SpecError):
    """A tool needs a call that the op takes, and the spec has no `examples`."""


class NeedsRule(UserError):
    """A formula has no derivative that can be derived. A graph does not know its place."""


class WrongRuleError(SpecError):
    """A written derivative rule disagrees with the forward formula."""

    exit_status = 1

    def __init__(self, location: Location, message: str, mode: str = "vjp") -> None:
        """`mode` is the rule's key: vjp or jvp."""
        super().__init__(location, message)
        self.mode = mode
        self.args = (location, message, mode)
        self.derived = ""
        """The formula that `forward` gives for the same rule."""

    def __str__(self) -> str:
        lines = "".join(f"\n    {line}" for line in self.derived.splitlines())
        return super().__str__() + (f"\nDerived from `forward`, it would be:{lines}" * bool(lines))


class MissingPackage(UserError):
    """Something needs a package of the `run` extra."""

    def __init__(self, purpose: str, error: ModuleNotFoundError) -> None:
        hint = 'From a clone of nuvecgen, run: pip install ".[run]"'
        super().__init__(f"{purpose} needs `{error.name}`. {hint}")


class InternalError(UserError):
    """A fault of nuvecgen's own. Commands report it as they do a bad spec, and go on."""

    exit_status = 3

    def __init__(self, subject: object, cause: Exception) -> None:
        package, frames = Path(__file__).parent.parent, traceback.extract_tb(cause.__traceback__)
        last = [frame for frame in frames if package in Path(frame.filename).parents][-1]
        place = f"{Path(last.filename).relative_to(package).as_posix()}:{last.lineno}"
        what = "".join(traceback.format_exception_only(cause)).strip()[:_LONGEST_MESSAGE]
        super().__init__(
            f"{subject}: Internal error. This is a bug in nuvecgen, and no mistake of yours. "
            f"Please report it, with the spec and the command.\n    {place}: {_visible(what)}"
        )


@contextmanager
def working_on(subject: object, *expected: type[Exception]) -> Iterator[None]:
    """Turns whatever is neither the user's fault nor the system's into an `InternalError`."""
    try:
        yield
    except Exception as error:
        if isinstance(error, (UserError, OSError, *expected)):
            raise
        # Before Python 3.13, `Path.resolve` reports a loop of links this way.
        cause = error.__context__
        if isinstance(cause, OSError) and cause.errno == errno.ELOOP:
            raise cause from None
        raise InternalError(subject, error) from error


class NoExactMeaning(Exception):
    """A proof or an exact evaluation does not apply to a formula. The message says why."""


class ManyErrors(UserError):
    """Every error of one run, so that they can be mended together."""

    def __init__(self, errors: Sequence[UserError]) -> None:
        messages = (str(part) for error in errors for part in error.parts)
        super().__init__("\n".join(dict.fromkeys(messages)))
        self.exit_status = max(error.exit_status for error in errors)


class Faults:
    """Collects the mistakes of one spec, so that reading can go on past each."""

    def __init__(self, errors: Iterable[SpecError] = ()) -> None:
        self._found = {(error.location, error.message): error for error in errors}

    def __len__(self) -> int:
        return len(self._found)

    def __iter__(self) -> Iterator[SpecError]:
        return iter(sorted(self._found.values(), key=lambda error: error.location))

    def add(self, *errors: SpecError) -> None:
        """Raises them all once there are too many to read."""
        for part in (part for error in errors for part in error.parts):
            if len(self) < _MOST_ERRORS:
                self._found.setdefault((part.location, part.message), part)
        if len(self) >= _MOST_ERRORS:
            self.check()

    @contextmanager
    def kept(self) -> Iterator[None]:
        """A mistake ends the block, and is kept."""
        try:
            yield
        except SpecError as error:
            self.add(error)

    def each(self, read: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        """The results for the items that have no mistake."""
        results = []
        for item in items:
            with self.kept():
                results.append(read(item))
        return results

    def check(self) -> None:
        if errors := list(self):
            raise (errors[0] if len(errors) == 1 else SpecErrors(errors)) from None


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` may be a slip for."""
    by_spelling = {own.lower(): own for own in sorted(known, key=lambda own: (own == word, own))}
    matches = difflib.get_close_matches(word.lower()[:_SHOWN], by_spelling, n=1)
    return by_spelling[matches[0]] if matches else None


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or nothing."""
    return f" Did you mean `{found}`?" if (found := nearest(word, known)) else ""


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
