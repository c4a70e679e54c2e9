"""The list of commands, and how errors reach the terminal."""

import os
import sys
from collections.abc import Sequence

import typer

from reelcap.data.errors import InputError
from reelcap.flows.cli.commands import (
    cache,
    caption,
    compare,
    dataset,
    demo,
    doctor,
    evaluate,
    fetch,
    run,
    score,
    search,
    serve,
    subtitles,
    sweep,
)
from reelcap.flows.cli.commands.features import export, extract, frames, import_features
from reelcap.flows.cli.options import Command, with_own_output
from reelcap.flows.display.console import notices, show_notices

app = typer.Typer(
    help="Raw videos in; a trained captioner, its scores and captions for new videos out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    run.run,
    caption.caption,
    search.search,
    subtitles.subtitles,
    extract.extract,
    evaluate.evaluate,
    sweep.sweep,
    score.score,
    compare.compare,
    dataset.dataset,
    frames.frames,
    import_features.import_features,
    export.export,
    serve.serve,
    fetch.fetch,
    doctor.doctor,
):
    app.command(command.__name__.removesuffix("_features"), cls=Command)(with_own_output(command))
app.add_typer(cache.commands, name="cache")


def spread_captions(arguments: Sequence[str]) -> list[str]:
    """Turn `--captions a b`, as a shell's wildcard gives it, into the `--captions a --captions b` that Typer reads.

    `--references` is spread in the same way.
    """
    spread: list[str] = []
    list_option = ""
    for argument in arguments:
        if argument.startswith("-"):
            option = argument.partition("=")[0]
            list_option = option if option in ("--captions", "--references") else ""
        elif list_option and spread[-1] != list_option:
            spread.append(list_option)
        spread.append(argument)
    return spread


def main() -> None:
    """The `reelcap` program. If a flow has lost its server, it exits without Python's usual clearing up."""
    try:
        _run_command()
    except SystemExit as end:
        module = sys.modules.get("reelcap.flows.display.outbox")  # importing it would import Prefect
        if module and module.outbox.lost:  # Prefect would go on trying to send its logs and events, perhaps for ever
            sys.stdout.flush()
            os._exit(int(end.code or 0))
        raise


def _run_command() -> None:
    """Run the command that was typed. Bad input or a failing disk gives one message and exit status 2."""
    show_notices()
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
