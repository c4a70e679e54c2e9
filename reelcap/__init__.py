"""Reelcap from Python; docs/python.md is the manual. Each name is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reelcap._calls import compare as compare
    from reelcap._calls import load as load
    from reelcap._calls import score as score
    from reelcap._calls import search as search
    from reelcap.data.errors import InputError as InputError
    from reelcap.extractors.extractor import Extractor as Extractor
    from reelcap.extractors.pixels import Pixels as Pixels
    from reelcap.extractors.spec import Download as Download
    from reelcap.extractors.spec import ExtractorSpec as ExtractorSpec
    from reelcap.extractors.spec import HubFiles as HubFiles
    from reelcap.flows.caption import caption as caption
    from reelcap.flows.main import end_to_end as end_to_end
    from reelcap.flows.main import evaluate as evaluate
    from reelcap.flows.main import extract as extract
    from reelcap.flows.main import train as train
    from reelcap.flows.sweep import sweep as sweep
    from reelcap.models.captioner import Captioner as Captioner
    from reelcap.models.captioner import Explanation as Explanation
    from reelcap.models.captioner import Words as Words
    from reelcap.models.configs import Blueprint as Blueprint
    from reelcap.models.configs import within as within
    from reelcap.models.spec import CaptionerSpec as CaptionerSpec
    from reelcap.models.spec import Pretrained as Pretrained
    from reelcap.models.tokenizer import SpecialIds as SpecialIds
    from reelcap.models.tokenizer import Tokenizer as Tokenizer
    from reelcap.pipeline.captioning.backends.backend import Backend as Backend
    from reelcap.pipeline.captioning.backends.backend import Candidate as Candidate
    from reelcap.pipeline.captioning.backends.backend import NoCaption as NoCaption
    from reelcap.pipeline.captioning.results import Captioned as Captioned
    from reelcap.pipeline.features.identity import streams_of as streams_of
    from reelcap.pipeline.features.live import DecodedClip as DecodedClip
    from reelcap.pipeline.features.plan import Failure as Failure
    from reelcap.pipeline.library.loaded_model import LoadedModel as LoadedModel
    from reelcap.pipeline.settings.backends import BackendSpec as BackendSpec
    from reelcap.pipeline.settings.loading import load_settings as load_settings
    from reelcap.pipeline.settings.plugins import load_plugins as load_plugins

_NAMES_BY_MODULE = {
    "reelcap.flows.main": ("end_to_end", "extract", "train", "evaluate"),
    "reelcap.flows.sweep": ("sweep",),
    "reelcap.flows.caption": ("caption",),
    "reelcap.data.errors": ("InputError",),
    "reelcap.pipeline.library.loaded_model": ("LoadedModel",),
    "reelcap.pipeline.captioning.results": ("Captioned",),
    "reelcap.pipeline.features.plan": ("Failure",),
    "reelcap.pipeline.settings.plugins": ("load_plugins",),
    "reelcap.models.spec": ("CaptionerSpec", "Pretrained"),
    "reelcap.pipeline.settings.backends": ("BackendSpec",),
    "reelcap.pipeline.captioning.backends.backend": ("Backend", "Candidate", "NoCaption"),
    "reelcap.pipeline.features.live": ("DecodedClip",),
    "reelcap.models.captioner": ("Captioner", "Explanation", "Words"),
    "reelcap.models.configs": ("Blueprint", "within"),
    "reelcap.models.tokenizer": ("SpecialIds", "Tokenizer"),
    "reelcap.extractors.spec": ("Download", "ExtractorSpec", "HubFiles"),
    "reelcap.extractors.extractor": ("Extractor",),
    "reelcap.extractors.pixels": ("Pixels",),
    "reelcap.pipeline.settings.loading": ("load_settings",),
    "reelcap.pipeline.features.identity": ("streams_of",),
    "reelcap._calls": ("load", "search", "score", "compare"),
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    """Import a public name from the module that defines it."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'reelcap' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
