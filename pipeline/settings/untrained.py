"""The tables of the two back ends that need no run: a vision-language model here, and one behind a server."""

from dataclasses import dataclass

from reelcap.models.configs import within

VLM, SERVER = "vlm", "server"


@dataclass(frozen=True, kw_only=True)
class VlmSettings:
    """An image-text-to-text model of transformers. Options fill the first two fields, and `steps` is `--frames`."""

    checkpoint: str = ""
    prompt: str = ""
    one_sentence: bool = True
    """Keep only the first sentence of the answer. `--prompt` turns this off."""
    main_clause: bool = False
    """Of that sentence, keep only the main clause. For the default model and its own prompt, this is on."""


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    """A model behind a server with OpenAI's interface. Options fill the first three fields."""

    url: str = ""
    name: str = ""
    prompt: str = ""
    one_sentence: bool = True
    """Keep only the first sentence of the answer. `--prompt` turns this off."""
    max_tokens: int = within(512, 1, 100_000)
    """The longest reply. A model's thoughts count too."""
    requests: int = within(4, 1, 256)
    """How many are made at once by each worker."""
    timeout_seconds: float = within(300.0, 0.1, 86_400)
    """How long to wait for one reply. A request that takes longer is not made again."""


UNTRAINED_TABLES: dict[str, type] = {VLM: VlmSettings, SERVER: ServerSettings}
