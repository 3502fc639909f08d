"""What to build: the command line, over `[tool.nuvecgen]`, over the defaults."""

from __future__ import annotations

import os
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nuvecgen.codegen.compiler import ORDERS, TARGETS
from nuvecgen.codegen.emit.triton.linking import RUNTIMES
from nuvecgen.codegen.errors import UserError, suggestion
from nuvecgen.codegen.graph.dtypes import CLASSES, DTYPES, canonical_dtype
from nuvecgen.codegen.output.tuning import TUNING
from nuvecgen.codegen.spec.declaration_hints import for_dtype

TTIR = "ttir"
"""A target that is made from the Triton file, and only on request."""

_KEYS = ("specs", "out", "targets", "dtypes", "order", "runtime", "sizes", "params")


@dataclass(frozen=True)
class Settings:
    specs: tuple[str, ...]
    """Empty for the whole registry."""
    root: Path
    """The folder that `specs` start from."""
    out: Path
    targets: tuple[str, ...]
    dtypes: tuple[str, ...]
    """Empty for all."""
    order: int
    command: str
    """The command line that builds this."""
    allow_native: bool = False
    """Never a setting: a pyproject.toml may come from the same stranger as the specs."""
    sizes: tuple[str, ...] = ()
    params: tuple[str, ...] = ()
    """Words such as `N=768` and `eps=0`, for the calls at which TTIR is made."""
    runtime: str | None = None
    """None for the one that the folder has."""
    is_whole: bool = False
    """`specs` are all of the project's, as its settings list them."""
    tuning: Path = Path(TUNING)
    """The file of tuned tilings, which need not exist."""

    @property
    def kernel_targets(self) -> tuple[str, ...]:
        """The targets whose source is needed."""
        needed = {"triton" if target == TTIR else target for target in self.targets}
        return tuple(target for target in TARGETS if target in needed)


def read_settings(
    specs: Sequence[str],
    out: str | None,
    targets: Sequence[str],
    dtypes: Sequence[str],
    order: int | None = None,
    *,
    allow_native: bool = False,
    sizes: Sequence[str] = (),
    params: Sequence[str] = (),
    runtime: str | None = None,
) -> Settings:
    file, table = _project_table()
    root = file.parent if table else Path()
    if not specs and table.get("specs") == []:
        raise UserError(f"{file}: `specs` is empty, so there is nothing to build.")
    words = [*specs, *(["-o", out] if out else [])]
    words += [word for target in targets for word in ("--target", target)]
    words += [word for dtype in dtypes for word in ("--dtype", dtype)]
    words += [word for size in sizes for word in ("--size", size)]
    words += [word for param in params for word in ("--param", param)]
    words += ["--order", str(order)] if order else []
    words += ["--runtime", runtime] if runtime else []
    words += ["--allow-native"] if allow_native else []
    settings = Settings(
        specs=tuple(specs or table.get("specs", ())),
        root=Path() if specs else root,
        out=Path(out) if out else root / table.get("out", ["generated"])[0],
        targets=_targets(targets or table.get("targets", ()), "--target" if targets else str(file)),
        dtypes=_dtypes(dtypes or table.get("dtypes", ()), "--dtype" if dtypes else str(file)),
        order=order or int(table.get("order", ["1"])[0]),
        command=shlex.join(["nuvecgen", "build", *words]),
        allow_native=allow_native,
        sizes=tuple(sizes or table.get("sizes", ())),
        params=tuple(params or table.get("params", ())),
        runtime=runtime or next(iter(table.get("runtime", ())), None),
        is_whole=not (specs or out) and "specs" in table,
        tuning=root / TUNING,
    )
    if (sizes or params) and TTIR not in settings.targets:
        raise UserError("--size and --param go with --target ttir. Other targets serve any call.")
    return settings


def _project_table() -> tuple[Path, Mapping[str, list[str]]]:
    """The nearest pyproject.toml at or above the working folder, with each setting as a list."""
    candidates = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    nearest = next(filter(os.path.isfile, candidates), None)
    if nearest is None:
        return Path("pyproject.toml"), {}
    file = Path(os.path.relpath(nearest))
    try:
        tools = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {})
    except ValueError as error:
        raise UserError(f"{file}: This is not valid TOML: {error}.") from None
    table = tools.get("nuvecgen", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise UserError(f"{file}: `tool.nuvecgen` must be a table.")
    return file, {key: _strings(file, key, value) for key, value in table.items()}


def _strings(file: Path, key: str, value: object) -> list[str]:
    if key.replace("-", "_") == "allow_native":
        raise UserError(f"{file}: No file can allow native text. Pass --allow-native instead.")
    if key not in _KEYS:
        hint = suggestion(key, _KEYS) or f" The keys are {', '.join(_KEYS)}."
        raise UserError(f"{file}: Unknown key `{key}` in [tool.nuvecgen].{hint}")
    if key == "order":
        if type(value) is not int or value not in ORDERS:
            raise UserError(f"{file}: `order` in [tool.nuvecgen] must be 1 or 2.")
        return [str(value)]
    if key == "runtime" and value not in RUNTIMES:
        raise UserError(f'{file}: `runtime` in [tool.nuvecgen] must be "inline" or "shared".')
    values = value if isinstance(value, list) and key != "out" else [value]
    if not all(isinstance(item, str) and item and "\0" not in item for item in values):
        expected = "a folder's path" if key == "out" else "a list of strings"
        raise UserError(f"{file}: `{key}` in [tool.nuvecgen] must be {expected}.")
    return list(map(str, values))


def _targets(names: Sequence[str], source: str) -> tuple[str, ...]:
    for name in names:
        if name not in (*TARGETS, TTIR):
            known = f"{' or '.join(TARGETS)}, or {TTIR} for Triton IR"
            raise UserError(f"{source}: `{name}` is not a target. Use {known}.")
    return tuple(target for target in (*TARGETS, TTIR) if target in names) or TARGETS


def _dtypes(names: Sequence[str], source: str) -> tuple[str, ...]:
    chosen: set[str] = set()
    for name in names:
        dtype = canonical_dtype(name)
        if dtype is None and name not in CLASSES:
            known = (*DTYPES, *CLASSES)
            raise UserError(
                f"{source}: `{name}` is not a dtype or a class of dtypes."
                f"{for_dtype(name, CLASSES)} Choose from {', '.join(known)}."
            )
        chosen.update((dtype,) if dtype else CLASSES[name])
    return tuple(dtype for dtype in DTYPES if dtype in chosen)
