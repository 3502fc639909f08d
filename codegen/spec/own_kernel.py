"""Reads the keys of a whole hand-written kernel, under `native`. Nothing here runs its text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from nuvecgen.codegen.errors import SpecError, nearest, suggestion
from nuvecgen.codegen.graph.dtypes import kind_of
from nuvecgen.codegen.graph.function import Tensor
from nuvecgen.codegen.spec import declarations
from nuvecgen.codegen.spec.formula import Expression, parse_expression
from nuvecgen.codegen.spec.kernel_names import read_takes
from nuvecgen.codegen.spec.model import KernelSpec, Spec
from nuvecgen.codegen.spec.native import TARGETS, by_language, read_helpers
from nuvecgen.codegen.spec.source import Entry, Text

_SHARED_KEYS = ("source", "grid", "constants", "scratch", "init_value")
_KEYS = {
    "triton": (*_SHARED_KEYS, "num_warps", "num_stages"),
    "metal": (*_SHARED_KEYS, "threadgroup", "atomic_outputs"),
}
_FROM_THE_SPEC = "The spec's own `inputs` and `outputs` give that."
_HINTS = {
    **dict.fromkeys(("kernel", "body", "code"), "The text goes under `source`."),
    **dict.fromkeys(("input_names", "output_names", "output_shapes"), _FROM_THE_SPEC),
    **dict.fromkeys(("output_dtypes", "name"), _FROM_THE_SPEC),
    **dict.fromkeys(("template", "constexprs", "meta"), "Numbers go under `constants`."),
    "header": "Functions go under the spec's `helpers`.",
    "ensure_row_contiguous": "An input is row-major unless the kernel names its `x_strides`.",
}


def has_kernels(entries: Mapping[str, Entry]) -> bool:
    native = entries.get("native")
    return bool(native and native.is_mapping and any(_is_kernel(e) for _, e in native.items("")))


def _is_kernel(entry: Entry) -> bool:
    """Unquoted, a spelling such as `{grid}` is a mapping too, with no values."""
    known = {*_KEYS["triton"], *_KEYS["metal"], *_HINTS}
    items = entry.items("") if entry.is_mapping else []
    return any(key.value in known and value.node.value != "" for key, value in items)


def read_kernels(spec: Spec, entries: Mapping[str, Entry]) -> dict[str, KernelSpec]:
    native = entries["native"]
    if "forward" not in entries:
        message = "A kernel of your own needs `forward`, which says what it means."
        raise SpecError(native.location, message)
    _check_signature(spec)
    helpers = by_language(entries["helpers"]) if "helpers" in entries else {}
    kernels = {}
    for target, entry in by_language(native).items():
        if target not in TARGETS or not _is_kernel(entry):
            raise SpecError(
                entry.location,
                "Beside a whole kernel, `native` takes only another, with `source` and `grid`. "
                "A target that is left out gets a generated kernel.",
            )
        own = read_helpers(target, helpers[target]) if target in helpers else ""
        kernels[target] = _read_kernel(spec, target, entry, own)
    for target in helpers.keys() - kernels.keys():
        raise SpecError(helpers[target].location, f"`native` has no `{target}` kernel for these.")
    return kernels


def _check_signature(spec: Spec) -> None:
    def refusal(what: str) -> str:
        return f"A kernel of your own takes no {what}."

    for tensor in spec.tensors:
        if tensor.is_list or tensor.is_placed or {*tensor.dims, tensor.name} & {*spec.ranks}:
            raise SpecError(tensor.location, refusal("list, group of axes, or axis with an `@`"))
        if "complex" in map(kind_of, spec.choices(tensor.dtype)):
            raise SpecError(tensor.location, refusal("complex numbers"))
        if tensor.name in spec.views:
            raise SpecError(tensor.location, "A kernel writes its outputs, so none is a view.")
    for entry in spec.params:
        if entry.param.is_axis or entry.param.kind == "ints":
            raise SpecError(entry.location, refusal("axis or list as a param"))


def _read_kernel(spec: Spec, target: str, entry: Entry, helpers: str) -> KernelSpec:
    keys = {_key(key, target): value for key, value in entry.items("")}
    for needed in ("source", "grid"):
        if needed not in keys:
            raise SpecError(entry.location, f"This kernel needs `{needed}`.")

    def table(key: str, example: str) -> list[tuple[Text, Entry]]:
        return keys[key].items(f"one `{example}` per line") if key in keys else []

    taken = {*spec.dims, *spec.dtypes, *(own.param.name for own in spec.params)}
    taken |= {tensor.name for tensor in spec.tensors}
    for key, _ in (*table("constants", "BLOCK: 128"), *table("scratch", "locks: int32[N]")):
        if declarations.parse_name(key) in taken:
            raise key.error(f"`{key.value}` already names something else in this spec.")
        taken.add(key.value)
    scratch = tuple(_scratch(spec, *item) for item in table("scratch", ""))
    written = [tensor.name for tensor in (*spec.outputs, *scratch)]
    kernel = KernelSpec(
        source=keys["source"].text("code, in a `|` block"),
        location=entry.location,
        helpers=helpers,
        grid=_extents(keys["grid"]),
        threadgroup=_extents(keys["threadgroup"]) if "threadgroup" in keys else (),
        options={key: _formula(own) for key, own in keys.items() if key.startswith("num_")},
        constants={key.value: _formula(own) for key, own in table("constants", "")},
        scratch=scratch,
        initial=_initial(spec, scratch, keys.get("init_value")),
        atomic=_atomic(keys["atomic_outputs"], written) if "atomic_outputs" in keys else (),
    )
    return replace(kernel, takes=read_takes(spec, target, kernel))


def _key(key: Text, target: str) -> str:
    if key.value in _KEYS[target]:
        return key.value
    hint = _HINTS.get(key.value)
    if any(key.value in own for own in _KEYS.values()):
        hint = "It is the other target's."
    elif not hint and (meant := nearest(key.value, _KEYS[target])):
        hint = f"Did you mean `{meant}`?"
    hint = hint or f"The keys are {', '.join(_KEYS[target])}."
    raise key.error(f"A {target} kernel has no key `{key.value}`. {hint}")


def _formula(entry: Entry) -> Expression:
    return parse_expression(entry.text("a formula of dimensions and params"))


def _extents(entry: Entry) -> tuple[Expression, ...]:
    """Written as a tuple, or as a list, which YAML also cuts at the commas of a call."""
    texts = entry.texts("one to three formulas, as in `(N, M, 1)`")
    for text in texts:
        if text.value.count("(") != text.value.count(")") and len(texts) > 1:
            raise text.error("YAML cuts this list at every comma. Put it in `( )`, not `[ ]`.")
    parts = [part for text in texts for part in parse_expression(text).members]
    if not 1 <= len(parts) <= 3:
        raise SpecError(entry.location, f"Expected one to three sizes, not {len(parts)}.")
    return tuple(parts)


def _scratch(spec: Spec, key: Text, entry: Entry) -> Tensor:
    text = entry.text(declarations.a_shape(key.value))
    tensor, shape = declarations.parse_tensor(key, text, {*spec.dtypes})
    if shape.literals or tensor.is_list or tensor.is_placed or tensor.flexible:
        raise text.error("Scratch has a dtype and named dimensions. Give a size under `sizes`.")
    if tensor.default is not None:
        raise text.error("What scratch starts as goes under `init_value`.")
    if "complex" in map(kind_of, spec.choices(tensor.dtype)):
        raise text.error("A kernel of your own takes no complex numbers.")
    for dim in (dim for dim in tensor.dims if dim not in spec.dims):
        hint = suggestion(dim, spec.dims) or " Give it under `sizes`."
        raise text.error(f"`{dim}` is not a dimension.{hint}", text.value.rfind(dim))
    return tensor


def _initial(
    spec: Spec, scratch: tuple[Tensor, ...], entry: Entry | None
) -> dict[str, float | str]:
    """One number serves all, as in MLX. An output that overwrites an input starts as that."""
    tensors = {t.name: t for t in (*spec.outputs, *scratch) if t.name not in spec.overwrites}
    texts = {}
    if entry and entry.is_mapping:
        for key, value in entry.items(""):
            if key.value in spec.overwrites:
                raise key.error(f"`{key.value}` starts as the input that it overwrites.")
            texts[_among(key, [*tensors])] = value.text("a number, or the name of an input")
    elif entry:
        texts = dict.fromkeys(tensors, entry.text("a number, or one `y: 0` per line"))
    starts = {name: _start(spec, tensors[name], text) for name, text in texts.items()}
    return {**starts, **spec.overwrites}


def _start(spec: Spec, tensor: Tensor, text: Text) -> float | str:
    for source in (own for own in spec.inputs if own.name == text.value):
        if (source.dtype, source.dims, source.default) != (tensor.dtype, tensor.dims, None):
            raise text.error(
                f"To start as `{source.name}`, `{tensor.name}` must be declared alike."
            )
        return source.name
    if re.fullmatch(r"(?!(inf|nan|true|false)$)[a-z_]\w*", text.value, re.IGNORECASE):
        hint = suggestion(text.value, [own.name for own in spec.inputs])
        raise text.error(f"Expected a number, or the name of an input.{hint}")
    number = declarations.parse_number(text)
    if {*map(kind_of, spec.choices(tensor.dtype))} != {"float"} and not float(number).is_integer():
        raise text.error(f"`{tensor.name}` can be an integer, so it cannot start as {text.value}.")
    return number


def _atomic(entry: Entry, written: list[str]) -> tuple[str, ...]:
    texts = entry.texts("true, false, or the names of outputs")
    if len(texts) == 1 and texts[0].value.lower() in declarations.BOOLEANS:
        return tuple(written) * declarations.BOOLEANS[texts[0].value.lower()]
    return tuple(_among(text, written) for text in texts)


def _among(text: Text, written: list[str]) -> str:
    if text.value not in written:
        hint = suggestion(text.value, written)
        raise text.error(f"`{text.value}` is neither an output nor scratch.{hint}")
    return text.value
