"""The files of SigLIP, with which search and `--match` compare texts with pictures."""

from pathlib import Path

from reelcap.data.errors import InputError
from reelcap.extractors.registry import hub_model
from reelcap.extractors.spec import HubFiles
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.weights.locate import download_folder, named_weights
from reelcap.pipeline.weights.record import Weights

SIGLIP = "hf:google/siglip-base-patch16-224"
"""The extractor. Its checkpoint holds the text tower too."""
_TOKENIZER = "tokenizer.json"


def siglip_tokenizer(settings: ExtractSettings, cache: Path) -> Weights:
    """The tokenizer that lies beside SigLIP's checkpoint. The extractor does not need it, and so does not fetch it."""
    own_copy = named_weights(SIGLIP, settings)
    if own_copy:
        folder = own_copy.parent if own_copy.is_file() else own_copy
    else:
        folder = download_folder(SIGLIP, settings, cache)

    def find() -> Path | None:
        if (folder / _TOKENIZER).is_file():
            return folder / _TOKENIZER
        if own_copy:
            raise InputError(f"{folder / _TOKENIZER}: missing. Copy it from the model.")
        return None

    return Weights(
        name="SigLIP's tokenizer",
        location=folder,
        setting=f"extract.weights.{SIGLIP}",
        otherwise="beside the weights",
        find=find,
        source=lambda: HubFiles(repo=hub_model(SIGLIP), checkpoints=(_TOKENIZER,)),
        revision=settings.revisions.get(SIGLIP),
    )
