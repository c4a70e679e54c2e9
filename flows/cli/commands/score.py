"""`reelcap score`"""

from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from flows.cli.options import Json, console, print_json
from flows.display.console import notices


def score(
    predictions: Annotated[Path, typer.Argument(help="One caption for each video, in any form of caption file.")],
    references: Annotated[list[Path], typer.Argument(help="One or more caption files.")],
    meteor: Annotated[bool, typer.Option(help="METEOR needs Java, and takes some seconds to load.")] = True,
    json: Json = False,
) -> None:
    """Score predicted captions with BLEU, METEOR, ROUGE-L and CIDEr, times 100."""
    from pipeline.metrics.bootstrap import intervals
    from pipeline.metrics.score_files import score_files

    result = score_files(predictions, references, meteor)
    scores, scored = result.scores, len(result.scores.per_video)
    for note in scores.notes:
        notices.print(note, style="yellow")
    if json:
        print_json(result.to_json())
        return
    table = Table("Metric", "Score", "95% interval")
    for metric, (low, high) in intervals(scores.per_video).items():
        table.add_row(metric, f"{scores.values[metric]:5.1f}", f"{low:5.1f} to {high:.1f}")
    console.print(table)
    console.print(f"Scored {scored:,} of {result.expected:,} videos. Tokenizer: {scores.tokenizer}.")
