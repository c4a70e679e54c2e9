"""Options and the standard output that the commands share."""

import io
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from pipeline.cache import redo

if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be valid in the terminal's encoding

# Markup is off so that a caption or file name such as "[red]" stays text.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

Preset = Annotated[str, typer.Argument(metavar="PRESET|FILE.toml", help="A preset's name or a settings file.")]
Captions = Annotated[list[Path], typer.Option("--captions", metavar="FILE...", help="One or more caption files.")]
Videos = Annotated[
    Path | None, typer.Option("--videos", metavar="DIR", help="The videos' folder, with its subfolders.")
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
]
Cache = Annotated[Path | None, typer.Option("--cache", metavar="DIR", help="The cache folder (or set REELCAP_CACHE).")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN_DIR", help="The folder of a finished run.")]
Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="Where the results go.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a run with other settings that is in --out.")]
Limit = Annotated[
    int | None, typer.Option("--limit", metavar="N", help="Use about N videos, for a pilot run; 0 uses all.")
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE.py", help="Your own captioners and extractors (or set REELCAP_PLUGINS)."),
]
Redo = Annotated[
    redo.Redo | None, typer.Option("--redo", help="Run this stage and those after it, whatever the cache holds.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]


def with_own_output(command: Callable[..., None]) -> Callable[..., None]:
    """Only `console` reaches standard output, so that no print in a plug-in or a library can spoil `--json`."""

    @wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        console.file = sys.stdout
        try:
            with redirect_stdout(sys.stderr):
                command(*arguments, **options)
        finally:
            console.file = None  # type: ignore[assignment]  # it follows sys.stdout again

    return run


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1, ensure_ascii=False), file=console.file)
