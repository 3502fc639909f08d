"""Expression text that knows how tightly it binds, so that only needed brackets are printed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate


class Binding(IntEnum):
    CHOICE = 0
    LOGIC = 1
    NOT = 2
    COMPARISON = 3
    BITS = 4
    SUM = 5
    PRODUCT = 6
    SIGN = 7
    POWER = 8
    ATOM = 9


@dataclass(frozen=True)
class Code:
    text: str
    binding: Binding = Binding.ATOM
    operator: str = ""
    is_weak: bool = False
    """It takes its dtype from the operand beside it, as a literal does."""
    constancy: int = 0
    """2 if it has only literals, and 1 if it has capitals besides."""

    def at(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


# Python and C++ rank these differently, so an operand with another operator is always bracketed.
_UNRANKED = {
    **dict.fromkeys(("and", "or", "&&", "||"), (Binding.LOGIC, Binding.NOT)),
    **dict.fromkeys(("&", "|", "^", "<<", ">>"), (Binding.BITS, Binding.SIGN)),
}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_HOLE = re.compile(r"\{(\w+)\}")
_BINARY = re.compile(r"\{(\w+)\} ([-+*/%&|^<>=!]+|and|or) \{(\w+)\}")
_UNARY = re.compile(r"([-~!]|not )\{(\w+)\}")


def number(text: str) -> Code:
    return Code(
        text,
        Binding.SIGN if text.startswith("-") else Binding.ATOM,
        constancy=2 * text[-1].isdigit(),
    )


def long_power(value: object, spelling: str) -> str | None:
    """A power of two with too many digits to be recognised, spelled by its exponent."""
    if type(value) is not int or not 2**40 <= abs(value) <= 2**62 or abs(value).bit_count() != 1:
        return None
    power = spelling.format(abs(value).bit_length() - 1)
    return f"-({power})" if value < 0 else power


def binary(left: Code, operator: str, right: Code) -> Code:
    needs: tuple[int, int]
    if operator in _UNRANKED:
        binding, least = _UNRANKED[operator]
        needs = (binding if left.operator == operator else least, least)
    elif operator in _MIRRORED:
        if _constancy(left) > _constancy(right):
            left, operator, right = right, _MIRRORED[operator], left
        binding, needs = Binding.COMPARISON, (Binding.SUM, Binding.SUM)
    elif operator == "**":
        binding, needs = Binding.POWER, (Binding.ATOM, Binding.SIGN)
    else:
        binding = Binding.SUM if operator in "+-" else Binding.PRODUCT
        needs = (binding, binding + 1)
    text = f"{left.at(needs[0])} {operator} {right.at(needs[1])}"
    return Code(text, binding, operator, constancy=min(_constancy(left), _constancy(right)))


def _constancy(code: Code) -> int:
    """Linters want literals, and then capitals, on the right of a comparison."""
    return code.constancy or int(code.text.isidentifier() and code.text.isupper())


def unary(operator: str, operand: Code) -> Code:
    if operator == "not ":
        return Code(f"not {operand.at(Binding.COMPARISON)}", Binding.NOT)
    return Code(operator + operand.at(Binding.POWER), Binding.SIGN, constancy=_constancy(operand))


def python_choice(condition: Code, chosen: Code, other: Code) -> Code:
    parts = (code.at(Binding.LOGIC) for code in (chosen, condition, other))
    return Code("{} if {} else {}".format(*parts), Binding.CHOICE)


def is_operator(spelling: str) -> bool:
    return bool(_BINARY.fullmatch(spelling) or _UNARY.fullmatch(spelling))


def _is_one_bracket(text: str) -> bool:
    """Whether the first bracket closes last, as it does not in `f(a) + g(b)`."""
    depths = accumulate(1 if bracket == "(" else -1 for bracket in re.findall(r"[()]", text))
    return list(depths).count(0) == 1


def fill(spelling: str, operands: Mapping[str, Code]) -> Code:
    """A spelling is one operator, or one call, with a `{hole}` for each operand."""
    if match := _BINARY.fullmatch(spelling):
        return binary(operands[match[1]], match[2], operands[match[3]])
    if match := _UNARY.fullmatch(spelling):
        return unary(match[1], operands[match[2]])

    def operand(hole: re.Match[str]) -> str:
        before, after = spelling[: hole.start()], spelling[hole.end() :]
        is_argument = before.endswith(("(", ", ")) and after.startswith((")", ","))
        return operands[hole[1]].at(Binding.CHOICE if is_argument else Binding.ATOM)

    is_call = re.fullmatch(r"[\w.:<>]*\(.*\)", spelling) and _is_one_bracket(spelling)
    return Code(_HOLE.sub(operand, spelling), Binding.ATOM if is_call else Binding.CHOICE)


def fill_in_order(spelling: str, operands: Iterable[Code]) -> Code:
    """For a spelling whose holes are `{0}`, `{1}` and so on."""
    return fill(spelling, {str(at): code for at, code in enumerate(operands)})
