"""The sizes that only a built network can tell: the width of an extractor's features, and the bytes of a captioner."""

from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
import torch

from reelcap.data.store.identity import Identity
from reelcap.extractors.spec import PATCH_SAMPLES
from reelcap.models.captioner import Captioner
from reelcap.pipeline.features.corpus import Corpus
from reelcap.pipeline.features.identity import ask_network
from reelcap.pipeline.features.networks import Network, load_network
from reelcap.pipeline.features.plan import Plan
from reelcap.pipeline.settings.extract import ExtractSettings
from reelcap.pipeline.settings.records import Settings
from reelcap.pipeline.training.initialise import Beginning, initialise

BLANK_FRAMES = np.zeros((1, 64, 64, 3), np.uint8)


@dataclass(frozen=True)
class LoadedExtractor:
    identity: Identity
    """The identity of the features that it gives. With stand-in weights, it is not the one that the run wants."""
    network: Network


@dataclass(frozen=True)
class ModelSizes:
    weights_bytes: int
    tokenizer_bytes: int
    summary_width: int
    """The width of the vector that consensus keeps for each training video."""
    caption_length: float
    """The training captions' mean length, in the model's ids."""
    explains: bool
    """Whether its predictions hold its attention."""


def load_extractors(
    plan: Plan, settings: ExtractSettings, cache: Path, stood_in: bool = False
) -> dict[Identity, LoadedExtractor]:
    """A network for each identity that the plan lacks. With `stood_in`, the settings may name stand-in weights."""
    lacking = plan.lacking
    extractors = {}
    for stream, wanted in plan.identities.items():
        if wanted in lacking:
            identity = ask_network(stream, settings, cache) if stood_in else wanted
            extractors[wanted] = LoadedExtractor(identity, load_network(identity, settings, cache))
    return extractors


def feature_width(network: Network) -> int:
    """The width of an extractor's features, found by running it on one blank step."""
    if network.spec.kind == "sound":
        step = torch.zeros(1, PATCH_SAMPLES)
    else:
        first_frame_repeated = torch.zeros(1, network.spec.frames, dtype=torch.long)
        step = network.prepare(BLANK_FRAMES)[first_frame_repeated]
    return network.launch(step).shape[-1]


def bare_beginning(settings: Settings, corpus: Corpus, cache: Path) -> Beginning:
    """The run's model with neither word vectors nor an earlier run's weights, which a dry run may lack."""
    train = replace(settings.train, start_from="", epochs=1)
    words = replace(settings.words, vectors="", category_vectors="")
    return initialise(replace(settings, train=train, words=words), corpus, cache)


def model_sizes(settings: Settings, corpus: Corpus, cache: Path) -> ModelSizes:
    """Build the run's model on the CPU and measure it. It reads no features, and leaves the random state alone."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        beginning = bare_beginning(settings, corpus, cache)
        network = beginning.model.network.eval()
        one_video = [torch.rand(1, settings.steps, manifest.width) for manifest in corpus.manifests]
        summary_width = network.summary(one_video).shape[-1]
    with TemporaryDirectory() as folder:
        beginning.model.tokenizer.save(Path(folder))
        tokenizer_bytes = sum(path.stat().st_size for path in Path(folder).iterdir())
    return ModelSizes(
        weights_bytes=sum(weights.nbytes for weights in network.saved_weights().values()),
        tokenizer_bytes=tokenizer_bytes,
        summary_width=summary_width,
        caption_length=fmean(len(caption) for video in beginning.captions for caption in video),
        explains=type(network).explain is not Captioner.explain,
    )
