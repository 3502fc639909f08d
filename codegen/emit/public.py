"""The signatures and docstring that an op's Python module has on every target."""

from __future__ import annotations

from dataclasses import dataclass

from nuvecgen.codegen.emit.host_python import literal, tuple_of
from nuvecgen.codegen.emit.python_source import Source
from nuvecgen.codegen.graph.function import Signature


@dataclass(frozen=True)
class PublicNames:
    op: str
    parameters: list[str]
    tensors: str
    params: list[str]
    """With their defaults."""
    passed: list[str]
    names: dict[str, str]
    """What the derivatives call their tuples, apart from the params."""
    is_ambiguous: bool
    """A linter would object to one of the author's names."""

    @property
    def builtins(self) -> frozenset[str]:
        """Those that its defaults read, as `float("inf")` does."""
        return Source(f"def op({', '.join(self.parameters)}): ...").mentions


def escaped(prose: str) -> str:
    return prose.replace("\\", "\\\\").replace('"""', r"\"\"\"")


def public_names(signature: Signature) -> PublicNames:
    """The public functions keep the author's names, so they use only private ones besides."""
    inputs = [t.name if t.default is None else f"{t.name}=None" for t in signature.inputs]
    passed = [param.name for param in signature.params]
    params = [
        f"{p.name}={literal(p.default)}" if p.has_default else p.name for p in signature.params
    ]
    if signature.takes_keepdims:
        params, passed = [*params, "keepdims=False"], [*passed, "keepdims"]
    parameters = [*inputs, *params]
    if (position := signature.first_keyword_only()) is not None:
        parameters.insert(position, "*")

    if signature.takes_device:
        parameters += ["device=None"] if "*" in parameters else ["*", "device=None"]
        params, passed = [*params, "device=None"], [*passed, "device"]

    def free(name: str) -> str:
        return free(f"{name}_") if name in passed else name

    return PublicNames(
        op=signature.name,
        parameters=parameters,
        tensors=tuple_of(tensor.name for tensor in signature.inputs),
        params=params,
        passed=passed,
        names={name: free(name) for name in ("inputs", "cotangents", "tangents")},
        is_ambiguous=not {"l", "O", "I"}.isdisjoint(p.partition("=")[0] for p in parameters),
    )
