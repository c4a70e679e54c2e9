"""The `[extract]` table of the settings."""

from dataclasses import dataclass, field
from typing import Literal

from models.configs import within


@dataclass(frozen=True, kw_only=True)
class ExtractSettings:
    weights: dict[str, str] = field(default_factory=dict)
    """Extractor name -> a checkpoint file or folder, in place of the publisher's download."""
    device: str = "auto"
    precision: Literal["auto", "fast", "fp32", "fp16", "bf16"] = "auto"
    """`auto` is half precision on CUDA and fp32 elsewhere. `fast` also takes bf16 on a CPU that has it."""
    workers: int = within(0, 0)
    """Decoding processes; 0 chooses from the number of cores."""
    group_size: int = within(64, 0)
    """Videos in one extraction task."""
    fixed_batches: bool = False
    """Pad every batch to one size, so that a video's features do not depend on its neighbours."""
    stall_seconds: float = within(60.0, 0)
    """A decoder that makes no progress for this long is ended, and its video fails."""
    max_failed: float = within(0.05, 0)
    """The share of a split's videos that may fail before the run does."""
