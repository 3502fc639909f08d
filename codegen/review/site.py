"""One run of `nuvecgen report`: reviews every spec, then writes the site."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from nuvecgen.codegen.elaborate.function import elaborate
from nuvecgen.codegen.errors import ManyErrors, UserError, counted, working_on
from nuvecgen.codegen.output.record import Owner
from nuvecgen.codegen.output.survey import NOT_OURS, File, State, survey
from nuvecgen.codegen.output.update import refuse, update
from nuvecgen.codegen.project.selection import select
from nuvecgen.codegen.project.settings import Settings
from nuvecgen.codegen.review.page import page
from nuvecgen.codegen.review.rendering import INDEX, PAGES, page_path, site_texts
from nuvecgen.codegen.spec.library import Library
from nuvecgen.codegen.spec.model import Spec

Note = Callable[[str], None]


def write_report(settings: Settings, out: str, note: Note, *, force: bool = False) -> int:
    """Returns the exit status. A failed check does not keep the site from being written."""
    folder, (specs, library) = Path(out), _sound_specs(settings, note)
    _refuse_obstacles(folder, specs, force=force)
    pages = []
    for spec in _with_progress(specs):
        with working_on(spec.path):
            pages.append(page(spec, library, settings.kernel_targets))

    found = update(folder, _files(site_texts(pages)), _current_owner, note, force=force)
    if found.lost_record:
        note(f"{found.record_path}: The record was unreadable, so no old page was removed.")
    for name in found.having(State.ORPHANED):
        print(f"removed: {folder / name}")
    for name in found.having(State.EDITED_ORPHAN):
        note(f"{folder / name}: The site has no such page now. It was edited, so it stays.")
    print(f"{counted(len(pages), 'op')} in {folder / INDEX}", flush=True)
    if failed := [one.name for one in pages if one.checked.has_failed]:
        note(f"The check failed for {', '.join(failed)}.")
    return int(bool(failed))


def _sound_specs(settings: Settings, note: Note) -> tuple[list[Spec], Library]:
    """The checks are slow, so every bad spec is reported before they start."""
    selection = select(settings, note)
    library = Library(selection.specs, allow_native=settings.allow_native)
    errors = list(selection.errors)
    for spec in selection.specs:
        try:
            with working_on(spec.path):
                elaborate(spec, library)
        except UserError as error:
            errors.append(error)
    if errors:
        raise ManyErrors(errors)
    return selection.specs, library


def _refuse_obstacles(folder: Path, specs: Sequence[Spec], *, force: bool) -> None:
    """Also ahead of the checks. An empty index stands for each page, since they all start alike."""
    texts = site_texts([])
    texts |= {page_path(spec.name): texts[INDEX] for spec in specs}
    found = survey(folder, _files(texts), _current_owner)
    refuse(found, *NOT_OURS, *([] if force else [State.EDITED]))


def _files(texts: Mapping[str, str]) -> dict[str, File]:
    return {name: File(Owner(), text.encode(errors="replace")) for name, text in texts.items()}


def _current_owner(name: str, recorded: Owner) -> Owner | None:
    """A page that the index no longer lists is an orphan. A build's files may share the folder."""
    return None if name.startswith(PAGES) else recorded


def _with_progress(specs: Sequence[Spec]) -> Iterator[Spec]:
    console = Console(stderr=True)
    name = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), name)
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=len(specs))
        for done, spec in enumerate(specs):
            bar.update(task, description=f"Checking {spec.name}", completed=done, refresh=True)
            yield spec
