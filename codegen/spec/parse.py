"""Reads a spec file into a `Spec`, going on past each mistake so that all are found together."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from nuvecgen.codegen.errors import Faults, SpecError, suggestion
from nuvecgen.codegen.graph.dtypes import FLOATS
from nuvecgen.codegen.graph.function import PRECISIONS, Tensor
from nuvecgen.codegen.spec import declarations
from nuvecgen.codegen.spec.consistency import check_declarations, check_names
from nuvecgen.codegen.spec.destinations import read_joined, read_overwrites
from nuvecgen.codegen.spec.document import read_document
from nuvecgen.codegen.spec.examples import read_examples
from nuvecgen.codegen.spec.formula import Formula, parse_expression, parse_formula
from nuvecgen.codegen.spec.keys import Keys
from nuvecgen.codegen.spec.model import ComplexSpec, Spec
from nuvecgen.codegen.spec.native import read_native, read_primitive
from nuvecgen.codegen.spec.own_kernel import has_kernels, read_kernels
from nuvecgen.codegen.spec.source import Entry, Text
from nuvecgen.codegen.spec.suspicions import lost_text

_DECLARING = ("dtypes", "inputs", "outputs", "params", "sizes", "ranks")


def read_spec(path: Path, *, is_builtin: bool = False) -> Spec:
    """As much as can be read. The mistakes are in `faults`, and elaboration raises them."""
    document, faults = read_document(path, is_builtin=is_builtin), Faults()
    keys = Keys(document, faults, is_builtin=is_builtin)
    name = keys.one("op", _op_name, None)
    location = name.locate() if name else document.location
    bare = Spec(name.value if name else path.stem, path, location, is_builtin)
    bare = _with_formulas(replace(bare, doubtful=keys.stray_words), keys)

    before = len(faults)
    spec = _with_declarations(bare, keys)
    is_sound = len(faults) == before and bool(spec.outputs) and not bare.doubtful
    faults.add(*check_names(spec))
    if is_sound:
        faults.add(*check_declarations(spec, [key for key, _ in keys.items("dtypes", "")]))
    is_sound = is_sound and len(faults) == before
    spec = _with_references(spec, keys, is_sound=is_sound)
    if len(faults) > before or not is_sound:
        # Formulas can still be searched for unknown words, but types and shapes would mislead.
        spec = replace(bare, doubtful=bare.doubtful | keys.words(*_DECLARING) | {"T"})
    return replace(spec, faults=tuple(faults))


def _op_name(entry: Entry) -> Text:
    name = entry.text("the op's name")
    if fault := declarations.op_name_fault(name.value):
        raise name.error(fault)
    return name


def _with_formulas(spec: Spec, keys: Keys) -> Spec:
    """Also reads the prose and the switches, which likewise depend on no declaration."""

    def formula(entry: Entry) -> Formula:
        texts = entry.texts("assignments such as `y = x * 2`, in a `|` block")
        return parse_formula(texts, entry.location, keys.faults)

    def rule(key: Text, entry: Entry) -> tuple[str, Formula]:
        known = ["vjp", "jvp", *(["forward"] if spec.is_builtin else [])]
        return _mention(key, known, "a rule, `vjp` or `jvp`"), formula(entry)

    def switch(key: str) -> bool:
        return any(keys.faults.each(_boolean, keys.texts(key, "true or false")))

    doc, kinks = (keys.texts(key, f"text, in a `{key}: |` block") for key in ("doc", "kinks"))
    spec = replace(
        spec,
        doc="\n".join(text.value.strip() for text in doc),
        kinks=" ".join(word for text in kinks for word in text.value.split()),
        warnings=tuple(lost_text(keys.entries)),
        forward=keys.one("forward", formula, None),
        vjp=keys.one("vjp", formula, None),
        jvp=keys.one("jvp", formula, None),
        complex=ComplexSpec(**dict(keys.table("complex", "vjp: ...", rule))),
        surrogate=switch("surrogate"),
        is_standalone=switch("standalone"),
    )
    has_rule = keys.entries.keys() & {"vjp", "jvp", "complex"} or spec.doubtful
    if spec.surrogate and not has_rule:
        location = keys.entries["surrogate"].location
        keys.faults.add(SpecError(location, "`surrogate` needs a `vjp` or a `jvp`."))
    return spec


def _with_declarations(spec: Spec, keys: Keys) -> Spec:
    dtypes = {"T": FLOATS} | dict(keys.table("dtypes", "T: float", _type_variable))
    variables = {"T", *(key.value for key, _ in keys.items("dtypes", "T: float"))}
    shapes: dict[str, declarations.Shape] = {}

    def tensor(key: Text, entry: Entry) -> Tensor:
        text = entry.text(declarations.a_shape(key.value))
        found, shapes[key.value] = declarations.parse_tensor(key, text, variables)
        return found

    def tensors(side: str) -> tuple[Tensor, ...]:
        entry = keys.entries.get(side)
        if side == "outputs" and entry and not entry.node.value:
            keys.faults.add(SpecError(entry.location, "`outputs` needs at least one tensor."))
        return tuple(keys.table(side, "x: T[B, N]", tensor))

    def dimension_or(side: str, key: Text) -> str:
        is_tensor = any(key.value == own.value for own, _ in keys.items(side, "x: T[B, N]"))
        return key.value if is_tensor else declarations.parse_dimension(key)

    inputs, outputs = tensors("inputs"), tensors("outputs")
    sizes = {dim: size for shape in shapes.values() for dim, size in shape.literals.items()}
    sizes |= keys.table(
        "sizes",
        "P: 2",
        lambda key, entry: (
            dimension_or("outputs", key),
            parse_expression(entry.text("an integer formula")),
        ),
    )
    ranks = keys.table(
        "ranks",
        "A: R",
        lambda key, entry: (
            dimension_or("inputs", key),
            declarations.parse_dimension(entry.text("a name such as `R`")),
        ),
    )
    params = keys.table(
        "params",
        "eps: float = 1e-5",
        lambda key, entry: declarations.parse_param(
            key, entry.text("a kind such as `float = 1e-5`"), dtypes
        ),
    )
    fixed = [t.dtype for t in inputs] + [p.param.options[0] for p in params if p.param.is_dtype]
    names = {tensor.name for tensor in outputs}
    return replace(
        spec,
        dtypes={variable: dtypes[variable] for variable in fixed if variable in dtypes},
        inputs=inputs,
        params=tuple(params),
        outputs=outputs,
        sizes={dim: size for dim, size in sizes.items() if dim not in names},
        shapes={name: shape for name, shape in sizes.items() if name in names},
        ranks=dict(ranks),
        places={name: shape.places for name, shape in shapes.items()},
    )


def _with_references(spec: Spec, keys: Keys, *, is_sound: bool) -> Spec:
    """The keys that name what is declared. Unless that is sound, any word of it will do."""
    faults, inputs = keys.faults, [tensor.name for tensor in spec.inputs]
    unread = [] if is_sound else [*keys.words(*_DECLARING), *spec.doubtful]

    def mentions(key: str, known: list[str], what: str) -> tuple[str, ...]:
        names = keys.names(key, f"the name of {what}, or a list of them")
        return tuple(faults.each(lambda name: _mention(name, known + unread, what), names))

    def domain(key: Text, entry: Entry) -> tuple[str, tuple[float, float]]:
        known = [*inputs, *(own.param.name for own in spec.params), *spec.dims, *unread]
        return _mention(key, known, "an argument or a dimension"), _interval(entry)

    conditions = keys.texts("require", "conditions such as `Q <= K`")
    spec = replace(
        spec,
        require=tuple(faults.each(parse_expression, conditions)),
        views=mentions("views", [tensor.name for tensor in spec.outputs], "an output"),
        no_grad=mentions("no_grad", inputs, "an input"),
        domain=dict(keys.table("domain", "x: [0, 1]", domain)),
    )
    if not is_sound:
        return spec
    overwrites = keys.items("overwrites", "y: x")
    with faults.kept():
        spec = replace(spec, joined=read_joined(spec, keys.entries.get("joined"), bool(overwrites)))
    with faults.kept():
        spec = replace(spec, overwrites=read_overwrites(spec, overwrites))
    with faults.kept():
        if spec.is_builtin:
            spec = replace(spec, primitive=read_primitive(spec, keys.entries))
        elif has_kernels(keys.entries):
            spec = replace(spec, kernels=read_kernels(spec, keys.entries))
        else:
            spec = replace(spec, native=read_native(spec, keys.entries))
    return replace(
        spec,
        precision=keys.one("precision", lambda entry: _precision(spec, entry), ""),
        examples=keys.one("examples", lambda entry: read_examples(spec, entry), ()),
    )


def _type_variable(key: Text, entry: Entry) -> tuple[str, tuple[str, ...]]:
    if not key.value[:1].isupper():
        raise key.error(f"The type variable `{key.value}` needs a capital first letter.")
    dtypes = declarations.parse_dtypes(entry.texts("a dtype, a class, or a list of them"))
    if not dtypes:
        raise key.error(f"`{key.value}` needs at least one dtype.")
    return declarations.parse_name(key), dtypes


def _precision(spec: Spec, entry: Entry) -> str:
    text = entry.text("a precision, or the name of a choice param").normalized()
    choices = {p.param.name: p.param.options for p in spec.params if p.param.kind == "choice"}
    if not {*choices.get(text.value, [text.value])} <= {*PRECISIONS}:
        raise text.error(
            f"Expected one of {', '.join(PRECISIONS)}, or a param that chooses among them."
        )
    return text.value


def _boolean(text: Text) -> bool:
    if text.value.lower() not in declarations.BOOLEANS:
        raise text.error("Expected true or false.")
    return declarations.BOOLEANS[text.value.lower()]


def _interval(entry: Entry) -> tuple[float, float]:
    bounds = [float(declarations.parse_number(text)) for text in entry.texts("`[low, high]`")]
    if len(bounds) != 2 or not bounds[0] <= bounds[1]:
        raise SpecError(entry.location, "Expected `[low, high]`, with low no greater than high.")
    return bounds[0], bounds[1]


def _mention(text: Text, known: list[str], what: str) -> str:
    if text.value not in known:
        raise text.error(f"`{text.value}` is not {what}.{suggestion(text.value, known)}")
    return text.value
