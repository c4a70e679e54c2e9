"""The `hf:` extractors: encoders of pictures, video or sound through transformers, from the hub or a folder."""

from functools import partial
from pathlib import Path

from reelcap.extractors.checkpoint import Checkpoint, refuse_mismatch
from reelcap.extractors.extractor import Extractor
from reelcap.extractors.hub import image_encoders, sound_encoders, video_encoders
from reelcap.extractors.hub.family import HubEncoder
from reelcap.extractors.hub.files import config_beside, import_transformers, read_json
from reelcap.extractors.hub.loading import load_model, part_of
from reelcap.extractors.registry import HUB_CHECKPOINTS, HUB_CONFIGS, HUB_PREFIX, spec
from reelcap.extractors.spec import ExtractorError, ExtractorSpec, HubFiles

_CONFIG, _PROCESSOR = HUB_CONFIGS

FAMILIES: dict[str, type[HubEncoder]] = {
    "dinov2": image_encoders.Dinov2,
    "dinov2_with_registers": image_encoders.Dinov2WithRegisters,
    "clip": image_encoders.Clip,
    "clip_vision_model": image_encoders.Clip,
    "siglip": image_encoders.Siglip,
    "siglip_vision_model": image_encoders.Siglip,
    "xclip": video_encoders.XClip,
    "videomae": video_encoders.VideoMae,
    "vjepa2": video_encoders.VJepa2,
    "whisper": sound_encoders.Whisper,
    "wav2vec2": sound_encoders.Wav2Vec2,
    "audio-spectrogram-transformer": sound_encoders.Ast,
}
"""By the `model_type` in a config.json."""


def source(name: str) -> HubFiles:
    import_transformers(name)  # no use downloading what cannot be run
    repo = name.removeprefix(HUB_PREFIX)
    return HubFiles(repo=repo, checkpoints=HUB_CHECKPOINTS, configs=HUB_CONFIGS, check=partial(_check, name))


def fitted_spec(name: str, checkpoint: Path) -> ExtractorSpec:
    """The spec of an `hf:` extractor, with the frames or the sound that the config.json beside its weights asks for."""
    import_transformers(name)
    config_file = checkpoint.with_name(_CONFIG)
    family = _family(name, config_file)
    return family.fit_spec(spec(name), family.read_config(read_json(config_file)))


def build(name: str, checkpoint: Checkpoint) -> Extractor:
    """The encoder in a checkpoint, without the parts that make no features, as the files beside it describe it."""
    transformers = import_transformers(name)
    config_file = checkpoint.path.with_name(_CONFIG)
    family = _family(name, config_file)
    processor = family.read_processor(config_beside(checkpoint.path, _PROCESSOR))
    config = family.read_config(read_json(config_file))
    model, faults = load_model(getattr(transformers, family.model_class), config, checkpoint)
    for fault, keys in faults.items():
        faults[fault] = [key for key in keys if part_of(key, model) not in family.unused]
    refuse_mismatch(checkpoint.path, name, **faults)
    for part in family.unused:
        if hasattr(model, part):
            delattr(model, part)
    return family(model, processor)


def _check(name: str, file: Path) -> None:
    """Refuse a config.json of an unknown family, or a processor's file that its family cannot use."""
    family = _family(name, file.with_name(_CONFIG))
    if file.name != _CONFIG:
        family.read_processor(file)


def _family(name: str, config_file: Path) -> type[HubEncoder]:
    model_type = read_json(config_file).get("model_type")
    if not (family := FAMILIES.get(str(model_type))):
        raise ExtractorError(
            f"{name} is a {model_type!r} model. Use DINOv2, CLIP or SigLIP for pictures, X-CLIP, VideoMAE or V-JEPA 2 "
            "for motion, and Whisper, wav2vec 2 or AST for sound. Any other model needs a plug-in: see "
            "docs/guides/plugins.md."
        )
    return family
