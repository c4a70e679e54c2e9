"""A checkpoint that the hub publishes in parts, under an index. No torch here."""

import json
from pathlib import Path

from reelcap.extractors.spec import ExtractorError

WHOLE = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
SEEDED_KEY = "reelcap_seeded"
"""An extra entry that marks weights as made up, for tests and benchmarks. Outputs made with them say so."""


def shards(checkpoint: Path) -> list[Path]:
    """The files that an index lists; none for any other file."""
    if checkpoint.name != SHARD_INDEX:
        return []
    try:
        names = json.loads(checkpoint.read_bytes())["weight_map"].values()
        return sorted({checkpoint.with_name(name) for name in names})
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ExtractorError(f"{checkpoint}: damaged. Get it again.") from None
