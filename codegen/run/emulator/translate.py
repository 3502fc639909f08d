"""Respells preprocessed Metal as C++ for OpenCL, keeping every token on its line."""

import re
from collections.abc import Mapping
from itertools import pairwise

from nuvecgen.codegen.run.emulator.entries import Entries
from nuvecgen.codegen.run.emulator.tokens import Token, closing, outer_level, tokenize

# Words that mean something else in OpenCL.
_OPENCL_WORDS = (
    *("global", "local", "generic", "pipe", "read_only", "write_only", "read_write", "vec_step"),
    *("atomic_int", "atomic_uint", "atomic_float", "atomic_long", "atomic_ulong", "atomic_half"),
)
_SPELLINGS = {
    # Only __global data can be a static in a template, so device memory takes __local.
    "device": "__local",
    "threadgroup": "__global",
    "constant": "__constant",
    "thread": "__private",
    "kernel": "inline",  # so that only the entry point that is asked for becomes code
    **{word: f"{word}_in_metal" for word in _OPENCL_WORDS},
}
_ABSENT = (
    *("double", "goto", "new", "virtual", "dynamic_cast", "typeid", "register", "thread_local"),
    *("throw", "try", "packed_bool2", "packed_bool3", "packed_bool4"),
)
_REFUSED = {
    **{word: f"Metal has no '{word}'" for word in _ABSENT},
    **{word: f"'{word}' is a keyword in Metal" for word in ("vertex", "fragment")},
}
_FLOAT_LITERAL = re.compile(
    r"(0x[\da-f.']+p[+-]?\d+|[\d']*\.[\d']*(?:e[+-]?\d+)?|[\d']+e[+-]?\d+)(bf|[fhl]?)", re.I
)
_THREADGROUP_STORAGE = "static __attribute__((loader_uninitialized)) __global"
_LIBRARY_MARK = "#pragma emulator standard_library"


class Translation:
    """One Metal file, from which the source for any one entry point can be had."""

    def __init__(self, preprocessed: str, constants: Mapping[int, float] | None = None) -> None:
        self._constants = constants or {}
        self._tokens = tokenize(preprocessed)
        self._has_library = _LIBRARY_MARK in preprocessed
        entries = Entries(self._tokens)
        self.entries = entries.by_name
        self._bodies = entries.bodies
        self._classes = {b.text for a, b in pairwise(self._tokens) if a.text in ("struct", "class")}
        self._words = self._respell_all()

    def source(self, name: str) -> str:
        """The file without the other instantiations, and with `emu_thread` to run `name`."""
        chosen = self.entries[name]
        words = self._words.copy()
        for entry in self.entries.values():
            if entry.is_instantiation and entry is not chosen:
                for index in entry.span:
                    if not words[index].startswith("#"):
                        words[index] = ""
        function = " ".join(_SPELLINGS.get(word, word) for word in chosen.function.split())
        call = f"__emulator::invoke<{', '.join(chosen.bindings)}>(&{function});"
        words[chosen.span[-1]] += f' extern "C" void emu_thread() {{ {call} }}'
        pieces = (
            token.space_before + word for token, word in zip(self._tokens, words, strict=True)
        )
        # Dropping the blanks keeps a message about a macro's expansion short.
        return re.sub(r"(?<=\S) {2,}", " ", "".join(pieces)) + "\n"

    def _respell_all(self) -> list[str]:
        tokens = self._tokens
        words: list[str] = []
        while (index := len(words)) < len(tokens):
            if tokens[index].text == "[" and self._text(index + 1) == "[":
                attribute = tokens[index : closing(tokens, index) + 1]
                words += [token.text if token.text[0] == "#" else "" for token in attribute]
                if any(token.text == "kernel" for token in attribute):
                    words[index] = self._kernel_keyword(index)
                elif attribute[2].text == "function_constant" and self._text(len(words)) == ";":
                    words[index] = self._function_constant(attribute[4])
            else:
                words.append(self._respell(index))
        return words

    def _respell(self, index: int) -> str:
        token = self._tokens[index]
        text = token.text
        if text in _REFUSED:
            raise token.error(_REFUSED[text])
        if text == "long" == self._text(index + 1):
            raise token.error("Metal has no 'long long'")
        if text == "metal" and not self._has_library:
            raise token.error("namespace 'metal' needs #include <metal_stdlib>")
        if text == "kernel":
            return self._kernel_keyword(index)
        if text == "threadgroup" and self._declares_storage(index):
            if not any(index in body for body in self._bodies):
                raise token.error("a threadgroup variable can be declared only in a kernel")
            return _THREADGROUP_STORAGE
        if text == "thread" and self._qualifies_default_constructor(index):
            return ""  # or clang could not construct a member with it
        if text[0].isdigit() or (text[0] == "." and len(text) > 1):
            return self._number(index)
        return _SPELLINGS.get(text, text)

    def _kernel_keyword(self, index: int) -> str:
        entries = self.entries.values()
        instantiates = any(entry.is_instantiation and index in entry.span for entry in entries)
        return "" if instantiates else _SPELLINGS["kernel"]

    def _function_constant(self, index: Token) -> str:
        if not index.text.isdecimal():
            raise index.error(f"a function constant's index is a number, not '{index.text}'")
        value = self._constants.get(int(index.text), 0)
        return f"= {value.hex()}f" if isinstance(value, float) else f"= {int(value)}"

    def _number(self, index: int) -> str:
        token = self._tokens[index]
        literal = _FLOAT_LITERAL.fullmatch(token.text)
        if literal is None:
            if "ll" in token.text.lower():
                raise token.error("Metal has no 'long long'")
            return token.text
        digits, suffix = literal[1], literal[2].lower()
        if suffix == "l":
            raise token.error("Metal has no 'long double'")
        return f"bfloat({digits}f)" if suffix == "bf" else digits + (suffix or "f")

    def _qualifies_default_constructor(self, index: int) -> bool:
        name, *brackets = (self._text(index - back) for back in (3, 2, 1))
        return brackets == ["(", ")"] and name in self._classes

    def _declares_storage(self, index: int) -> bool:
        """Whether this `threadgroup` begins a variable, rather than a pointer or a qualifier."""
        named = False
        for later in outer_level(self._tokens, index + 1, len(self._tokens)):
            text = self._text(later)
            if text in ("*", "&", "(", ")", ">", "{"):
                return False
            if text in (";", "[", ",", "="):
                return named
            named = named or text.isidentifier()
        return False

    def _text(self, index: int) -> str:
        return self._tokens[index].text if index < len(self._tokens) else ""
