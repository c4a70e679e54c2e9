"""The `[smolvlm]` table of the settings."""

from dataclasses import dataclass

from reelcap.models.configs import within

MAX_PROMPT_CHARACTERS = 2000


@dataclass(frozen=True, kw_only=True)
class SmolVlmConfig:
    checkpoint: str = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
    """A model of the family on the Hugging Face hub, as NAME or NAME@REVISION, or a folder of one."""
    tiled: bool = False
    """Each step is four frames in one picture, which costs what one frame does."""
    prompt: str = "Provide a short one-sentence caption for the provided image."
    """What the model is asked, in at most 2,000 characters."""
    one_sentence: bool = False
    """Keep only the first sentence of what it writes, and close that if it has no end."""
    rank: int = within(8, 0, 256)
    """The rank of the LoRA adapters on the attention's four projections; 0 for none."""
    scale: float = within(2.0, 0, 1000)
    """LoRA's alpha over its rank."""
    dropout: float = within(0.0, 0, 0.99)
    """Dropout on the adapters' inputs."""

    def __post_init__(self) -> None:
        if not self.checkpoint:
            raise ValueError("checkpoint is empty. Give a name on the hub, or a folder")
        if any("\ud800" <= character <= "\udfff" for character in self.prompt):
            raise ValueError("prompt is not valid UTF-8")
        length = len(self.prompt.strip())
        if not 1 <= length <= MAX_PROMPT_CHARACTERS:
            raise ValueError(f"prompt must have 1 to {MAX_PROMPT_CHARACTERS:,} characters, not {length:,}")
