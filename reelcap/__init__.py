"""Reelcap from Python; docs/python.md is the manual. Each name is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING, Any

from reelcap._packages import require_own_packages

if TYPE_CHECKING:
    from data.errors import InputError as InputError
    from extractors.extractor import Extractor as Extractor
    from extractors.pixels import Pixels as Pixels
    from extractors.spec import Download as Download
    from extractors.spec import ExtractorSpec as ExtractorSpec
    from extractors.spec import HubFiles as HubFiles
    from flows.caption import caption as caption
    from flows.main import end_to_end as end_to_end
    from flows.main import evaluate as evaluate
    from flows.main import extract as extract
    from flows.main import train as train
    from flows.sweep import sweep as sweep
    from models.captioner import Captioner as Captioner
    from models.captioner import Explanation as Explanation
    from models.captioner import Words as Words
    from models.configs import Blueprint as Blueprint
    from models.configs import within as within
    from models.spec import BackendSpec as BackendSpec
    from models.spec import CaptionerSpec as CaptionerSpec
    from models.spec import Pretrained as Pretrained
    from models.tokenizer import SpecialIds as SpecialIds
    from models.tokenizer import Tokenizer as Tokenizer
    from pipeline.backends.backend import Backend as Backend
    from pipeline.backends.backend import Candidate as Candidate
    from pipeline.backends.backend import NoCaption as NoCaption
    from pipeline.features.live import DecodedClip as DecodedClip
    from pipeline.features.plan import Failure as Failure
    from pipeline.library.loaded_model import LoadedModel as LoadedModel
    from pipeline.library.results import Captioned as Captioned
    from pipeline.plugins import load_plugins as load_plugins
    from reelcap._calls import compare as compare
    from reelcap._calls import load as load
    from reelcap._calls import score as score
    from reelcap._calls import search as search

_NAMES = {
    "flows.main": ("end_to_end", "extract", "train", "evaluate"),
    "flows.sweep": ("sweep",),
    "flows.caption": ("caption",),
    "data.errors": ("InputError",),
    "pipeline.library.loaded_model": ("LoadedModel",),
    "pipeline.library.results": ("Captioned",),
    "pipeline.features.plan": ("Failure",),
    "pipeline.plugins": ("load_plugins",),
    "models.spec": ("BackendSpec", "CaptionerSpec", "Pretrained"),
    "pipeline.backends.backend": ("Backend", "Candidate", "NoCaption"),
    "pipeline.features.live": ("DecodedClip",),
    "models.captioner": ("Captioner", "Explanation", "Words"),
    "models.configs": ("Blueprint", "within"),
    "models.tokenizer": ("SpecialIds", "Tokenizer"),
    "extractors.spec": ("Download", "ExtractorSpec", "HubFiles"),
    "extractors.extractor": ("Extractor",),
    "extractors.pixels": ("Pixels",),
    "reelcap._calls": ("load", "search", "score", "compare"),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = list(_HOMES)

require_own_packages()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'reelcap' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
