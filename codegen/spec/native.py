"""Reads the native text of a spec. Nothing here runs it."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence

from nuvecgen.codegen.errors import SpecError, suggestion
from nuvecgen.codegen.graph.dtypes import kind_of
from nuvecgen.codegen.graph.node import BATCH
from nuvecgen.codegen.graph.primitive import Primitive
from nuvecgen.codegen.spec.model import NativeSpec, Spec
from nuvecgen.codegen.spec.source import Entry, Text

TARGETS = ("triton", "metal")
LANGUAGES = (*TARGETS, "mpmath")
KINDS = ("float", "int", "bool")

_WHOLE_KERNEL = re.compile(r"@triton\.jit|_position_in_grid")
_HOLE = re.compile(r"\{(\w+)\}")
# A file gets only the definitions that it uses, and finds them by the blank lines between them.
_NOT_A_FUNCTION = re.compile(r"(?m)^(?=#|constant |using |typedef )|^(\S.*)?\};?\n(?=\S)")


def read_primitive(spec: Spec, entries: Mapping[str, Entry]) -> Primitive | None:
    """The registry's own text is taken as it is."""

    def strings(entry: Entry) -> dict[str, str]:
        if not entry.is_mapping:
            return {"any": entry.node.value}
        return {key.value: value.node.value for key, value in entry.items("code")}

    def word(key: str) -> str:
        return entries[key].text("a word").value if key in entries else ""

    if "native" not in entries:
        return None
    spellings = {key.value: strings(entry) for key, entry in entries["native"].items("targets")}
    helpers = strings(entries["helpers"]) if "helpers" in entries else {}
    operands = tuple(tensor.name for tensor in spec.inputs)
    return Primitive(spec.name, operands, spellings, helpers, word("combine"), word("identity"))


def read_native(spec: Spec, entries: Mapping[str, Entry]) -> NativeSpec | None:
    if "native" not in entries:
        if "helpers" in entries:
            raise SpecError(entries["helpers"].location, "`helpers` serve a `native` spelling.")
        return None
    native = entries["native"]
    for entry in by_language(native).values():
        if isinstance(entry.node.value, str) and _WHOLE_KERNEL.search(entry.node.value):
            raise SpecError(entry.location, "A whole kernel goes under `source`, beside a `grid`.")
    _check_signature(spec)
    operands = (*(t.name for t in spec.inputs), *(entry.param.name for entry in spec.params))
    spellings = {
        language: _spellings(spec, language, entry, operands)
        for language, entry in by_language(native).items()
    }
    if spellings.keys().isdisjoint(TARGETS):
        raise SpecError(native.location, "`native` needs a spelling for `triton` or `metal`.")
    if (spec.forward is None) == ("mpmath" not in spellings):
        raise SpecError(
            native.location,
            "Say once what this op means, so that it can be checked: write `forward`, or where no "
            "formula can say it, a spelling such as `mpmath: mp.besselj(0, {x})`.",
        )
    helpers = by_language(entries["helpers"]) if "helpers" in entries else {}
    texts = {language: read_helpers(language, entry) for language, entry in helpers.items()}
    return NativeSpec(Primitive(spec.name, operands, spellings, texts), native.location)


def by_language(entry: Entry) -> dict[str, Entry]:
    items = entry.items("one `triton: ...` or `metal: ...` per line")
    return {_known(key, LANGUAGES): value for key, value in items}


def _known(key: Text, known: Sequence[str]) -> str:
    if key.value not in known:
        raise key.error(f"Expected one of {', '.join(known)}.{suggestion(key.value, known)}")
    return key.value


def _check_signature(spec: Spec) -> None:
    if not spec.inputs:
        raise SpecError(spec.location, "`inputs` needs at least one tensor.")
    for tensor in spec.tensors:
        if tensor.axes != (BATCH,) or tensor.default is not None or tensor in spec.outputs[1:]:
            raise SpecError(
                tensor.location,
                "A native op is elementwise: it has one output, no optional input, and the shape "
                "`[...]` throughout. Do the rest in a spec that calls it, or write a whole kernel, "
                "with `source` and `grid`.",
            )
        if "complex" in map(kind_of, spec.choices(tensor.dtype)):
            raise SpecError(tensor.location, "A native op takes no complex numbers.")
    for entry in spec.params:
        if entry.param.kind not in ("float", "int"):
            raise SpecError(entry.location, "A native op's params are `float` or `int`.")
    for expression in spec.sizes.values():
        raise SpecError(expression.locate(), "A native op is elementwise, and has no `sizes`.")


def _spellings(spec: Spec, language: str, entry: Entry, operands: Sequence[str]) -> dict[str, str]:
    """A mapping picks the spelling by the kind of the first input."""
    # Unquoted, a lone `{x}` is a YAML mapping too.
    expected = 'an expression. Quote one that starts with a brace: "{x} + 1"'
    items = entry.items(expected) if entry.is_mapping else []
    if not items or any(value.node.value == "" for _, value in items):
        return {"any": _spelling(language, entry.text(expected), operands)}
    by_kind = {_known(k, KINDS): _spelling(language, v.text(expected), operands) for k, v in items}
    for kind in map(kind_of, spec.choices(spec.inputs[0].dtype)):
        if kind not in by_kind:
            raise SpecError(entry.location, f"This needs a spelling for `{kind}` too.")
    return by_kind


def _spelling(language: str, text: Text, operands: Sequence[str]) -> str:
    holes = [*operands, *(["precise"] if language == "triton" else [])]
    for hole in _HOLE.finditer(text.value):
        if hole[1] not in holes:
            hint = suggestion(hole[1], holes)
            raise text.error(f"`{hole[1]}` is not an input or a param.{hint}", hole.start())
    if not _HOLE.search(text.value):
        raise text.error(f"Write each operand in braces, as in `{{{operands[0]}}}`.")
    line = " ".join(map(str.strip, text.value.strip().splitlines()))
    # The kernel goes on after it, on the same line.
    code = re.sub(r"""("(\\.|[^"\\])*"|'(\\.|[^'\\])*')""", "''", line)
    if re.search(r"//|/\*|;" if language == "metal" else "#", code):
        raise text.error("A spelling is one expression. Put comments and statements in `helpers`.")
    if language != "metal":
        parse_python(text, _HOLE.sub(r"\1", line), "eval")
    return line


def read_helpers(language: str, entry: Entry) -> str:
    text = entry.text("code, in a `|` block")
    if language == "triton":
        for statement in ast.iter_child_nodes(parse_python(text, text.value, "exec")):
            if not (isinstance(statement, ast.FunctionDef) and statement.name.startswith("_")):
                raise text.error(
                    "Triton helpers are functions whose names start with `_`. They can use "
                    "`triton`, `tl` and `libdevice` without an import.",
                    start_of_line(text, getattr(statement, "lineno", 1)),
                )
    elif language == "mpmath":
        parse_python(text, text.value, "exec")
    elif stray := _NOT_A_FUNCTION.search(text.value):
        raise text.error(
            "Metal helpers are functions or structs, with a blank line between them. Put "
            "constants inside them.",
            stray.end(),
        )
    return text.value


def parse_python(text: Text, code: str, mode: str) -> ast.AST:
    try:
        return ast.parse(code, mode=mode)
    except SyntaxError as error:
        position = start_of_line(text, error.lineno or 1)
        raise text.error(f"This is not valid Python: {error.msg}.", position) from None
    except (ValueError, RecursionError, MemoryError):
        raise text.error("Python cannot read this.") from None


def start_of_line(text: Text, line: int) -> int:
    return len(text.value) - len(text.value[text.line_start(line) :].lstrip())
