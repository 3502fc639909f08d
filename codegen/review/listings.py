"""The generated Triton and Metal text, highlighted, with each kernel beside its twin."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby

from markupsafe import Markup
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, Operator, String

from nuvecgen.codegen.emit.description import kernel_names
from nuvecgen.codegen.review.kernels import Kernels, PassKey, metal_kernels, triton_kernels
from nuvecgen.codegen.schedule.names import UniqueNames
from nuvecgen.codegen.schedule.plan import Plan, Plans

_LANGUAGES = {"Triton": "python", "Metal": "cpp"}
# The first that fits applies. Other tokens get no element, which keeps pages small.
_ROLES = {
    **dict.fromkeys((Comment, String.Doc), "comment"),
    **dict.fromkeys((Name.Function, Name.Class, Name.Decorator, Keyword.Type), "title"),
    **dict.fromkeys((Keyword, Operator.Word), "keyword"),
    Number: "literal",
    String: "string",
}


@dataclass(frozen=True)
class Listing:
    target: str
    code: Markup
    """Empty where the target has no such text."""
    lines: int
    absence: str
    """Why it is empty."""


@dataclass(frozen=True)
class Pair:
    title: str
    listings: tuple[Listing, ...]

    @property
    def anchor(self) -> str:
        return f"kernel-{self.title.replace(' ', '-')}"


@dataclass(frozen=True)
class Code:
    pairs: Sequence[Pair] = ()
    """The kernels, and then the whole files."""
    launches: Mapping[PassKey, Sequence[Pair]] = field(default_factory=dict)
    """One for each stage of each plan."""


def pass_key(plans: Plans, plan: Plan) -> PassKey:
    return tuple(plans.overload.kinds.values()), plan.mode


def code(op: str, files: Mapping[str, str], overloads: Sequence[Plans]) -> Code:
    """The first overload's kernels come first, under the names of its launches."""
    if not files:
        return Code()
    targets = triton_kernels(op, files), metal_kernels(op, files)
    pairs: dict[tuple[tuple[str, ...], ...], Pair] = {}
    launches: dict[PassKey, list[Pair]] = {}
    titles = UniqueNames(())

    def pair(title: str, names: tuple[tuple[str, ...], ...]) -> Pair:
        if names not in pairs:
            listings = map(_kernel_listing, _LANGUAGES, targets, names)
            pairs[names] = Pair(titles.new(title), tuple(listings))
        return pairs[names]

    for plans in overloads:
        kinds = plans.overload.kinds.items()
        other = [kind for name, kind in kinds if kind != overloads[0].overload.kinds[name]]
        for plan in plans.all:
            key, count = pass_key(plans, plan), len(plan.stages)
            kernels = zip(kernel_names("_".join(other), plan), plan.kernels, strict=True)
            launches[key] = [
                pair(title, tuple(target.of_launch(key, at, count) for target in targets))
                for at, title in enumerate(name for name, own in kernels for _ in own)
            ]
    # A target may have further code paths, which no plan describes.
    shown = [{name for names in pairs for name in names[at]} for at in range(len(targets))]
    for name in (
        n for own, seen in zip(targets, shown, strict=True) for n in own.texts if n not in seen
    ):
        pair(name, tuple((name,) if name in target.texts else () for target in targets))
    whole = (
        _listing(language, own.file) for language, own in zip(_LANGUAGES, targets, strict=True)
    )
    return Code([*pairs.values(), Pair("Whole files", tuple(whole))], launches)


def _kernel_listing(target: str, kernels: Kernels, names: Sequence[str]) -> Listing:
    listing = _listing(target, "\n\n".join(kernels.texts[name] for name in names))
    return replace(listing, absence=f"{target} does not launch this.") if kernels.file else listing


def _listing(target: str, text: str) -> Listing:
    tokens = get_lexer_by_name(_LANGUAGES[target]).get_tokens(text)
    parts = []
    for role, run in groupby(tokens, lambda token: _role(token[0])):
        words = "".join(word for _, word in run)
        parts.append(Markup('<span class="{}">{}</span>').format(role, words) if role else words)
    highlighted = Markup().join(parts) if text else Markup()
    return Listing(
        target, highlighted, len(text.splitlines()), f"This op is not built for {target}."
    )


@cache
def _role(kind: tuple[str, ...]) -> str:
    return next((role for family, role in _ROLES.items() if kind[: len(family)] == family), "")
