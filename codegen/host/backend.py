"""What the manifest's interpreter needs from an array library, and from a way to launch kernels."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from nuvecgen.codegen.host.dims import Shape

_ENTRY_POINTS = r"^#ifndef NUVECGEN_NO_ENTRY_POINTS$(?s:.*)^#endif$"
_FUNCTION = (
    r"^template <int ITEMS.*\n(?: .*\n)*inline void (?!{}\()\w+\(\n"
    r"(?: .*,\n)* +uint thread_index\) .\n(?:(?: .*|#.*)?\n)*.$"
)


class Variant(NamedTuple):
    """One way for an entry point to call its function. All are Metal's text."""

    condition: str
    ints: tuple[str, ...]
    function: str


@dataclass(frozen=True)
class Launch:
    """One dispatch, with every expression evaluated."""

    entry: str
    groups: int
    threads: int
    inputs: tuple[str, ...]
    ints: tuple[int, ...]
    floats: tuple[float, ...]
    outputs: tuple[str, ...]
    function: str
    """The inline function that the entry point calls, with its template arguments."""
    slot_types: tuple[str, ...]
    """The Metal type of each slot's elements."""
    shared: int
    """How many `long`s of threadgroup memory the function takes."""
    constants: tuple[int, ...] = ()
    """The last of the function's arguments, which the file's own entry point leaves to run time."""
    variants: tuple[Variant, ...] = ()
    """Where only the entry point knows the strides: it takes the first whose condition holds."""
    strided: frozenset[int] = frozenset()
    """The slots that those take with any strides."""
    copies: tuple[str, ...] = ()
    """If all that it does is to copy inputs that its outputs overwrite, those inputs."""
    needs_device: bool = False
    """Whether its inputs should be `device` pointers."""
    log_size: int = 0
    """If all that it does is to set elements of its one output, the most that a thread sets."""

    def header(self, source: str) -> str:
        """The file without entry points, comments and other launches' functions. Lines keep their
        numbers. MLX copies and hashes this text in every call, and PyTorch takes only ASCII."""
        own = self.function.partition("<")[0].rpartition("::")[2]
        for unused in (_ENTRY_POINTS, _FUNCTION.format(own), r"^ *//.*"):
            source = re.sub(unused, lambda m: "\n" * m[0].count("\n"), source, flags=re.MULTILINE)
        return source

    def body(self, slots: Sequence[str], group: str, thread: str) -> str:
        """What an entry point does, given the text of its arguments."""
        lines = [f"using namespace {self.function.partition('::')[0]};"]
        lines += [f"threadgroup long shared[{self.shared}];"] if self.shared else []
        arguments = [*slots, *["shared"] * bool(self.shared), group, thread]
        if not self.variants:
            return "\n".join([*lines, f"{self.function}(", ",\n".join(arguments) + ");"])
        arguments[len(self.inputs)] = "&ints[0]"
        blocks = (
            f"if ({condition}) " * bool(condition)
            + f"{{\nconst long ints[] = {{{', '.join(ints)}}};\n"
            + f"{function}({', '.join(arguments)});\n}}"
            for condition, ints, function in self.variants
        )
        return "\n".join([*lines, " else ".join(blocks)])

    def alone(self, source: str) -> str:
        """The file with this launch's entry point, `entry`, and no other."""
        first = len(self.inputs)
        spaces = [*["device const"] * first, "constant", "constant"]
        spaces += ["device"] * len(self.outputs)
        slots = [f"slot_{at}" for at in range(len(spaces))]
        parameters = [
            *map("{} {}* {} [[buffer({})]]".format, spaces, self.slot_types, slots, count()),
            "uint group [[threadgroup_position_in_grid]]",
            "uint thread_index [[thread_index_in_threadgroup]]",
        ]
        return (
            f"{self.header(source)}using namespace {self.function.partition('::')[0]};\n"
            f"[[kernel]] void {self.entry}({', '.join(parameters)}) {{\n"
            f"{self.body(slots, 'group', 'thread_index')}\n}}\n"
        )


def row_major(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        strides[axis] = strides[axis + 1] * shape[axis + 1]
    return tuple(strides)


class ArrayLibrary(ABC):
    """NumPy, MLX or PyTorch. Dtypes go by NumPy's names."""

    module: Any
    array_type: Any
    noun: str
    """What error messages call an array."""

    @abstractmethod
    def dtype(self, name: str) -> Any: ...

    @abstractmethod
    def dtype_name(self, array: Any) -> str: ...

    @abstractmethod
    def checked(self, name: str, array: Any) -> Any:
        """An argument as the library's plain array. Raises if kernels cannot reach it."""

    @abstractmethod
    def filled(self, number: Any, shape: Shape, dtype: str) -> Any: ...

    @abstractmethod
    def sum(self, array: Any, axes: Shape, shape: Shape, dtype: str) -> Any:
        """Sums over the axes, then reshapes, and rounds once."""


class Backend(ArrayLibrary):
    """Runs one `.metal` file. A buffer is whatever the back end uses for memory that kernels see.

    A launch may write only part of a buffer, and may read what earlier launches left there.
    """

    planner: Any = None
    """A subclass of `Work` to plan with, in place of that."""

    @abstractmethod
    def bind(self, array: Any) -> tuple[Any, Shape]:
        """The array as a buffer that kernels only read, and its strides in elements."""

    @abstractmethod
    def row_major(self, array: Any, aligned: Shape, shape: Shape) -> Any:
        """Reshaped to `aligned`, and broadcast. It is the array itself if that is so already."""

    @abstractmethod
    def allocate(self, shape: Shape, dtype: str, is_zeroed: bool) -> Any:
        """A row-major buffer."""

    @abstractmethod
    def launch(self, launch: Launch, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """A buffer that does not exist is None."""

    @abstractmethod
    def view(self, buffer: Any, shape: Shape, strides: Shape, offset: int = 0) -> Any:
        """An array over what the buffer holds now. Strides and offset count elements."""

    def can_write(self, arrays: Iterable[Any]) -> bool:
        """Whether what is made from these arrays may go into part of an existing one."""
        return True

    def result(self, buffer: Any) -> Any:
        """All of an allocated buffer, as an array."""
        return buffer
