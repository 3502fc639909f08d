"""The command line. Each command imports its work late, so that `--help` starts fast."""

from __future__ import annotations

import io
import sys
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from nuvecgen.codegen.errors import working_on
from nuvecgen.codegen.project import completion, options
from nuvecgen.codegen.project.console import Commands, note, with_progress


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nuvecgen", prog_name="nuvecgen")
def main() -> None:
    """Fused Triton and Metal kernels, with gradients, from a YAML spec."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


@main.command()
@options.specs()
@options.out("The output folder.  [default: generated]", required=False)
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="T",
    shell_complete=completion.targets,
    help="triton, metal or ttir. Repeatable.  [default: triton and metal]",
)
@click.option(
    "--dtype",
    "dtypes",
    multiple=True,
    metavar="D",
    shell_complete=completion.dtypes,
    help="Build only this dtype (bf16) or class (float). Repeatable.",
)
@click.option(
    "--order",
    type=click.IntRange(1, 2),
    metavar="N",
    help="2 adds second derivatives.  [default: 1]",
)
@options.runtime()
@options.sizes("For ttir: a size to specialise on.")
@options.params("For ttir: a param's value.")
@click.option(
    "--check",
    is_flag=True,
    help="Write nothing, and fail on a stale, edited, missing or orphaned file.",
)
@click.option("--force", is_flag=True, help="Overwrite generated files that were edited.")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 60),
    metavar="N",
    help="Compile in N processes.  [default: one for 8 specs, up to 8 or the cores]",
)
@options.allow_native()
def build(
    specs: tuple[str, ...],
    out: str | None,
    targets: tuple[str, ...],
    dtypes: tuple[str, ...],
    order: int | None,
    runtime: str | None,
    sizes: tuple[str, ...],
    params: tuple[str, ...],
    check: bool,
    force: bool,
    jobs: int | None,
    allow_native: bool,
) -> None:
    """Compile specs into kernels.

    A SPEC is a file, a folder (searched recursively) or a built-in op's name. With none, this
    builds `specs` of [tool.nuvecgen] in pyproject.toml, or else the whole registry.
    """
    if check and force:
        raise click.UsageError("--check writes nothing, so it does not go with --force.")
    from nuvecgen.codegen.project.compiling import compile_specs
    from nuvecgen.codegen.project.settings import TTIR, read_settings

    settings = read_settings(
        specs,
        out,
        targets,
        dtypes,
        order,
        allow_native=allow_native,
        sizes=sizes,
        params=params,
        runtime=runtime,
    )
    if TTIR in settings.targets:
        from nuvecgen.codegen.ttir.command import ttir_printer

        compiled = compile_specs(settings, note, with_progress, ttir_printer, jobs)
    else:
        compiled = compile_specs(settings, note, with_progress, jobs=jobs)
    print(*(compiled.check(note) if check else compiled.write(note, force=force)), sep="\n")


@main.command()
@options.specs()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for CI.")
@options.allow_native()
def check(specs: tuple[str, ...], as_json: bool, allow_native: bool) -> None:
    """Verify the derivative formulas, then run the kernels against the reference.

    SPEC is as for build. Exit status 1 means that a check failed.
    """
    from nuvecgen.codegen.project.check_output import run_check
    from nuvecgen.codegen.project.settings import read_settings

    settings = read_settings(specs, None, (), (), allow_native=allow_native)
    sys.exit(run_check(settings, note, as_json=as_json))


@main.command()
@click.argument("spec", shell_complete=completion.specs)
@options.sizes("A size in the example call.")
@options.params()
@options.example_dtypes("float32")
@options.allow_native()
def explain(
    spec: str,
    sizes: tuple[str, ...],
    params: tuple[str, ...],
    dtypes: tuple[str, ...],
    allow_native: bool,
) -> None:
    """Show an op's formulas, saved values, launches and bytes moved.

    SPEC is a file or a built-in op's name.
    """
    from nuvecgen.codegen.review.terminal import print_explanation
    from nuvecgen.codegen.review.wishes import Wishes

    with working_on(spec):
        print_explanation(spec, Wishes(sizes, params, dtypes), allow_native=allow_native)


@main.command()
@options.specs()
@options.out("The folder of the site.")
@click.option("--force", is_flag=True, help="Overwrite pages that were edited.")
@options.allow_native()
def report(specs: tuple[str, ...], out: str, force: bool, allow_native: bool) -> None:
    """Check ops, and write a site for reviewing them offline.

    SPEC is as for build. Exit status 1 means that a check failed, and the site shows which.
    """
    from nuvecgen.codegen.project.settings import read_settings
    from nuvecgen.codegen.review.site import write_report

    settings = read_settings(specs, None, (), (), allow_native=allow_native)
    sys.exit(write_report(settings, out, note, force=force))


@main.command()
@options.specs()
@options.sizes("A size, for the ops that have it.")
@options.params()
@options.example_dtypes("bfloat16")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@options.allow_native()
def bench(
    specs: tuple[str, ...],
    sizes: tuple[str, ...],
    params: tuple[str, ...],
    dtypes: tuple[str, ...],
    as_json: bool,
    allow_native: bool,
) -> None:
    """Time the Triton kernels on a GPU, or count what they cost without one.

    SPEC is as for build.
    """
    from nuvecgen.codegen.bench.command import run_bench
    from nuvecgen.codegen.project.settings import read_settings
    from nuvecgen.codegen.review.wishes import Wishes

    settings = read_settings(specs, None, (), (), allow_native=allow_native)
    sys.exit(run_bench(settings, Wishes(sizes, params, dtypes), note, as_json=as_json))


@main.command()
@options.specs()
@options.sizes("A size, for the ops that have it.")
@options.params()
@options.example_dtypes("bfloat16")
@options.allow_native()
def tune(
    specs: tuple[str, ...],
    sizes: tuple[str, ...],
    params: tuple[str, ...],
    dtypes: tuple[str, ...],
    allow_native: bool,
) -> None:
    """Time other tilings on this GPU, and keep the winners for build.

    SPEC is as for build. The winners go to nuvecgen-tuning.json.
    """
    from nuvecgen.codegen.project.settings import read_settings
    from nuvecgen.codegen.review.wishes import Wishes
    from nuvecgen.codegen.tune.command import run_tune

    settings = read_settings(specs, None, (), (), allow_native=allow_native)
    sys.exit(run_tune(settings, Wishes(sizes, params, dtypes), note))


@main.command()
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=completion.ops)
@options.out("The folder for the copies and their lock.")
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="T",
    shell_complete=completion.packaged_targets,
    help="triton or metal. Repeatable.  [default: those of the lock, else both]",
)
@options.runtime()
@click.option(
    "--check", is_flag=True, help="Write nothing, and fail on a stale, edited or missing file."
)
@click.option("--update", is_flag=True, help="Show what this nuvecgen changes, and take it.")
@click.option("--force", is_flag=True, help="Overwrite vendored files that were edited.")
@click.option("--remove", is_flag=True, help="Delete these ops' unedited files, and unlock them.")
@options.allow_native()
def vendor(
    names: tuple[str, ...],
    out: str,
    targets: tuple[str, ...],
    runtime: str | None,
    check: bool,
    update: bool,
    force: bool,
    remove: bool,
    allow_native: bool,
) -> None:
    """Copy kernels into your repository, with a lock file.

    A NAME is a built-in op or the path of a spec. With none, this takes every op of the lock.
    --update --check shows an update and writes nothing.
    """
    if check and force:
        raise click.UsageError("--check writes nothing, so it does not go with --force.")
    if remove and (targets or runtime or check or update or force or not names):
        raise click.UsageError("--remove takes the names of ops, and no option but -o.")
    from nuvecgen.codegen.vendor.command import Request, Vendoring

    request = Request(names, Path(out), targets, runtime, allow_native)
    vendoring = Vendoring(request, click.echo, note)
    if remove:
        vendoring.remove()
    elif check:
        vendoring.check(shows_changes=update)
    else:
        vendoring.copy(is_update=update, force=force)


@main.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, one object per op.")
@click.option("--markdown", "as_page", is_flag=True, help="Print a reference page.")
@options.allow_native(reads_specs=False)
def list_registry(as_json: bool, as_page: bool) -> None:
    """Show the built-in ops."""
    from nuvecgen.codegen.project.listing import registry_as_json, registry_as_text
    from nuvecgen.codegen.project.reference import registry_as_markdown

    if as_json and as_page:
        raise click.UsageError("Choose one of --json and --markdown.")
    listing = registry_as_json if as_json else registry_as_markdown if as_page else registry_as_text
    print(listing(), flush=True)


@main.command()
@click.argument("name")
@options.allow_native(reads_specs=False)
def new(name: str) -> None:
    """Write a commented starter spec, NAME.yaml."""
    from nuvecgen.codegen.project.starter import write_starter

    path = write_starter(name)
    print(f"Wrote {path}. To build it, run: nuvecgen build {path}")


@main.command()
@options.allow_native(reads_specs=False)
def schema() -> None:
    """Print the JSON Schema of a spec, for editors."""
    from nuvecgen.codegen.project.schema import spec_schema

    print(spec_schema(), end="", flush=True)


@main.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@options.allow_native(reads_specs=False)
def completion_script(shell: str) -> None:
    """Print the script that makes a shell complete commands, options and op names.

    \b
    bash, zsh:  eval "$(nuvecgen completion SHELL)"
    fish:       nuvecgen completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer is not None
    print(completer(main, {}, "nuvecgen", "_NUVECGEN_COMPLETE").source(), flush=True)


if __name__ == "__main__":
    main(prog_name="nuvecgen")
