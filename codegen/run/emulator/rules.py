"""Finds, in clang's syntax tree, what C++ for OpenCL allows and Metal does not."""

import re

from nuvecgen.codegen.run.emulator.errors import CompileError

_NODE = re.compile(r"([| `-]*)(\w+) ")
_TYPE = re.compile(r"'([^']*)'(?::'([^']*)')?")  # as written, then without aliases
_LOCATION = re.compile(r"([^\s<]+):(\d+):\d+")
# OpenCL puts a pointee that names no address space in the generic one, or in none in a template.
_NO_ADDRESS_SPACE = re.compile(
    r"__generic\b.*[*&]|^(?:const |volatile )*(?!auto|decltype)\w+(?:<[^<>]*>)? \(?[*&]"
)

_SPELLS_A_TYPE = frozenset(
    {
        *("VarDecl", "ParmVarDecl", "FieldDecl", "TypedefDecl", "TypeAliasDecl"),
        *("CStyleCastExpr", "CXXReinterpretCastExpr", "CXXStaticCastExpr", "CXXConstCastExpr"),
    }
)
_FUNCTIONS = frozenset({"FunctionDecl", "CXXMethodDecl"})
_PROGRAM_SCOPES = frozenset({"TranslationUnitDecl", "NamespaceDecl"})


def check_rules(tree: str) -> None:
    """Raises `CompileError` at the first broken rule in the output of `-ast-dump`."""
    lines = tree.splitlines()
    ancestors: list[str] = []
    made_by_clang = None  # the depth of the implicit declaration being skipped
    for index, line in enumerate(lines):
        node = _NODE.match(line)
        if node is None:
            continue
        depth, kind = len(node[1]) // 2, node[2]
        if made_by_clang is not None and depth > made_by_clang:
            continue
        made_by_clang = depth if kind.endswith("Decl") and " implicit " in line else None
        ancestors[depth:] = [kind]
        if made_by_clang is None and depth:
            following = lines[index + 1] if index + 1 < len(lines) else ""
            if problem := _problem(kind, ancestors[-2], line, following):
                raise CompileError(f"{_location(lines, index)}: error: {problem}")


def _problem(kind: str, parent: str, line: str, following: str) -> str | None:
    if kind == "LambdaExpr":
        return "lambdas need Metal 3.2"
    if kind == "ImplicitCastExpr" and line.endswith("<FloatingCast>"):
        target, source = _type(line).split()[-1], _type(following).split()[-1]
        if target == "__bf16" or (source, target) == ("__bf16", "half"):
            return "bfloat converts implicitly only to float, and no float type converts to it"
    if kind in _SPELLS_A_TYPE or kind in _FUNCTIONS:
        type_ = _type(line).partition("(")[0] if kind in _FUNCTIONS else _type(line)
        # Metal takes a reference to a pointer without one, as MLX's kernels show.
        if _NO_ADDRESS_SPACE.search(type_.replace("*__generic &", "*")):
            return "a pointer or reference needs an address space"
    if kind == "VarDecl" and parent in _PROGRAM_SCOPES and "__constant" not in _type(line):
        return "a program-scope variable must be in the constant address space"
    return None


def _type(line: str) -> str:
    found = _TYPE.search(line)
    return (found[2] or found[1]) if found else "?"


def _location(lines: list[str], index: int) -> str:
    """The dump names a file or a line only when it differs from the one before."""
    file, number = "source.metal", "1"
    for name, digits in _LOCATION.findall("\n".join([*lines[:index], lines[index].split(",")[0]])):
        file, number = file if name == "line" else name, digits
    return f"{file}:{number}"
