"""What the commands share: their options, the check on their paths, and their standard output."""

import io
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

import typer
from typer.core import TyperCommand, TyperGroup

from reelcap.data.addresses import checked_locations
from reelcap.data.paths import local, takes_paths
from reelcap.flows.display.console import PlainConsole
from reelcap.pipeline.library.formats import ExtraFormat, SubtitleFormat
from reelcap.pipeline.settings.names import PRESETS, names_in
from reelcap.pipeline.storage import sealed

if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be valid in the terminal's encoding

console = PlainConsole()


WriteChoice = StrEnum("WriteChoice", get_args(ExtraFormat))  # type: ignore[misc]  # Typer takes no list of Literals

Preset = Annotated[
    str,
    typer.Argument(metavar="PRESET|FILE.toml", help=f"A preset ({', '.join(names_in(PRESETS))}) or a settings file."),
]
Captions = Annotated[
    list[Path],
    typer.Option("--captions", metavar="FILE|URL...", help="Caption files, or a folder with one for each video."),
]
SomeCaptions = Annotated[
    list[Path] | None,
    typer.Option("--captions", metavar="FILE...", help="Caption files, for their spans of the videos."),
]
Videos = Annotated[
    Path | None, typer.Option("--videos", metavar="DIR|URL", help="The videos' folder, with its subfolders.")
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
]
Cache = Annotated[Path | None, typer.Option("--cache", metavar="DIR", help="The cache folder (or set REELCAP_CACHE).")]
Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="Where the results go.")]
RunOut = Annotated[Path, typer.Option("--out", metavar="DIR|URL", help="Where the results go.")]
RemoteCache = Annotated[
    Path | None, typer.Option(metavar="URL", help="A bucket that mirrors the cache (or set REELCAP_REMOTE_CACHE).")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace another run in --out, or files of a run that you changed.")
]
OverwriteFiles = Annotated[
    bool, typer.Option("--overwrite", help="Replace files that you changed, or that are not this command's.")
]
Limit = Annotated[
    int | None, typer.Option("--limit", metavar="N", help="Use about N videos, for a pilot run; 0 uses all.")
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE.py", help="Your own models and extractors (or set REELCAP_PLUGINS)."),
]
Redo = Annotated[
    sealed.Redo | None, typer.Option("--redo", help="Run this stage and those after it, whatever the cache holds.")
]
Shard = Annotated[
    str | None, typer.Option(metavar="I/N", help="Do only this job's share of the work of N jobs; I counts from 0.")
]
ModelName = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="NAME",
        help="Without a run: a model on the Hugging Face hub (NAME@REVISION pins it), in a folder, on the server, or "
        "in a plug-in.",
    ),
]
ModelServer = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Without a run: an OpenAI-compatible server. Its key is in REELCAP_SERVER_KEY."),
]
Prompt = Annotated[str | None, typer.Option(metavar="TEXT", help="Without a run: what to ask for.")]
Frames = Annotated[
    int | None, typer.Option(metavar="N", help="Without a run: the most frames of a clip that the model is shown.")
]
Scenes = Annotated[bool, typer.Option("--scenes", help="Find the cuts, and caption each shot.")]
Speech = Annotated[
    bool, typer.Option("--speech", help="Transcribe the words spoken in each clip, and write subtitles of them.")
]
Match = Annotated[bool, typer.Option("--match", help="Say how well each caption fits its pictures.")]
Write = Annotated[
    list[WriteChoice] | None, typer.Option(help="Write captions.csv, captions.jsonl, or NAME.txt; repeatable.")
]
Subtitles = Annotated[SubtitleFormat | None, typer.Option(help="Write subtitles: by --scenes, or in windows of 10 s.")]
VideoField = Annotated[
    str, typer.Option(metavar="F", help="The caption files' field for the video: a name, a.dotted.path or a number.")
]
CaptionField = Annotated[str, typer.Option(metavar="F", help="The caption files' field for the caption.")]
Spans = Annotated[bool, typer.Option(help="Start and end times say which part of its file a caption is about.")]
Language = Annotated[str, typer.Option(metavar="CODE", help="Such as en or de, if it is not to be guessed.")]
Meteor = Annotated[bool, typer.Option(help="METEOR needs Java, and takes some seconds to load.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Say what is left to do, and its time, disk and downloads. Do none of it.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]


def with_own_output(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that only `console` reaches standard output, and no stray print can spoil `--json`."""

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


class _LocalPaths:
    """Refuses an address in place of a path, unless the metavar offers a URL, before the command does anything."""

    def parse_args(self: Any, context: Any, arguments: list[str]) -> list[str]:
        """Parse the arguments, and check each path as it was typed.

        A `Path` would be too late to check: it has lost an address's second slash, and a leading `./`.
        """
        typed, _, _ = self.make_parser(context).parse_args(list(arguments))
        rest = super().parse_args(context, arguments)  # type: ignore[misc]
        types = get_type_hints(self.callback)
        for parameter in self.params:
            may_be_path = any(word in (parameter.metavar or "") for word in ("FILE", "DIR", "FOLDER"))
            if may_be_path or takes_paths(types.get(parameter.name)):
                value = typed.get(parameter.name)
                check = checked_locations if "URL" in (parameter.metavar or "") else local
                checked = check(value, parameter.opts[0] if parameter.param_type_name == "option" else "")
                if checked is not value:
                    context.params[parameter.name] = parameter.process_value(context, checked)
        return rest


class Command(_LocalPaths, TyperCommand):
    pass


class Group(_LocalPaths, TyperGroup):
    pass
