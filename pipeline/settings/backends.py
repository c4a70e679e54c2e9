"""Back ends by name: the two built-in ones, and the spec with which they and those of plug-ins are registered."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelcap.models.configs import within
from reelcap.models.spec import Pretrained
from reelcap.pipeline.settings.rules import Rule, setting

CHAT_PROMPT = (
    "These images are frames of one video, in order. Describe what happens in the video in one short sentence. "
    "Answer with that caption alone."
)
"""What a model that the user names is asked, here or on a server."""
PLAIN_PROMPT = "Provide a short one-sentence caption for the provided image."
"""What the default model is asked, and what release 5643dad asked every model."""


@dataclass(frozen=True, kw_only=True)
class BackendSpec:
    """A model that is used as it is, from frames to text. The fields after `pretrained` are not yet public."""

    name: str
    """The name of its own table of settings, and for a plug-in's the value of `--model`."""
    build: Callable[..., Any]
    """Makes the `reelcap.Backend`. It is given the settings record and the folder of weights, if the spec has those."""
    settings: type | None = None
    """A dataclass with a default for every field. `--prompt` sets its field `prompt`."""
    pretrained: Callable[[Any], Pretrained] | None = None
    """Gives, from the settings record, the files on the hub that Reelcap is to fetch for it."""
    weights: Callable[[Any, Path], Any] | None = None
    """For files that `pretrained` cannot list in advance: gives their `Weights`, from the record and the cache."""
    model_field: str = ""
    """The field of its settings that names its model, to which outputs then credit the captions."""
    unkeyed_fields: tuple[str, ...] = ()
    """The fields of its settings that are left out of the key of remembered captions."""
    complete: Callable[[Any], Any] | None = None
    """Gives the settings record with whatever filled in that the user may leave out and must be looked up."""
    takes_all_settings: bool = False
    """Give `build` all the settings, with the frames, the search and the device, in place of its own record."""
    remote: bool = False
    """It runs on another machine or in another program. So no GPU is locked for it, and a dry run does not try it."""


@dataclass(frozen=True, kw_only=True)
class VlmSettings:
    """An image-text-to-text model of transformers. Options fill the first two fields, and `steps` is `--frames`."""

    checkpoint: str = ""
    prompt: str = ""
    one_sentence: bool = True
    """Keep only the first sentence of the answer. `--prompt` turns this off."""
    main_clause: bool = False
    """Keep only the main clause of the first sentence. For the default model and its own prompt, this is on."""

    @property
    def is_chatty(self) -> bool:
        """Whether the caption must be taken out of the answer. To its own prompt, the default model writes no more."""
        return self.prompt != PLAIN_PROMPT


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
    extra: str = setting("", rules=Rule.ADDED)
    """More fields for each request, as a JSON object. `server.extra.NAME=VALUE` sets one, and `null` leaves one out."""
    requests: int = within(4, 1, 256)
    """How many are made at once by each worker."""
    timeout_seconds: float = within(300.0, 0.1, 86_400)
    """How long to wait for one reply. A request that takes longer is not made again."""


def _imported_on_use(name: str) -> Callable[..., Any]:
    """The function MODULE:NAME of the pipeline. Reading settings must import neither it nor its libraries."""
    return lambda *arguments: pkgutil.resolve_name(f"reelcap.pipeline.{name}")(*arguments)


VLM = BackendSpec(
    name="vlm",
    build=_imported_on_use("captioning.backends.vlm:VlmBackend"),
    settings=VlmSettings,
    weights=_imported_on_use("weights.vlm:vlm_weights"),
    model_field="checkpoint",
    unkeyed_fields=("checkpoint",),  # the digests of its files stand for it
    takes_all_settings=True,
)
SERVER = BackendSpec(
    name="server",
    build=_imported_on_use("captioning.backends.server:server_backend"),
    settings=ServerSettings,
    model_field="name",
    unkeyed_fields=("requests", "timeout_seconds"),
    complete=_imported_on_use("captioning.backends.server:with_model_name"),
    takes_all_settings=True,
    remote=True,
)
BACKENDS = {spec.name: spec for spec in (VLM, SERVER)}
"""Plug-ins add theirs."""
BUILT_IN_BACKENDS = frozenset(BACKENDS)
"""The names of those that `--server` and a model's name choose, and that `--model` therefore cannot name."""
