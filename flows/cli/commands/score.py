"""`reelcap score`"""

from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from reelcap.flows.cli.options import CaptionField, Json, Language, Meteor, Spans, VideoField, console, print_json
from reelcap.flows.display.console import notices


def score(
    predictions: Annotated[Path, typer.Argument(help="One caption for each video, in any form of caption file.")],
    references: Annotated[list[Path], typer.Argument(help="One or more caption files.")],
    meteor: Meteor = True,
    language: Language = "",
    video_field: VideoField = "",
    caption_field: CaptionField = "",
    spans: Spans = True,
    json: Json = False,
) -> None:
    """Score predicted captions with BLEU, METEOR, ROUGE-L and CIDEr, times 100."""
    from reelcap.data.settings import DataSettings
    from reelcap.flows.display.bars import bar
    from reelcap.pipeline.metrics.bootstrap import intervals
    from reelcap.pipeline.metrics.score_files import score_files

    settings = DataSettings(video_field=video_field, caption_field=caption_field, spans=spans, language=language)
    with bar("score") as update:
        result = score_files(predictions, references, meteor, settings, update)
    scores = result.scores
    for note in scores.notes:
        notices.print(note, style="yellow")
    if json:
        print_json(result.to_json())
        return
    table = Table("Metric", "Score", "95% interval")
    for metric, (low, high) in intervals(scores.per_video).items():
        table.add_row(metric, f"{scores.values[metric]:5.1f}", f"{low:5.1f} to {high:.1f}")
    console.print(table)
    console.print(f"Scored {len(scores.per_video):,} of {result.expected:,} videos. Tokenizer: {scores.tokenizer}.")
