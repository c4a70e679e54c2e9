"""What every family of `hf:` encoders has in common."""

from pathlib import Path
from typing import Any, ClassVar

from reelcap.extractors.extractor import Extractor
from reelcap.extractors.hub.files import import_transformers
from reelcap.extractors.spec import ExtractorSpec


class HubEncoder(Extractor):
    """A model of transformers as an extractor. Each family is a subclass, with its own `forward`."""

    model_class: ClassVar[str]
    """The name of its class in transformers."""
    unused: ClassVar[tuple[str, ...]] = ()
    """Parts of the model or of its checkpoints that make no features, such as a text tower or a head."""

    def __init__(self, model: Any, processor: Any) -> None:
        """`processor` is what `read_processor` gave."""
        super().__init__()
        self.model = model
        self.preprocessing = processor

    @classmethod
    def read_config(cls, settings: dict[str, Any]) -> Any:
        """The configuration of `model_class`, from the contents of a config.json."""
        model_class = getattr(import_transformers(cls.model_class), cls.model_class)
        return model_class.config_class.from_dict(settings)

    @classmethod
    def read_processor(cls, file: Path) -> Any:
        """How input is prepared, from the file that describes the model's processor."""
        raise NotImplementedError

    @classmethod
    def fit_spec(cls, spec: ExtractorSpec, config: Any) -> ExtractorSpec:
        """`spec`, which was made from a name alone, with the frames or the sound that this model takes."""
        return spec
