"""The arguments and options that several commands share."""

from __future__ import annotations

from collections.abc import Callable

import click

from nuvecgen.codegen.project import completion

_Command = Callable[..., None]
_Option = Callable[[_Command], _Command]


def specs() -> _Option:
    return click.argument("specs", nargs=-1, metavar="[SPEC]...", shell_complete=completion.specs)


def out(meaning: str, *, required: bool = True) -> _Option:
    return click.option(
        "-o",
        "--out",
        required=required,
        metavar="DIR",
        help=meaning,
        shell_complete=completion.folders,
    )


def sizes(meaning: str) -> _Option:
    meaning = f"{meaning} `batch` stands for `...`. Repeatable."
    return click.option("--size", "sizes", multiple=True, metavar="DIM=N", help=meaning)


def params(meaning: str = "A param's value.") -> _Option:
    meaning = f"{meaning} Repeatable."
    return click.option("--param", "params", multiple=True, metavar="NAME=V", help=meaning)


def example_dtypes(default: str) -> _Option:
    return click.option(
        "--dtype",
        "dtypes",
        multiple=True,
        metavar="[T=]D",
        shell_complete=completion.dtypes,
        help=f"The dtype of one type variable, or of all that allow it.  [default: {default}]",
    )


def runtime() -> _Option:
    return click.option(
        "--runtime",
        type=click.Choice(["inline", "shared"]),
        help="Whether each Triton module works alone, or imports triton_ops/_runtime.py.  "
        "[default: the folder's, else inline]",
    )


def allow_native(*, reads_specs: bool = True) -> _Option:
    """A command that reads no spec of the user's takes it too, so a script can always pass it."""
    return click.option(
        "--allow-native",
        is_flag=True,
        hidden=not reads_specs,
        expose_value=reads_specs,
        help="Accept native text in your specs. It is code, and runs on this machine.",
    )
