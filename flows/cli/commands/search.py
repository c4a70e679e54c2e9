"""`reelcap search`"""

from pathlib import Path
from typing import Annotated

import typer

from reelcap.flows.cli.options import Cache, Json, Overrides, console, print_json
from reelcap.flows.display.console import notices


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
        found = search_library(library, queries, top, settings, cache_folder(cache), update)
    for query, hits in zip(queries, found, strict=True):
        if not hits:
            notices.print(f"Nothing fits “{query}”.")
        elif not json:
            console.print(f"{query}:")
            for part, score in hits:
                said = f" “{part.speech[:120]}{'…' * (len(part.speech) > 120)}”" if part.speech else ""
                time = f"{part.start_seconds:.1f}-{part.end_seconds:.1f} s"
                console.print(f"  {score:.3f}  {part.video} {time}: {part.caption}{said}")
    if json:
        print_json(
            [{"query": query, "hits": [hit.row() for hit in hits]} for query, hits in zip(queries, found, strict=True)]
        )
