"""Rewrites a kernel's LLVM IR so that the runtime sees each access, loop and failed check.

clang's own tracing hooks report neither alignment nor block copies, and cannot replace the
pointer, which native/memory.c relies on.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from nuvecgen.codegen.run.emulator.errors import CompileError
from nuvecgen.codegen.run.emulator.ir import size_of, split, value_of

# As in native/memory.c.
_TAG_SHIFT = 48
_FIRST_VARIABLE_TAG = 32

_NAME = r'(?:[\w.$]+|"[^"]*")'
_GLOBAL = re.compile(f"@{_NAME}")
_DEFINITION = re.compile(rf"(@{_NAME}) = ((?:\w+ )*?)(global|constant) (.*)")
_ACCESS = re.compile(r"(  (?:%\S+ = )?(load|store) (?:volatile )?)(.*), align (\d+)(.*)")
_BLOCK_CALL = re.compile(r"  call void @llvm\.mem(cpy|move|set)\.[\w.]+\((.*)\)")
_FIELD_ADDRESS = re.compile(r"  (%\S+) = getelementptr .*, ptr (%[\w.]+), i32 0, i32 \d+$")
_ALIGNMENT = re.compile(r" align (\d+) ")
_TRAP = re.compile(r"@llvm\.ubsantrap\(i8 (\d+)\).*")
_LABEL = re.compile(r"([\w.]+):")

_HOOKS = """
declare ptr @emu_load(ptr, i64, i64)
declare ptr @emu_store(ptr, i64, i64)
declare ptr @emu_volatile_store(ptr, i64, i64)
declare void @emu_copy(ptr, i64, ptr, i64, i64)
declare void @emu_fill(ptr, i64, i8 zeroext, i64)
declare void @emu_loop()
declare void @emu_trap(i32)
"""


@dataclass(frozen=True)
class _Variable:
    symbol: str
    type: str
    is_threadgroup: bool


def instrument(llvm: str) -> str:
    lines = llvm.splitlines()
    variables = list(_variables(lines))
    tagged = {
        variable.symbol: _tagged_pointer(_FIRST_VARIABLE_TAG + index)
        for index, variable in enumerate(variables)
    }
    output = []
    function = _Function()
    for line in lines:
        if line.startswith("define"):
            function = _Function()
        elif line.startswith((" ", "@")) and "@" in line[1:]:
            line = line[0] + _GLOBAL.sub(lambda name: tagged.get(name[0], name[0]), line[1:])
        output.append(function.rewrite(line))
    return "\n".join([*output, _HOOKS, *_describe_kernel(variables), ""])


class _Function:
    """Rewrites the lines of one function, in order."""

    def __init__(self) -> None:
        self._locals: set[str] = set()  # pointers that can only be in bounds
        self._labels: set[str] = set()
        self._checks = 0

    def rewrite(self, line: str) -> str:
        if access := _ACCESS.match(line):
            return self._access(access)
        if " = alloca " in line:
            self._locals.add(line.split()[0])
        elif field := _FIELD_ADDRESS.match(line):
            if field[2] in self._locals:
                self._locals.add(field[1])
        elif block := _BLOCK_CALL.match(line):
            return _block_call(block[1], split(block[2]))
        elif line.startswith("  br "):
            if self._labels.intersection(re.findall(r"label %([\w.]+)", line)):
                return f"  call void @emu_loop()\n{line}"
        elif line.startswith("  call void @llvm.ubsantrap"):
            return _TRAP.sub(r"@emu_trap(i32 \1)", line)
        elif label := _LABEL.match(line):
            self._labels.add(label[1])
        return line

    def _access(self, access: re.Match[str]) -> str:
        start, kind, operands, alignment, rest = access.groups()
        if operands.rpartition(" ")[2] in self._locals:
            return access[0]
        value, pointer = split(operands)
        size = _size_of(split(value, " ")[0])
        kind = "volatile_store" if start.endswith("store volatile ") else kind
        self._checks += 1
        checked = f"%checked.{self._checks}"
        return (
            f"  {checked} = call ptr @emu_{kind}({pointer}, i64 {size}, i64 {alignment})\n"
            f"{start}{value}, ptr {checked}, align {alignment}{rest}"
        )


def _block_call(kind: str, arguments: list[str]) -> str:
    def with_alignment(argument: str) -> str:
        if not argument.startswith("ptr "):
            return argument
        alignment = _ALIGNMENT.search(argument)
        return f"ptr {value_of(argument)}, i64 {alignment[1] if alignment else 1}"

    hook = "emu_fill" if kind == "set" else "emu_copy"
    return f"  call void @{hook}({', '.join(map(with_alignment, arguments[:3]))})"


def _variables(lines: list[str]) -> Iterator[_Variable]:
    for line in lines:
        if definition := _DEFINITION.match(line):
            symbol, linkage, kind, rest = definition.groups()
            if symbol == "@llvm.global_ctors" or "external" in linkage:
                raise CompileError("a program-scope variable needs a constant initializer")
            type_, initializer, *_ = split(split(rest)[0], " ")
            # translate.py asks for threadgroup variables, and no others, to start undefined.
            is_threadgroup = kind == "global" and initializer == "undef"
            if kind == "global" and not is_threadgroup:
                raise CompileError(f"static variable '{_source_name(symbol)}' must be constant")
            yield _Variable(symbol, type_, is_threadgroup)


def _describe_kernel(variables: list[_Variable]) -> Iterator[str]:
    """Defines `emu_kernel`, a `Kernel` of native/runtime.h."""
    record = "{ ptr, i64, i64, ptr }"
    records = []
    for index, variable in enumerate(variables):
        name = _source_name(variable.symbol)
        yield f'@emu_name.{index} = private constant [{len(name) + 1} x i8] c"{name}\\00"'
        records.append(
            f"{record} {{ ptr {variable.symbol}, i64 {_size_of(variable.type)}, "
            f"i64 {int(variable.is_threadgroup)}, ptr @emu_name.{index} }}"
        )
    table = f"[{len(records)} x {record}]"
    yield (
        f"@emu_kernel = constant {{ ptr, i64, {table} }} "
        f"{{ ptr @emu_thread, i64 {len(records)}, {table} [{', '.join(records)}] }}"
    )


def _source_name(symbol: str) -> str:
    """The last identifier in a mangled name, where each is preceded by its length."""
    symbol = re.sub(r"[^\w.]", "", symbol)
    for length in reversed(list(re.finditer(r"\d+", symbol))):
        end = length.end() + int(length[0])
        if end <= len(symbol) and symbol[end:] in ("", "E"):
            return symbol[length.end() : end]
    return symbol


def _tagged_pointer(tag: int) -> str:
    return f"inttoptr (i64 {tag << _TAG_SHIFT | 1 << (_TAG_SHIFT - 1)} to ptr)"


def _size_of(type_: str) -> int | str:
    return size_of(type_) or f"ptrtoint (ptr getelementptr ({type_}, ptr null, i32 1) to i64)"
