"""Finds specs: the registry, the files of a build, and the callees that formulas name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from nuvecgen.codegen.errors import SpecError, UserError, suggestion
from nuvecgen.codegen.graph.primitive import Primitive
from nuvecgen.codegen.spec.document import read_document, read_documents
from nuvecgen.codegen.spec.formula import Expression, parse_expression
from nuvecgen.codegen.spec.keys import looks_like_spec
from nuvecgen.codegen.spec.model import Spec
from nuvecgen.codegen.spec.parse import read_spec

REGISTRY = Path(__file__).resolve().parents[2] / "ops"

# What operators, reductions and other built-ins rest on. These are not ops of their own.
_INTERNAL = "internal"


@cache
def _registry_paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(REGISTRY.glob("*/*.yaml"), key=lambda p: p.stem)}


def builtin_names() -> list[str]:
    return [name for name, path in _registry_paths().items() if path.parent.name != _INTERNAL]


@cache
def builtin(name: str) -> Spec:
    return read_spec(_registry_paths()[name], is_builtin=True).checked()


@cache
def stable_forms() -> list[tuple[Expression, Expression]]:
    """Formulas that overflow or cancel, each with one that does not."""
    rows = read_document(REGISTRY / "stable_forms.yaml").items("formulas")
    return [(parse_expression(key), parse_expression(row.text("a formula"))) for key, row in rows]


class _RegistryPrimitives(Mapping[str, Primitive]):
    """Reads a file only when its primitive is asked for."""

    def __getitem__(self, name: str) -> Primitive:
        primitive = builtin(name).primitive if name in _registry_paths() else None
        if primitive is None:
            raise KeyError(name)
        return primitive

    def __iter__(self) -> Iterator[str]:
        return (name for name in _registry_paths() if builtin(name).primitive)

    def __len__(self) -> int:
        return sum(1 for _ in self)


PRIMITIVES = _RegistryPrimitives()


@cache
def registry_helpers(target: str) -> str:
    """Those of every primitive, since one may call another's. Most files have none to parse."""
    names = (name for name, path in _registry_paths().items() if b"helpers:" in path.read_bytes())
    return "\n\n".join(PRIMITIVES[name].helpers.get(target, "") for name in names)


def read(path: Path) -> Spec:
    return read_despite_faults(path).checked()


def read_despite_faults(path: Path) -> Spec:
    """For a caller that goes on to elaborate it, which raises its mistakes with any others.

    The registry's own files are the built-ins.
    """
    is_builtin = _registry_paths().get(path.stem) == path.resolve()
    return builtin(path.stem) if is_builtin else read_spec(path)


def find(name_or_path: str | Path) -> Spec:
    path = Path(name_or_path)
    if not path.is_file() and str(name_or_path) in builtin_names():
        return builtin(str(name_or_path))
    if not path.exists():
        hint = suggestion(path.stem, builtin_names())
        raise UserError(f"{name_or_path}: There is no such file, folder or built-in op.{hint}")
    return read_despite_faults(path)


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and path.is_file()


def is_other_yaml(path: Path) -> bool:
    """Whether a file is sound YAML that was never meant as a spec."""
    try:
        documents = read_documents(path)
    except UserError:
        return False
    return bool(documents) and not any(map(looks_like_spec, documents))


def is_internal(path: Path) -> bool:
    return path.resolve().parent in (REGISTRY, REGISTRY / _INTERNAL)


class Library:
    """What a formula can call: the specs of its build, then of its folder, then the built-ins."""

    def __init__(self, specs: Sequence[Spec] = (), *, allow_native: bool = False) -> None:
        self.allows_native = allow_native
        self._specs: dict[str, Spec] = {}
        self._folders: dict[Path, dict[str, Spec | UserError]] = {}
        folded: dict[str, Spec] = {}
        for spec in specs:
            # Names that differ only in case are one file on macOS.
            other = folded.setdefault(spec.name.lower(), spec)
            if other is not spec:
                message = f"`{spec.name}` clashes with the op `{other.name}` of {other.path}."
                raise SpecError(spec.location, message)
            self._specs[spec.name] = spec

    def callee(self, name: str, caller: Spec) -> Spec | None:
        if not caller.is_builtin and not caller.is_standalone and name != caller.name:
            found = self._specs.get(name) or self._beside(caller).get(name)
            if isinstance(found, UserError):
                raise found
            if found:
                return found.checked()
        if caller.is_standalone and name not in builtin_names() and name != caller.name:
            # No formula can stand for a native op that has no `forward`.
            found = self._specs.get(name) or self._beside(caller).get(name)
            if isinstance(found, Spec) and found.native:
                return found.checked()
        # A built-in's derivative file repeats its formula, with the internal ops that it calls.
        sees_internal = caller.is_builtin or caller.is_standalone
        is_known = name in (_registry_paths() if sees_internal else builtin_names())
        return builtin(name) if is_known else None

    def names(self, caller: Spec) -> list[str]:
        return [*self._specs, *self._beside(caller), *builtin_names()]

    def _beside(self, caller: Spec) -> dict[str, Spec | UserError]:
        folder = caller.path.parent
        if folder not in self._folders:
            found = self._folders[folder] = {}
            for path in sorted(filter(is_yaml, folder.iterdir())):
                try:
                    spec = read_despite_faults(path)
                except UserError as error:
                    # A broken neighbour matters only to the formula that calls it.
                    if not is_other_yaml(path):
                        found.setdefault(path.stem, error)
                    continue
                if spec.faults and is_other_yaml(path):
                    continue
                other = found.get(spec.name)
                found[spec.name] = spec
                if isinstance(other, Spec):
                    message = f"`{spec.name}` is also defined in {other.path}."
                    found[spec.name] = SpecError(spec.location, message)
        return self._folders[folder]
