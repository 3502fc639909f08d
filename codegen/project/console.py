"""What the commands write to standard error: notes, progress, and errors with their exit status."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

import click

from nuvecgen.codegen.errors import UserError, working_on

_Item = TypeVar("_Item")


class Commands(click.Group):
    """Turns what the user can mend into a message and an exit status."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            with working_on("nuvecgen", click.ClickException, click.Abort, click.exceptions.Exit):
                return super().invoke(ctx)
        except UserError as error:
            note(str(error))
            ctx.exit(error.exit_status)
        except BrokenPipeError:
            raise  # click ends quietly on this.
        except OSError as error:
            note(f"{error.filename or 'nuvecgen'}: {error.strerror or error}.")
            ctx.exit(UserError.exit_status)
        except KeyboardInterrupt:
            # click's own status, 1, would read as a failed check.
            note("Interrupted.")
            ctx.exit(128 + signal.SIGINT)


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def with_progress(items: Sequence[_Item]) -> Iterable[_Item]:
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, "Compiling", console=Console(stderr=True), transient=True)
