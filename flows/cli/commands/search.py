"""`reelcap search`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reelcap.flows.cli.options import Cache, Json, Overrides, console, print_json
from reelcap.flows.display.console import notices

if TYPE_CHECKING:
    from reelcap.pipeline.captioning.results import Captioned

MOST_SPEECH_LETTERS = 120


def search(
    library: Annotated[Path, typer.Argument(metavar="LIBRARY", help="A folder that `caption --out` wrote.")],
    queries: Annotated[
        list[str], typer.Argument(metavar="QUERY...", help="One or more queries. Quote a query of several words.")
    ],
    top: Annotated[int, typer.Option(metavar="N", help="The most hits for each query.")] = 5,
    overrides: Overrides = None,
    cache: Cache = None,
    json: Json = False,
) -> None:
    """Find clips by what they show, and by the words of their names, captions, speech and your own columns."""
    from reelcap.flows.display.bars import bar
    from reelcap.pipeline.devices.gpus import one_gpu
    from reelcap.pipeline.library.search.library import search_library, search_settings
    from reelcap.pipeline.storage.folders import cache_folder

    settings = search_settings(overrides or ())
    with one_gpu(settings.device), bar("extract") as update:
        hits_by_query = search_library(library, queries, top, settings, cache_folder(cache), update)
    answers = list(zip(queries, hits_by_query, strict=True))
    for query, hits in answers:
        if not hits:
            notices.print(f"Nothing fits “{query}”.")
        elif not json:
            console.print(f"{query}:")
            for clip, score in hits:
                console.print(_hit_line(clip, score))
    if json:
        print_json([{"query": query, "hits": [hit.row() for hit in hits]} for query, hits in answers])


def _hit_line(clip: "Captioned", score: float) -> str:
    """A hit's score, video, times and caption, and the start of its speech."""
    line = f"  {score:.3f}  {clip.video} {clip.start_seconds:.1f}-{clip.end_seconds:.1f} s: {clip.caption}"
    if not clip.speech:
        return line
    ellipsis = "…" if len(clip.speech) > MOST_SPEECH_LETTERS else ""
    return f"{line} “{clip.speech[:MOST_SPEECH_LETTERS]}{ellipsis}”"
