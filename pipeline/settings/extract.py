"""The `[extract]` table of the settings."""

from dataclasses import dataclass, field
from typing import Literal

from reelcap.extractors.hub.revisions import Revision
from reelcap.models.configs import MANY
from reelcap.pipeline.settings.rules import Rule, setting

GROUP_SIZE = 64
"""Videos in a group, unless `group_size` says otherwise. A task may take several groups."""
_HOW_IT_RUNS = Rule.SHARED | Rule.SAME_RUN


@dataclass(frozen=True, kw_only=True)
class ExtractSettings:
    weights: dict[str, str] = setting(dict, rules=Rule.PATH | Rule.NAMES_WEIGHTS)
    """A checkpoint file or folder for the extractor of this name, in place of the publisher's download."""
    device: str = setting("auto", rules=_HOW_IT_RUNS | Rule.NOT_INHERITED)
    """For the extractors, with the same choices as `machine.device`."""
    precision: Literal["auto", "fast", "fp32", "fp16", "bf16"] = setting("auto", rules=_HOW_IT_RUNS)
    """`auto` is half precision on CUDA and fp32 elsewhere. `fast` also takes bf16 on a CPU that has it."""
    workers: int = setting(0, 0, 256, rules=_HOW_IT_RUNS)
    """Decoding processes; 0 is one a core beside a GPU and half as many without, up to 32 and as memory allows."""
    group_size: int = setting(0, 0, MANY, rules=_HOW_IT_RUNS)
    """Videos in one extraction task. 0 makes few tasks, since the decoders run dry at the end of each."""
    fixed_batches: bool = setting(False, rules=_HOW_IT_RUNS)
    """Pad every batch to one size, so that a video's features do not depend on its neighbours."""
    stall_seconds: float = setting(60.0, 0.1, 86_400, rules=_HOW_IT_RUNS)
    """A decoder that makes no progress for this long is ended, and its video fails."""
    max_failed: float = setting(0.05, 0, 1, rules=Rule.SAME_RUN)
    """The share of a split's videos that may fail before the run does."""
    revisions: dict[str, Revision] = field(default_factory=dict)
    """The revisions of the weights in the card of the model that is in use. No file sets this, and no key covers it."""
