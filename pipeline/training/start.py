"""Whether fine-tuning must beat the model that it begins from. No torch here, since the stage's key depends on it."""

from data.datasets.check import FEW_VIDEOS
from models.registry import CAPTIONERS
from pipeline.corpus import Corpus
from pipeline.settings.records import Settings


def start_competes(settings: Settings, corpus: Corpus) -> bool:
    """Not on a few validation clips, where luck could throw away all that was learnt."""
    fine_tunes = bool(settings.train.start_from or CAPTIONERS[settings.model].pretrained)
    return fine_tunes and settings.train.keep_epoch == "best" and len(corpus.clips["val"]) >= FEW_VIDEOS
