"""Numbers that note what is done with them, so that one run of the host becomes a function.

A comparison that steers the run becomes a check, and the function serves all calls that pass.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

_SPELLINGS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
    **{"pow": "**", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
}


class Variable:
    """A value that the function will have."""

    def __init__(self, name: str) -> None:
        self.name = name


class _Returned(Variable):
    def __getitem__(self, at: int) -> Variable:
        return Variable(f"{self.name}[{at}]")


class Symbol(Variable):
    """A number, with its value in this run, and the formula for it unless it is an argument."""

    def __init__(self, trace: Trace, value: Any, formula: str = "", *operands: Any) -> None:
        super().__init__(trace.new_name())
        self.trace, self.value, self.formula, self.operands = trace, value, formula, operands
        self.equal: Any = None
        """What a check has shown it to equal."""

    def __bool__(self) -> bool:
        if isinstance(_known(self), Symbol):
            self.trace.check("{}" if self.value else "not {}", self)
        if self.formula == ("{} == {}" if self.value else "{} != {}"):
            self.trace.identify(*self.operands)
        return bool(self.value)

    def __index__(self) -> int:
        return int(self._fixed())

    def __float__(self) -> float:
        return float(self._fixed())

    def __format__(self, spec: str) -> str:
        return format(self._fixed(), spec)

    def __neg__(self) -> Any:
        return self.trace.number(-self.value, "-{}", self)

    def _fixed(self) -> Any:
        bool(self == self.value)
        return self.value


# The checks of a call let a number pass whose class has one of these names.
class SymInt(Symbol):
    pass


class SymFloat(Symbol):
    pass


def _known(value: Any) -> Any:
    while isinstance(value, Symbol) and value.equal is not None:
        value = value.equal
    return value


def _now(value: Any) -> Any:
    return value.value if isinstance(value, Symbol) else value


def _method(name: str, is_reflected: bool) -> Callable[[Symbol, Any], Any]:
    def method(self: Symbol, other: Any) -> Any:
        if not isinstance(other, Symbol | int | float):
            return NotImplemented
        a, b = map(_known, (other, self) if is_reflected else (self, other))
        value = getattr(operator, name)(_now(a), _now(b))
        if type(_now(a)) is type(_now(b)) is int:
            for own, neutral in (a, b), (b, a):
                if type(neutral) is int and (name, neutral) in (("add", 0), ("mul", 1)):
                    return own
            if a is b and name in ("eq", "ne"):
                return value
        return self.trace.number(value, f"{{}} {_SPELLINGS[name]} {{}}", a, b)

    return method


for _name in _SPELLINGS:
    setattr(Symbol, f"__{_name}__", _method(_name, is_reflected=False))
    setattr(Symbol, f"__r{_name}__", _method(_name, is_reflected=True))


def lifted(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of numbers that takes symbols too, and needs no check of their values."""

    def apply(*operands: Any) -> Any:
        for symbol in operands:
            if isinstance(symbol, Symbol):
                value, holes = function(*map(_now, operands)), ", ".join(["{}"] * len(operands))
                if function in (int, float) and type(symbol.value) is function:
                    return symbol
                formula = f"{symbol.trace.text(function)}({holes})"
                return symbol.trace.number(value, formula, *operands)
        return function(*operands)

    return apply


as_int = lifted(int)
as_float = lifted(float)
smaller = lifted(min)


class Trace:
    """The function's lines: first the checks, which have no effect, and then the calls."""

    def __init__(self) -> None:
        self._count = 0
        self._checks: list[str] = []
        self._calls: list[str] = []
        self._constants: dict[str, Any] = {}
        self._numbers: dict[Any, Any] = {}
        self._written: set[str] = set()

    def new_name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def unpack(self, formula: str, source: Variable, values: Any) -> tuple[Any, ...]:
        """A symbol for each number of a sequence, and a variable for each other entry."""
        kinds = {int: SymInt, float: SymFloat}
        parts = tuple(
            kinds[type(own)](self, own) if type(own) in kinds else Variable(self.new_name())
            for own in values
        )
        names = "".join(f"{part.name}, " for part in parts)
        self._checks.append(f"({names}) = {formula.format(source.name)}")
        return parts

    def number(self, value: Any, formula: str, *operands: Any) -> Any:
        operands = tuple(map(_known, operands))
        if not any(isinstance(own, Symbol) for own in operands):
            return value
        key = formula, *(own.name if isinstance(own, Symbol) else repr(own) for own in operands)
        if key not in self._numbers:
            kind = SymFloat if isinstance(value, float) else SymInt
            self._numbers[key] = kind(self, value, formula, *operands)
        return self._numbers[key]

    def identify(self, a: Any, b: Any) -> None:
        a, b = _known(a), _known(b)
        if a is not b and type(_now(a)) is type(_now(b)) is int:
            # The older one stays, since the newer may have been made from it.
            ages = [int(own.name[1:]) if isinstance(own, Symbol) else 0 for own in (a, b)]
            old, new = (a, b) if ages[0] < ages[1] else (b, a)
            if isinstance(new, Symbol):
                new.equal = old

    def check(self, formula: str, *operands: Any) -> None:
        line = f"if not ({formula.format(*map(self.text, operands))}): return"
        if line not in self._written:
            self._written.add(line)
            self._checks.append(line)

    def call(self, function: Any, *arguments: Any, **keywords: Any) -> Variable:
        texts = [*map(self.text, arguments), *(f"{k}={self.text(v)}" for k, v in keywords.items())]
        result = _Returned(self.new_name())
        self._calls.append(f"{result.name} = {self.text(function)}({', '.join(texts)})")
        return result

    def text(self, value: Any) -> str:
        value = _known(value)
        if isinstance(value, Symbol) and value.formula and value.name not in self._written:
            self._written.add(value.name)
            formula = value.formula.format(*map(self.text, value.operands))
            self._checks.append(f"{value.name} = {formula}")
        if isinstance(value, Variable):
            return value.name
        if type(value) in (tuple, list):
            items = "".join(f"{self.text(item)}, " for item in value)
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if type(value) is dict:
            return f"{{{', '.join(f'{k!r}: {self.text(v)}' for k, v in value.items())}}}"
        if value is None or type(value) in (int, bool, str):
            return f"({value!r})"
        self._constants[f"c{id(value)}"] = value
        return f"c{id(value)}"

    def function(self, parameters: str, result: Any) -> Callable[..., Any]:
        """It gives None where a check fails."""
        returned = self.text(result)

        def lines() -> Iterator[str]:
            yield from (f"def replay({parameters}):", " try:")
            yield from (f"  {line}" for line in self._checks)
            yield " except (ArithmeticError, ValueError): return"
            yield from (f" {line}" for line in (*self._calls, f"return {returned}"))

        exec("\n".join(lines()), self._constants)
        function: Callable[..., Any] = self._constants["replay"]
        return function
