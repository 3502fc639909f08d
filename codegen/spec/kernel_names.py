"""Matches the names in a hand-written kernel with what the spec declares."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from nuvecgen.codegen.errors import SpecError, suggestion
from nuvecgen.codegen.graph.node import BATCH
from nuvecgen.codegen.graph.own_kernel import Taken
from nuvecgen.codegen.spec.model import KernelSpec, Spec
from nuvecgen.codegen.spec.native import parse_python, start_of_line
from nuvecgen.codegen.spec.source import Text

_USUAL_IMPORTS = re.compile(
    r"import (triton|math|triton\.language as tl)|from triton import language as tl"
    r"|from triton\.language\.extra import libdevice"
)


def read_takes(spec: Spec, target: str, kernel: KernelSpec) -> dict[str, Taken]:
    offered, source = _offered(spec, target, kernel), kernel.source
    used = _parameters(source, offered) if target == "triton" else _words(source, offered)
    tensors, takes = {tensor.name: tensor for tensor in spec.inputs}, {}
    choices = [own.param.name for own in spec.params if own.param.kind == "choice"]
    for name, taken, at in used:
        for output in (y for y, x in spec.overwrites.items() if x == taken.of):
            if taken.role in ("pointer", "strides"):
                message = f"`{output}` starts as `{taken.of}`, and may be its memory. Read that."
                raise source.error(message, at)
        if taken.role == "strides" and BATCH in tensors[taken.of].axes:
            message = f"`{taken.of}` has `...`, which no one stride describes. It comes row-major."
            raise source.error(message, at)
        if target == "metal" and taken.role == "param" and name in choices:
            raise source.error(f"Metal has no strings. Test `{name}` under `constants`.", at)
        takes[name] = taken
    for tensor in spec.outputs:
        if (
            Taken("pointer", tensor.name) not in takes.values()
            and tensor.name not in kernel.initial
        ):
            message = f"This kernel never names the output `{tensor.name}`, so it cannot write it."
            raise SpecError(kernel.location, message)
    return takes


def _offered(spec: Spec, target: str, kernel: KernelSpec) -> dict[str, Taken]:
    """A name that the spec declares hides one that is made from another."""
    tensors = [tensor.name for tensor in (*spec.tensors, *kernel.scratch)]
    optional = (tensor.name for tensor in spec.inputs if tensor.default is not None)
    return {
        **{f"{name}_ptr": Taken("pointer", name) for name in tensors},
        **{f"{name}_shape": Taken("shape", name) for name in tensors if target == "metal"},
        **{f"{tensor.name}_strides": Taken("strides", tensor.name) for tensor in spec.inputs},
        **{f"has_{name}": Taken("given", name) for name in optional},
        **{name: Taken("pointer", name) for name in tensors},
        **{dim: Taken("size", dim) for dim in spec.dims if dim.isidentifier()},
        **{variable: Taken("dtype", variable) for variable in spec.dtypes},
        **{p.param.name: Taken("param", p.param.name) for p in spec.params if p.param.is_value},
        **{name: Taken("constant", name) for name in kernel.constants},
    }


def _words(source: Text, offered: dict[str, Taken]) -> Iterator[tuple[str, Taken, int]]:
    code = re.sub(r"//.*|/\*(?s:.*?)\*/", lambda comment: " " * len(comment[0]), source.value)
    if whole := re.search(r"\[\[\s*kernel\s*\]\]|\bkernel\s+void\b|#\s*include", code):
        raise source.error(
            "Give only the kernel's body, as for `mx.fast.metal_kernel`. Its signature is written "
            "for it, and functions go under `helpers`.",
            whole.start(),
        )
    for word in re.finditer(r"(?<![\w.])\w+", code):
        if word[0] in offered:
            yield word[0], offered[word[0]], word.start()


def _parameters(source: Text, offered: dict[str, Taken]) -> Iterator[tuple[str, Taken, int]]:
    arguments = _last_function(source).args

    def position(part: ast.arg) -> int:
        return source.line_start(part.lineno) + part.col_offset

    for other in filter(None, (arguments.vararg, arguments.kwarg, *arguments.kwonlyargs)):
        raise source.error("A kernel's parameters are plain names.", position(other))
    plain = [*arguments.posonlyargs, *arguments.args]
    defaults = dict(zip(reversed(plain), reversed(arguments.defaults), strict=False))
    for own in plain:
        if own.arg in offered:
            yield own.arg, offered[own.arg], position(own)
        elif isinstance(defaults.get(own), ast.Constant):
            yield own.arg, Taken("literal", ast.unparse(defaults[own])), position(own)
        else:
            hint = suggestion(own.arg, offered) or " Give its formula under `constants`."
            if "stride" in own.arg:
                hint = " Tensors come row-major. For an input's own strides, take `x_strides`."
            message = f"`{own.arg}` is no tensor, dimension, param or constant of this spec.{hint}"
            raise source.error(message, position(own))


def _last_function(source: Text) -> ast.FunctionDef:
    functions: list[ast.FunctionDef] = []
    for statement in ast.iter_child_nodes(parse_python(source, source.value, "exec")):
        at = start_of_line(source, getattr(statement, "lineno", 1))
        if isinstance(statement, ast.FunctionDef):
            decorators = [ast.unparse(own).partition("(")[0] for own in statement.decorator_list]
            if decorators != ["triton.jit"]:
                message = "Each function has `@triton.jit`, and no other decorator."
                raise source.error(f"{message} Give tile sizes under `constants`.", at)
            if statement.name in (function.name for function in functions):
                raise source.error(f"`{statement.name}` is defined twice.", at)
            functions.append(statement)
        elif not _USUAL_IMPORTS.fullmatch(ast.unparse(statement)):
            raise source.error(
                "`source` holds `@triton.jit` functions, with the kernel last. They can use "
                "`triton`, `tl` and `libdevice`. Give numbers under `constants`.",
                at,
            )
    if not functions:
        raise source.error("`source` needs a `@triton.jit` function.")
    return functions[-1]
