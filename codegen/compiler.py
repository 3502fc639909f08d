"""The road from a spec to the text of its files. It writes nothing."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from nuvecgen.codegen.derive.chunking import in_chunks
from nuvecgen.codegen.derive.pairs import in_pairs
from nuvecgen.codegen.derive.programs import derive
from nuvecgen.codegen.elaborate.function import elaborate
from nuvecgen.codegen.elaborate.primitives import primitive_formula, primitive_rule
from nuvecgen.codegen.emit import native
from nuvecgen.codegen.emit.derivatives.formulas import Formulas, write_out
from nuvecgen.codegen.emit.derivatives.module import print_spec
from nuvecgen.codegen.emit.description import Compiled, Origin
from nuvecgen.codegen.emit.metal import module as metal
from nuvecgen.codegen.emit.metal.launcher import print_launcher
from nuvecgen.codegen.emit.metal.syntax import TYPES as METAL_DTYPES
from nuvecgen.codegen.emit.triton import module as triton
from nuvecgen.codegen.emit.triton.linking import inlined
from nuvecgen.codegen.errors import NeedsRule, NoValidCall, SpecError, WrongRuleError
from nuvecgen.codegen.graph.dtypes import DTYPES, kind_of, variable_in
from nuvecgen.codegen.graph.function import Function, Signature
from nuvecgen.codegen.graph.independence import independent_dims
from nuvecgen.codegen.graph.node import walk
from nuvecgen.codegen.graph.own_kernel import OwnKernel
from nuvecgen.codegen.graph.program import Programs
from nuvecgen.codegen.schedule.plan import Plans
from nuvecgen.codegen.schedule.scheduler import schedule
from nuvecgen.codegen.schedule.shards import in_shards
from nuvecgen.codegen.simplify.regions import simplify
from nuvecgen.codegen.spec import limits
from nuvecgen.codegen.spec.library import Library
from nuvecgen.codegen.spec.model import ComplexSpec, Spec
from nuvecgen.codegen.verify.rules import check_rules

TARGETS = ("triton", "metal")
ORDERS = (1, 2)
DERIVATIVES = "derivatives"

_HELD = {"triton": DTYPES, "metal": tuple(METAL_DTYPES)}


def differentiate(
    spec: Spec, library: Library | None = None, order: int = 1
) -> tuple[Signature, list[Programs]]:
    function = _checked(spec, library)
    return function.signature, _derive(spec, function, order)


def plans(spec: Spec, library: Library | None = None) -> tuple[Signature, list[Plans]]:
    signature, programs = differentiate(spec, library)
    # These describe `forward`. Only a kernel that runs must be able to work in place.
    apart = replace(signature, overwrites={}) if signature.kernels else signature
    return signature, _schedule(apart, _for_kernels(signature, programs))


def formulas(spec: Spec, library: Library | None = None) -> Formulas:
    """The text of `derivatives/<op>.yaml`, in parts. Written rules are not checked."""
    function = elaborate(spec, library)
    return write_out(spec, function, _derive(spec, function))


def generate(
    spec: Spec,
    library: Library | None = None,
    targets: Sequence[str] = TARGETS,
    dtypes: Collection[str] = (),
    order: int = 1,
    runtime: str = "inline",
) -> dict[str, str]:
    """Each file's text, by its path in the output folder.

    A target that can hold none of the op's dtypes, or cannot spell one of its native ops, gets no
    file. `dtypes` narrows each type variable that has one of their kinds.
    """
    function = _checked(spec, library)
    signature, programs = function.signature, _derive(spec, function, order)
    lowered = _for_kernels(signature, programs)
    origin, generated = _origin(spec, order), cache(lambda: _schedule(signature, lowered))
    asked = {variable: _narrowed(own, dtypes) for variable, own in signature.dtypes.items()}
    independent = independent_dims(signature, programs)
    compiled = Compiled(origin, replace(signature, dtypes=asked), (), (), independent)

    files = {}
    for target in targets:
        natives, kernel = native.natives_in(programs), signature.kernels.get(target)
        fitted, spelled = programs, lowered
        if native.unspelled(natives, target):
            fitted = [native.fitted(overload, target) for overload in programs]
            natives = native.natives_in(fitted)
            if native.unspelled(natives, target):
                continue
            spelled = [native.fitted(overload, target) for overload in lowered]
        is_shared = spelled is lowered and not kernel
        overloads = generated() if is_shared else _schedule(signature, spelled, kernel)
        held = _within(replace(compiled, overloads=tuple(overloads)), _HELD[target])
        if not held.overloads or not _named_dtypes(signature, programs) <= {*_HELD[target]}:
            continue
        natives += [spec] if kernel else []
        stem, helpers = f"{target}_ops/{spec.name}", native.helpers_for(natives, target)
        if target == "triton":
            sharded = [(own.overload.kinds, in_shards(signature, own)) for own in fitted]
            module = triton.print_module(replace(held, sharded=sharded), helpers)
            native.check_helpers(natives, target, module)
            files[f"{stem}.py"] = module if runtime == "shared" else inlined(module)
        else:
            files[f"{stem}.metal"], files[f"{stem}.json"] = metal.print_files(held, helpers)
            native.check_helpers(natives, target, files[f"{stem}.metal"])
            files[f"{stem}.py"] = print_launcher(held)
    if files:
        written = write_out(spec, function, programs)
        files[f"{DERIVATIVES}/{spec.name}.yaml"] = print_spec(spec, function, written, origin)
    return files


def why_no_file(spec: Spec, library: Library, target: str) -> str:
    programs = _derive(spec, elaborate(spec, library)) if library.allows_native else []
    fitted = [native.fitted(overload, target) for overload in programs]
    for lacking in native.unspelled(native.natives_in(fitted), target):
        return f"`{lacking.name}` has no `{target}` spelling, and no `forward` to stand for one"
    return "it has no dtypes that the target can hold"


def _checked(spec: Spec, library: Library | None) -> Function:
    function = elaborate(spec, library)
    try:
        check_rules(spec, function)
    except NoValidCall:
        # A derivative file needs no examples where the spec that it came from needed none.
        derived = _unruled(spec, library)
        if not derived or _texts(derived) != _texts(formulas(spec, library)):
            raise
    except WrongRuleError as error:
        if derived := _unruled(spec, library):
            real = (rule.location for rule in (spec.vjp, spec.jvp) if rule)
            rules = derived.rules if error.location in real else derived.complex_rules
            error.derived = (rules or derived.rules)[error.mode].text
        raise
    return function


def _unruled(spec: Spec, library: Library | None) -> Formulas | None:
    """What `forward` alone gives, if its derivatives can be derived."""
    with suppress(SpecError):
        if spec.forward and not spec.primitive:
            return formulas(replace(spec, vjp=None, jvp=None, complex=ComplexSpec()), library)
    return None


def _texts(written: Formulas) -> list[str]:
    return [
        rule.text for rules in (written.rules, written.complex_rules) for rule in rules.values()
    ]


def _derive(spec: Spec, function: Function, order: int = 1) -> list[Programs]:
    signature, location, overloads = function.signature, spec.formula_location, []
    for overload in function.overloads:
        simplified = partial(simplify, signature, overload)
        try:
            programs = derive(signature, overload, primitive_rule, simplified, order)
        except NeedsRule as error:
            raise SpecError(location, str(error)) from None
        for program in (programs.vjp, programs.jvp, *programs.second):
            nodes = walk(result.value for result in program.results)
            limits.GRAPH_NODES.check(len(nodes), location)
        overloads.append(programs)
    return overloads


def _for_kernels(signature: Signature, overloads: Sequence[Programs]) -> list[Programs]:
    """The derivative file keeps the form that was written, where kernels work in chunks."""
    return [in_chunks(signature, programs, primitive_rule) for programs in overloads]


def _schedule(
    signature: Signature, overloads: Sequence[Programs], kernel: OwnKernel | None = None
) -> list[Plans]:
    return [schedule(signature, in_pairs(own, primitive_formula), kernel) for own in overloads]


def _within(compiled: Compiled, held: Collection[str]) -> Compiled:
    """Leaves out the dtypes that a target cannot hold, and the overloads that then have none.

    The overload for floats comes first.
    """
    asked = compiled.signature.dtypes
    dtypes = {variable: tuple(d for d in own if d in held) for variable, own in asked.items()}
    narrowed = replace(compiled, signature=replace(compiled.signature, dtypes=dtypes))
    overloads = (plans for plans in compiled.overloads if all(narrowed.dtypes(plans).values()))
    return replace(
        narrowed,
        overloads=tuple(sorted(overloads, key=lambda plans: bool(narrowed.suffix(plans)))),
        left_out=tuple(
            d for d in DTYPES if d not in held and any(d in ds for ds in asked.values())
        ),
    )


def _named_dtypes(signature: Signature, programs: Sequence[Programs]) -> set[str]:
    """The dtypes that a spec names outright, in its tensors and its casts."""
    nodes = walk(result.value for overload in programs for result in overload.forward.results)
    named = {node.name for node in nodes if node.op == "round"}
    named |= {variable_in(tensor.dtype) for tensor in (*signature.inputs, *signature.outputs)}
    return named - signature.dtypes.keys()


def _narrowed(own: tuple[str, ...], asked: Collection[str]) -> tuple[str, ...]:
    """`--dtype bfloat16` narrows the floats, and leaves a variable for class ids alone."""
    if not {*map(kind_of, own)} & {*map(kind_of, asked)}:
        return own
    return tuple(dtype for dtype in own if dtype in asked)


def _origin(spec: Spec, order: int) -> Origin:
    option = f" --order {order}" if order > 1 else ""
    return Origin(
        file=f"the built-in spec {spec.name}" if spec.is_builtin else f"the spec {spec.name}",
        command=f"nuvecgen build {spec.name if spec.is_builtin else 'SPEC'}{option}",
        params=tuple(f"{entry.param.name}: {entry.text}" for entry in spec.params),
        formula=spec.forward.text if spec.forward else "",
        kinks=spec.kinks,
    )
