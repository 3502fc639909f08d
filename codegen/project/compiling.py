"""Compiles every spec of one `nuvecgen build`, and gathers its files or all of its errors."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

from nuvecgen.codegen.compiler import generate, why_no_file
from nuvecgen.codegen.emit.metal.launcher import HOST, print_host
from nuvecgen.codegen.emit.text import render
from nuvecgen.codegen.emit.triton.linking import RUNTIME, inlined, print_runtime
from nuvecgen.codegen.errors import ManyErrors, SpecError, UserError, working_on
from nuvecgen.codegen.output.record import RECORD, Owner
from nuvecgen.codegen.output.runtime import is_triton_module, runtime_of
from nuvecgen.codegen.output.survey import File
from nuvecgen.codegen.project.build import Build, Note
from nuvecgen.codegen.project.ownership import Ownership, target_folder
from nuvecgen.codegen.project.selection import select
from nuvecgen.codegen.project.settings import TTIR, Settings
from nuvecgen.codegen.project.tuned import Tuned
from nuvecgen.codegen.project.workers import shared, worthwhile_workers
from nuvecgen.codegen.spec.library import Library, read_despite_faults
from nuvecgen.codegen.spec.model import Spec
from nuvecgen.codegen.spec.suspicions import warnings_for

Progress = Callable[[Sequence[Spec]], Iterable[Spec]]
Texts = dict[str, str]
FromTriton = Callable[[Spec, str], Texts]
"""Makes an op's TTIR files from its Triton file."""
TtirPrinter = Callable[[Sequence[Spec], Library, Settings, Note], FromTriton]


def compile_specs(
    settings: Settings,
    note: Note,
    progress: Progress = iter,
    ttir: TtirPrinter | None = None,
    jobs: int | None = None,
) -> Build:
    """`jobs` is the most processes that compile. By default it suits the specs and the machine."""
    settings = replace(settings, runtime=settings.runtime or runtime_of(settings.out, RECORD))
    selection = select(settings, note)
    library = Library(selection.specs, allow_native=settings.allow_native)
    ownership = Ownership(settings, selection.specs)
    errors = list(selection.errors)
    from_triton = ttir(selection.specs, library, settings, note) if ttir and not errors else None
    tuned = Tuned(settings, selection.specs, note)
    files: dict[str, File] = {}
    warnings: list[str] = []
    with _compiled_ahead(selection.specs, settings, tuned.ops, jobs) as ahead:
        for spec, ready in zip(progress(selection.specs), ahead, strict=True):
            try:
                with working_on(spec.path):
                    texts = _texts(spec, library, settings, tuned, from_triton, ready)
            except UserError as error:
                errors.append(error)
                continue
            if not texts and spec.name in selection.named:
                message = _no_file(spec, library, settings.kernel_targets, settings)
                errors.append(SpecError(spec.location, message))
                continue
            if settings.targets == (TTIR,) and _targets_without(texts, [TTIR]):
                if spec.name in selection.named:
                    errors.append(SpecError(spec.location, f"`{spec.name}` would get no kernel."))
                continue
            if lacking := _targets_without(texts, [t for t in settings.targets if t != TTIR]):
                note(_no_file(spec, library, lacking, settings))
            warnings += warnings_for(spec)
            owner = ownership.owners[spec.name]
            files |= {name: File(owner, text.encode()) for name, text in texts.items()}

    if errors:
        raise ManyErrors(errors)
    for warning in warnings:
        note(warning)
    if not files:
        raise UserError("Nothing is left to build for these targets and dtypes.")
    files |= _package_files(files, settings)
    _refuse_inputs(settings, files, selection.specs)
    return Build(settings, files, ownership)


def _compiled_ahead(
    specs: Sequence[Spec], settings: Settings, tuned: Collection[str], jobs: int | None
) -> AbstractContextManager[Iterator[Texts | None]]:
    paths = [spec.path for spec in specs]
    # Workers read the specs for themselves, and a pipe can be read only once.
    workers = (jobs or worthwhile_workers(len(specs))) if all(map(Path.is_file, paths)) else 0
    return shared(partial(_worker_compiler, paths, settings, tuned), len(specs), workers)


def _worker_compiler(
    paths: Sequence[Path], settings: Settings, tuned: Collection[str]
) -> Callable[[int], Texts]:
    specs = list(map(read_despite_faults, paths))
    library = Library(specs, allow_native=settings.allow_native)
    return lambda at: _generate(specs[at], library, settings, tuned)


def _generate(spec: Spec, library: Library, settings: Settings, tuned: Collection[str]) -> Texts:
    # A tuned op gets its copy of the runtime later, once its winners are written in.
    runtime = "shared" if spec.name in tuned else settings.runtime or "inline"
    return generate(
        spec, library, settings.kernel_targets, settings.dtypes, settings.order, runtime
    )


def _texts(
    spec: Spec,
    library: Library,
    settings: Settings,
    tuned: Tuned,
    from_triton: FromTriton | None,
    ready: Texts | None,
) -> Texts:
    texts = _generate(spec, library, settings, tuned.ops) if ready is None else ready
    triton_file = f"{target_folder('triton')}{spec.name}.py"
    module, is_tuned = texts.get(triton_file), spec.name in tuned.ops
    is_shared = settings.runtime == "shared"
    if module and from_triton:
        # TTIR is for any GPU, so it follows the rules.
        texts |= from_triton(spec, inlined(module) if is_shared or is_tuned else module)
    if module and is_tuned:
        module = tuned.written_into(module, spec, library)
        texts[triton_file] = module if is_shared else inlined(module)
    return {
        n: text for n, text in texts.items() if n != triton_file or "triton" in settings.targets
    }


def _targets_without(names: Collection[str], targets: Sequence[str]) -> list[str]:
    return [t for t in targets if not any(name.startswith(target_folder(t)) for name in names)]


def _no_file(spec: Spec, library: Library, targets: Sequence[str], settings: Settings) -> str:
    among = f" in {', '.join(settings.dtypes)}" if settings.dtypes else ""
    reason = why_no_file(spec, library, targets[0])
    return f"`{spec.name}` gets no file for {' or '.join(targets)}{among}: {reason}."


def _package_files(names: Collection[str], settings: Settings) -> dict[str, File]:
    """An `__init__.py` beside the Python modules, and the code that those share.

    The output folder itself gets none: it may be the user's own package, and imports as a
    namespace package if it is not.
    """
    folders = {name.rpartition("/")[0] for name in names if name.endswith(".py")}
    content = render("package.py.jinja").encode()
    files = {f"{folder}/__init__.py": File(Owner(), content) for folder in sorted(folders)}
    if HOST.rpartition("/")[0] in folders:
        files[HOST] = File(Owner(), print_host().encode())
    if settings.runtime == "shared" and any(map(is_triton_module, names)):
        files[RUNTIME] = File(Owner(), print_runtime().encode())
    return files


def _refuse_inputs(settings: Settings, names: Collection[str], specs: Sequence[Spec]) -> None:
    outputs = {settings.out.resolve() / name for name in (*names, RECORD.name)}
    for spec in specs:
        if spec.path.resolve() in outputs:
            raise UserError(f"{spec.path}: The build would overwrite this spec. Change -o.")
