"""The right spelling for what NumPy and PyTorch write another way, and for unknown words."""

from __future__ import annotations

import ast
from collections.abc import Collection

from nuvecgen.codegen.elaborate.scope import Scope, describe
from nuvecgen.codegen.errors import nearest, suggestion
from nuvecgen.codegen.graph.dtypes import canonical_dtype
from nuvecgen.codegen.graph.node import BATCH
from nuvecgen.codegen.spec.declarations import CONSTANTS
from nuvecgen.codegen.spec.formula import Formula

REDUCTIONS = ("sum", "mean", "prod", "max", "min", "any", "all")
AXIS_KEYWORDS = ("dim", "axis", "keepdim", "keepdims")

_BY_NAME = "Values broadcast by name, so nothing is transposed, reshaped or unsqueezed."
_LAYOUT = ("T", "mT", "t", "view", "permute", "unsqueeze", "squeeze", "expand", "expand_as")
_CASTS = {"float": "float32", "int": "int32"}

# The nearest name would mislead, or build and be wrong.
_SPELLED_OTHERWISE = {
    "log10": "log(x) / log(10)",
    "ln": "log(x)",
    "conj": "conjugate(z)",
    "round": "round_even(x)` or `round_away(x)",
    "clip": "clamp(x, lo, hi)",
    "square": "x**2",
    "power": "x**p",
    "reciprocal": "1 / x",
    "sinh": "(expm1(x) - expm1(-x)) / 2",
    "cosh": "(exp(x) + exp(-x)) / 2",
    "atan": "atan2(x, 1)",
    "arctan": "atan2(x, 1)",
    "asin": "atan2(x, sqrt(1 - x**2))",
    "acos": "atan2(sqrt(1 - x**2), x)",
    "amax": "max(x, N)",
    "amin": "min(x, N)",
    "var": "mean((x - mean(x, N))**2, N)",
    "std": "sqrt(mean((x - mean(x, N))**2, N))",
    "norm": "sqrt(sum(x**2, N))",
    "einsum": "sum(a * b, K)",
    "detach": "stop_gradient(x)",
    "masked_fill": "where(mask, value, x)",
    "isfinite": "abs(x) < inf",
    "zeros_like": "0",
    "ones_like": "1",
    "len": "N",
    "range": "index(N)",
    "cat": "concat(U, L=a, S=b)",
    **dict.fromkeys(("to", "astype", "type_as"), "cast(x, T)"),
}


def dims_in(scope: Scope, tree: ast.expr) -> list[str]:
    """The dimensions of the values that a part names, as they were declared."""
    names = [part.id for part in ast.walk(tree) if isinstance(part, ast.Name)]
    found = {dim for name in names if name in scope.values for dim in scope.values[name].dims}
    tensors = sorted(scope.spec.inputs, key=lambda tensor: tensor.name not in names)
    order = dict.fromkeys([*(dim for tensor in tensors for dim in tensor.dims), *scope.dims])
    return [dim for dim in order if scope.dims.get(dim) and {*scope.dims[dim]} <= found]


def _dim_at(scope: Scope, operand: ast.expr, axis: ast.expr | None) -> str:
    """The dimension that an axis number probably means. With none, the last."""
    dims, word = dims_in(scope, operand), _short(axis) if axis else "-1"
    if word in scope.dims:
        return word
    at = int(word) if word.removeprefix("-").isdecimal() else -1
    if BATCH in dims and dims.index(BATCH) <= at:
        return BATCH
    return dims[at] if -len(dims) <= at < len(dims) else "N"


def _short(tree: ast.AST) -> str:
    is_short = sum(1 for _ in ast.walk(tree)) < 40
    return ast.unparse(tree) if is_short else "x"


def _having(scope: Scope, operand: ast.expr) -> str:
    dims = dims_in(scope, operand)
    return f" `{_short(operand)}` has [{', '.join(dims)}]." * bool(dims)


def for_reduction(scope: Scope, name: str, call: ast.Call) -> str:
    """For one that does not name its dimensions. The operand is its first argument."""
    if not call.args:
        return f"Write `{name}(x, N)`."
    x, *rest = call.args
    axes = [*rest, *(own.value for own in call.keywords if own.arg in ("dim", "axis"))]
    dims = _dim_at(scope, x, axes[0]) if axes else ", ".join(dims_in(scope, x)) or "N"
    hint = f"Name the dimensions: `{name}({_short(x)}, {dims})`.{_having(scope, x)}"
    if name in ("max", "min") and rest:
        reduced = f"{name}({_short(x)}, {_dim_at(scope, x, None)})"
        pair = f"{name}imum({_short(x)}, {_short(rest[0])})"
        hint = f"`{pair}` is elementwise, and `{reduced}` reduces.{_having(scope, x)}"
    return hint + f" {_BY_NAME}" * any("keep" in (own.arg or "") for own in call.keywords)


def for_method(scope: Scope, call: ast.Call, functions: Collection[str]) -> str:
    """For `torch.exp(x)` and `x.exp()`."""
    if not isinstance(call.func, ast.Attribute):
        return "Only a function's name can be called. For a product, write `a * (b + c)`."
    name, owner = call.func.attr, call.func.value
    root = owner
    while isinstance(root, ast.Attribute):
        root = root.value
    is_module = isinstance(root, ast.Name) and root.id not in (*scope.values, *scope.doubtful)
    bare = ast.Call(ast.Name(name), [*([] if is_module else [owner]), *call.args], call.keywords)
    operand, *rest = bare.args or [ast.Name("x")]
    if name in REDUCTIONS:
        hint = for_reduction(scope, name, bare)
    elif name in (*_LAYOUT, "reshape", "transpose", "contiguous", "flatten"):
        hint = _BY_NAME + _having(scope, operand)
    elif name == "size":
        hint = f"A dimension is its size: `{_dim_at(scope, operand, next(iter(rest), None))}`."
    elif dtype := _CASTS.get(name) or canonical_dtype(name):
        hint = f"Write `cast({_short(operand)}, {dtype})`."
    elif name not in functions:
        hint = for_function(name, functions)
    else:
        callee = scope.context.library.callee(name, scope.spec)
        if callee and any(entry.param.is_axis for entry in callee.params):
            bare = ast.Call(bare.func, [operand, ast.Name(_dim_at(scope, operand, None))], [])
        hint = f"Write `{_short(bare)}`." + (f" Here it is {callee}." if callee else "")
    return f"Functions have bare names. {hint}"


def for_function(name: str, functions: Collection[str]) -> str:
    if name == "float":
        hint = " Integers convert by themselves. Write `-inf` bare, or `cast(x, float32)`."
    elif dtype := _CASTS.get(name) or canonical_dtype(name):
        hint = f" Write `cast(x, {dtype})`."
    elif name in _SPELLED_OTHERWISE:
        hint = f" Write `{_SPELLED_OTHERWISE[name]}`."
    else:
        hint = suggestion(name, functions)
    return f"There is no function `{name}`.{hint}"


def for_syntax(scope: Scope, tree: ast.expr) -> str:
    """For Python that is not a formula."""
    hint = ""
    match tree:
        case ast.BinOp(op=ast.MatMult(), left=a, right=b):
            shared = [dim for dim in dims_in(scope, a) if dim in dims_in(scope, b)] or ["K"]
            product = _short(ast.BinOp(a, ast.Mult(), b))
            hint = f"Write `sum({product}, {shared[-1]})`.{_having(scope, a)}{_having(scope, b)}"
        case ast.Subscript(value=ast.Attribute(value=x, attr="shape"), slice=axis):
            hint = f"A dimension is its size: `{_dim_at(scope, x, axis)}`.{_having(scope, x)}"
        case ast.Subscript(value=x):
            taken = f"take({_short(x)}, {_dim_at(scope, x, None).replace(BATCH, '_')}=i)"
            hint = f"{_BY_NAME} To pick elements, write `{taken}`.{_having(scope, x)}"
        case ast.Attribute(value=x, attr=name):
            hint = _for_attribute(scope, x, name)
        case ast.Compare(ops=[ast.In() | ast.NotIn()]):
            hint = 'Write `kind in ("a", "b")`, or `not (kind in ("a", "b"))`.'
        case ast.Compare():
            hint = "To ask whether an optional input was passed, write `given(bias)`."
        case ast.Tuple():
            hint = "Decimals take a point, as in `0.5`, and each name takes one value."
        case ast.List() | ast.Set():
            hint = "Group with parentheses, and lay values side by side with `stack(P, a, b)`."
    return f"This is not part of the formula language. {hint}".strip()


def _for_attribute(scope: Scope, owner: ast.expr, name: str) -> str:
    if name in (*CONSTANTS, "e"):
        return f"Write `{'exp(1)' if name == 'e' else name}`."
    if name in ("real", "imag"):
        return f"Write `{name}({_short(owner)})`."
    if name in _LAYOUT:
        return _BY_NAME + _having(scope, owner)
    return "Write functions and constants bare, as in `exp(x)`, `sum(x, N)` and `pi`."


def for_name(scope: Scope, name: str, before: str) -> str:
    """For one that has no value. `before` is the text that leads up to it."""
    spec = scope.spec
    for param in (entry.param for entry in spec.params):
        if param.name == name and param.is_dtype:
            return f"`{name}` is a dtype, for use as in `cast(x, {name})`."
        if param.name == name and param.is_axis:
            return f"`{name}` places `{param.options[0]}`. Formulas name the dimension itself."
        if param.kind == "choice" and name in param.options:
            return f'`{name}` is a choice of `{param.name}`. Put it in quotes: `"{name}"`.'
    if scope.is_rule and (tensor := name.partition("_")[2]) in spec.no_grad:
        return f"There is no `{name}`, since `{tensor}` is listed under `no_grad`.{_seeds(scope)}"
    message = f"`{name}` is not defined at this point."
    formulas = filter(None, (spec.forward, *spec.rules(is_complex=False)))
    for formula, assignment in ((own, line) for own in formulas for line in own.assignments):
        for target in (target for target in assignment.targets if target.id == name):
            line = assignment.value.locate(target).line
            return f"{message} It is assigned on line {line}.{_for_later_name(formula, name)}"
    if any(tensor.name == name for tensor in spec.inputs):
        return f"`{name}` is a tensor, and only params and dimensions can decide this."
    known = [*scope.values, *scope.dims, *scope.doubtful, *CONSTANTS, "True", "False"]
    if before.endswith("//") and not nearest(name, known):
        return f"{message} Comments start with `#`."
    if name == "e":
        return f"{message} For a power of e, write `exp(x)`."
    return message + suggestion(name, known) + _seeds(scope)


def _for_later_name(formula: Formula, name: str) -> str:
    paths = {name: [name]}
    for line in formula.assignments:
        if path := next((paths[own] for own in sorted(line.value.mentions) if own in paths), None):
            if any(target.id == name for target in line.targets):
                cycle = " -> ".join(f"`{own}`" for own in (*path, name))
                return f" The cycle {cycle} needs a step between: write `previous({name}, N)`."
            paths |= {target.id: [*path, target.id] for target in line.targets}
    return f" For its value one step earlier, write `previous({name}, N)`."


def _seeds(scope: Scope) -> str:
    seeds = [name for name, value in scope.values.items() if value.node.op == "seed"]
    return f" This rule is given {', '.join(f'`{seed}`' for seed in seeds)}." * bool(seeds)


def for_operands(tree: ast.expr, kinds: Collection[str], allowed: Collection[str]) -> str:
    found = " and ".join(kinds)
    hint = " Bracket each comparison: `(x > 0) & (x < 1)`." if "bool" in allowed else ""
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.BitXor):
        hint = " For a power, write `x**2`."
    if "complex" in kinds:
        hint = " Take `real(z)`, `imag(z)` or `abs(z)`."
    if "text" in kinds:
        hint = " A choice can only be compared."
    return f"Expected {' or '.join(allowed)} here, not {found}.{hint}"


def for_stray_dims(scope: Scope, name: str, found: frozenset[str], declared: frozenset[str]) -> str:
    extra, used = found - declared, scope.spec.forward.mentions if scope.spec.forward else ()
    sources = [t.name for t in scope.spec.inputs if t.name in used and scope.dims_of(t) & extra]
    origin = f", which comes from {', '.join(f'`{own}`' for own in sources)}," * bool(sources)
    return (
        f"`{name}` has {describe(found)}, but is declared with {describe(declared)}. "
        f"Reduce over {describe(extra)}{origin} or add it to the shape."
    )
