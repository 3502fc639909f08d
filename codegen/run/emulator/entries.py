"""Finds a file's entry points and reads the attributes of their parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from nuvecgen.codegen.run.emulator.tokens import Token, closing, outer_level

MAX_BUFFERS = 31

_POSITIONS = frozenset(
    {
        "thread_position_in_grid",
        "thread_position_in_threadgroup",
        "threadgroup_position_in_grid",
        "threadgroups_per_grid",
        "threads_per_grid",
        "threads_per_threadgroup",
        "dispatch_threads_per_threadgroup",
        "thread_index_in_threadgroup",
        "thread_index_in_simdgroup",
        "simdgroup_index_in_threadgroup",
        "simdgroups_per_threadgroup",
        "dispatch_simdgroups_per_threadgroup",
        "thread_index_in_quadgroup",
        "quadgroup_index_in_threadgroup",
        "threads_per_simdgroup",
        "thread_execution_width",
    }
)
_HINTS = frozenset({"maybe_unused", "max_total_threads_per_threadgroup"})


@dataclass(frozen=True)
class Entry:
    function: str  # as C++ names it, with template arguments
    bindings: tuple[str, ...]  # for each parameter, its type in prelude/arguments.h
    span: range  # the tokens of its definition or instantiation
    is_instantiation: bool


class Entries:
    """The entry points by host name, and where the bodies of kernel functions lie."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.by_name: dict[str, Entry] = {}
        self.bodies: list[range] = []
        self._tokens = tokens
        self._templates: dict[str, tuple[str, ...]] = {}
        self._instances: set[str] = set()
        self._scan(0, len(tokens), "")

    def _scan(self, start: int, end: int, namespace: str) -> None:
        tokens = self._tokens
        index = start
        while index < end:
            text = tokens[index].text
            if text == "{":
                opening, index = index, closing(tokens, index)
                head = [tokens[i].text for i in outer_level(tokens, start, opening)]
                if "namespace" in head[:2]:
                    name = "".join(head[head.index("namespace") + 1 :])
                    self._scan(opening + 1, index, f"{namespace}{name}::" if name else namespace)
                else:
                    self._read(range(start, index + 1), opening, namespace)
            elif text == ";":
                self._read(range(start, index + 1), index, namespace)
            index += 1
            if text in "{;" or (text[0] == "#" and start == index - 1):
                start = index

    def _read(self, span: range, head_end: int, namespace: str) -> None:
        """Records the declaration in `span` if it is a kernel or instantiates one."""
        tokens = self._tokens
        head = list(outer_level(tokens, span.start, head_end))
        words = [tokens[index].text for index in head]
        attributes = dict(self._attributes(head))
        if not ({"kernel", "host_name"} & attributes.keys() or "kernel" in words):
            return
        first = tokens[span.start]
        if unknown := attributes.keys() - _HINTS - {"kernel", "host_name"}:
            raise first.error(f"the emulator has no kernel attribute '{min(unknown)}'")
        host_name = "".join(part.strip('"') for part in attributes.get("host_name", ()))

        if words[0] == "template" and words[1] != "<":
            function, bindings = self._instantiation(head, head_end, namespace)
            self._add(host_name or namespace + function, Entry(function, bindings, span, True))
        elif tokens[head_end].text == "{":
            if "(" not in words:
                raise first.error("'kernel' is a keyword in Metal")
            function = words[words.index("(") - 1]
            bindings = self._bindings(head[words.index("(")])
            self.bodies.append(range(head_end, span.stop))
            if words[0] == "template":
                self._templates[namespace + function] = bindings
            else:
                self._add(host_name or namespace + function, Entry(function, bindings, span, False))

    def _add(self, name: str, entry: Entry) -> None:
        if name in self.by_name:
            raise self._tokens[entry.span.start].error(f"two kernels are named '{name}'")
        self.by_name[name] = entry

    def _instantiation(
        self, head: list[int], end: int, namespace: str
    ) -> tuple[str, tuple[str, ...]]:
        """Reads `decltype(f<...>) f<...>` or `void f<...>(parameters)`."""
        tokens = self._tokens
        angles = [index for index in head if tokens[index].text == "<"]
        if not angles:
            raise tokens[head[0]].error("the emulator needs the template arguments written out")
        start = angles[-1] - 1
        while tokens[start - 1].text == "::":
            start -= 2
        end = next((index for index in head if index > angles[-1]), end)
        name = "".join(token.text for token in tokens[start : angles[-1]])
        function = " ".join(token.text for token in tokens[start:end] if token.text[0] != "#")
        if namespace + function in self._instances:
            raise tokens[start].error(f"duplicate explicit instantiation of '{function}'")
        self._instances.add(namespace + function)
        bindings = self._templates.get(namespace + name, self._templates.get(name))
        if bindings is None:
            raise tokens[start].error(f"'{name}' is not a kernel template")
        return function, bindings

    def _attributes(self, indices: Sequence[int]) -> Iterator[tuple[str, list[str]]]:
        """The name and argument tokens of each `[[attribute]]` that starts at one of `indices`."""
        tokens = self._tokens
        for index in indices:
            if tokens[index].text == tokens[index + 1].text == "[":
                for inner in outer_level(tokens, index + 2, closing(tokens, index + 1)):
                    if tokens[inner].text.isidentifier():
                        has_arguments = tokens[inner + 1].text == "("
                        end = closing(tokens, inner + 1) if has_arguments else inner
                        arguments = [token.text for token in tokens[inner + 2 : end]]
                        yield tokens[inner].text, [text for text in arguments if text[0] != "#"]

    def _bindings(self, opening: int) -> tuple[str, ...]:
        tokens = self._tokens
        end = closing(tokens, opening)
        if end == opening + 1:
            return ()
        commas = [i for i in outer_level(tokens, opening + 1, end) if tokens[i].text == ","]
        bindings = []
        slots: list[int] = []
        for before, after in pairwise([opening, *commas, end]):
            where = tokens[before + 1]
            attributes = dict(self._attributes(list(outer_level(tokens, before + 1, after))))
            if unknown := attributes.keys() - _POSITIONS - _HINTS - {"buffer", "function_constant"}:
                raise where.error(f"the emulator has no parameter attribute '{min(unknown)}'")
            if position := attributes.keys() & _POSITIONS:
                bindings.append(f"__emulator::Position<__emulator::{min(position)}>")
                continue
            # Metal gives a buffer without an attribute the first free slot.
            first_free = min(set(range(MAX_BUFFERS + 1)) - set(slots))
            slot = "".join(attributes.get("buffer", [str(first_free)]))
            if not slot.isdecimal() or int(slot) >= MAX_BUFFERS:
                raise where.error(f"a buffer slot is a number below {MAX_BUFFERS}, not '{slot}'")
            if int(slot) in slots:
                raise where.error(f"buffer slot {slot} is used twice")
            slots.append(int(slot))
            bindings.append(f"__emulator::Buffer<{slot}>")
        return tuple(bindings)
