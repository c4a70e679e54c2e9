"""The list of commands, and how errors reach the terminal."""

import os
import sys
from collections.abc import Sequence

import typer

from data.errors import InputError
from flows.cli.commands import (
    cache,
    caption,
    dataset,
    demo,
    doctor,
    evaluate,
    export,
    extract,
    fetch,
    frames,
    import_features,
    run,
    score,
    serve,
    sweep,
)
from flows.display.console import notices

app = typer.Typer(
    help="Raw videos in; a trained captioner, its scores and captions for new videos out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(run.run)
app.command()(caption.caption)
app.command()(extract.extract)
app.command()(evaluate.evaluate)
app.command()(sweep.sweep)
app.command()(score.score)
app.command()(dataset.dataset)
app.command()(frames.frames)
app.command("import")(import_features.import_features)
app.command()(export.export)
app.command()(serve.serve)
app.command()(fetch.fetch)
app.add_typer(cache.commands, name="cache")
app.command()(doctor.doctor)


def spread_captions(arguments: Sequence[str]) -> list[str]:
    """`--captions a b`, as a shell's wildcard gives it, to the `--captions a --captions b` that Typer reads."""
    spread: list[str] = []
    listing = False
    for argument in arguments:
        if argument.startswith("-"):
            listing = argument.partition("=")[0] == "--captions"
        elif listing and spread[-1] != "--captions":
            spread.append("--captions")
        spread.append(argument)
    return spread


def main() -> None:
    try:
        app(spread_captions(sys.argv[1:]), prog_name="reelcap")
    except InputError as error:
        notices.print(str(error), style="red")
        sys.exit(2)
    except OSError as error:
        if error.errno is None:
            raise
        notices.print(f"{error.filename or 'Cannot go on'}: {os.strerror(error.errno)}.", style="red")
        sys.exit(2)
